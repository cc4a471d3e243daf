"""Weighted random choice among Python objects."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

Item = TypeVar("Item")


def choose(rng: np.random.Generator, items: Sequence[Item], weights: Sequence[float] | None = None) -> Item:
    return items[rng.choice(len(items), p=None if weights is None else np.divide(weights, sum(weights)))]
