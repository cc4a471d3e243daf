"""Keeping weights in the layout that a kernel wants, for as long as the caller promises not to change them."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import torch
from torch import Tensor

Made = TypeVar("Made")
_kept: ContextVar[dict[Hashable, tuple[Tensor, Any]] | None] = ContextVar("kept", default=None)


@contextmanager
def frozen_weights() -> Iterator[None]:
    """For many passes through one network: no gradients, and each convolution lays out its weight only once."""
    token = _kept.set({})
    try:
        with torch.no_grad():
            yield
    finally:
        _kept.reset(token)


def remembered(weight: Tensor, layout: Hashable, make: Callable[[], Made]) -> Made:
    kept = _kept.get()
    if kept is None or torch.is_grad_enabled():
        return make()
    if (id(weight), layout) not in kept:
        kept[id(weight), layout] = weight, make()  # holding the weight keeps its id its own
    return kept[id(weight), layout][1]
