"""Timing, peak memory and tables."""

import ctypes
import gc
import math
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from voxcube.kernels import buffers

PERFORMANCE = Path(__file__).parents[1] / "docs" / "performance.md"
on_reference = partial(mock.patch.dict, os.environ, VOXCUBE_BACKEND="reference")


def seconds(work: Callable[[], Any], budget: float = 0.5) -> float:
    """The best of as many runs as fit in `budget` seconds, and of two at least. Call `work` once beforehand."""
    times: list[float] = []
    while len(times) < 2 or sum(times) < budget:
        start = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
        if times[0] > 4 * budget:  # so long that its noise is small beside it
            break
    return min(times)


def _status(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def peak_bytes(work: Callable[[], Any], device: torch.device) -> int:
    """The most memory that `work` adds to what was in use. Needs Linux."""
    gc.collect()
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        work()
        return torch.cuda.max_memory_allocated() - before
    buffers.release_idle()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = _status("VmRSS")
    work()
    return _status("VmHWM") - before


@contextmanager
def threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def duration(value: float) -> str:
    return f"{value:.3g} s" if value >= 0.9995 else f"{value * 1e3:.3g} ms"


def size(value: float) -> str:
    return f"{value / 1e6:,.0f} MB"


def geometric_mean(values: Iterable[float]) -> float:
    logs = [math.log(value) for value in values]
    return math.exp(sum(logs) / len(logs))


class Table:
    """Markdown, shown on standard error as it grows."""

    def __init__(self, *header: str) -> None:
        self.lines: list[str] = []
        self.add(header)
        self.add(["---"] * len(header))

    def add(self, cells: Sequence[Any]) -> None:
        self.lines.append("| " + " | ".join(map(str, cells)) + " |")
        print(self.lines[-1], file=sys.stderr, flush=True)

    def __str__(self) -> str:
        return "\n".join(self.lines)


def write_section(page: Path, name: str, text: str) -> None:
    """Print `text`, and put it between a page's markers."""
    print(f"\n## {name}\n\n{text}\n", flush=True)
    opening, closing = f"<!-- {name} -->", "<!-- end -->"
    before, rest = page.read_text("utf-8").split(opening)
    page.write_text(f"{before}{opening}\n{text}\n{rest[rest.index(closing) :]}", "utf-8")


def against(name: str, value: float, target: float, unit: str = "×") -> str:
    return f"- {name}: **{value:.1f}{unit}** (target {target:g}{unit}{'' if value >= target else ', missed'})"
