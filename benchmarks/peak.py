"""The most arithmetic that these cores can do: multiply-adds on registers, and nothing else."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.measure import seconds
from voxcube.kernels.jit import thread_count, threaded
from voxcube.kernels.simd import LANES, load, store

CHAINS = 12  # enough independent sums to hide the latency


@threaded
def _multiply_add(part: int, parts: int, values: np.ndarray, rounds: int) -> None:
    line = values[part]
    a, b, c, d = load(line, 0, LANES), load(line, 1, LANES), load(line, 2, LANES), load(line, 3, LANES)
    e, f, g, h = load(line, 4, LANES), load(line, 5, LANES), load(line, 6, LANES), load(line, 7, LANES)
    i, j, k, m = load(line, 8, LANES), load(line, 9, LANES), load(line, 10, LANES), load(line, 11, LANES)
    x, y = load(line, 12, LANES), load(line, 13, LANES)
    for _ in range(rounds):
        a, b, c, d, e, f = a * x + y, b * x + y, c * x + y, d * x + y, e * x + y, f * x + y
        g, h, i, j, k, m = g * x + y, h * x + y, i * x + y, j * x + y, k * x + y, m * x + y
    store(line, 64, LANES, a + b + c + d + e + f + g + h + i + j + k + m)


def beside_bare_loop(work: Callable[[], Any], turns: int = 4) -> tuple[float, float]:
    """The seconds of `work`, and the loop's operations a second.

    The two take turns and run about equally long, so that they meet the same load from other machines.
    """
    values = np.random.default_rng(0).uniform(0.1, 0.9, (thread_count(), 128)).astype(np.float32)

    def loop(rounds: int) -> float:
        return seconds(lambda: _multiply_add(len(values), values, rounds), 0.1)

    _multiply_add(len(values), values, 1)
    rounds = int(1e6 * max(seconds(work, 0.1), 0.005) / loop(1_000_000))
    own, bare = np.min([(seconds(work, 0.1), loop(rounds)) for _ in range(turns)], 0)
    return own, 2 * LANES * CHAINS * rounds * len(values) / bare
