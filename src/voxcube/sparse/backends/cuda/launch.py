"""Starting a Triton kernel."""

import functools
import os
from typing import Any

import torch
from torch import Tensor

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"


def launch(kernel: Any, programs: tuple[int, ...], first: Tensor, *arguments: Any, **constants: Any) -> None:
    """On the device of `first`; Triton itself would take the current one."""
    if min(programs) > 0:
        with torch.cuda.device_of(first):
            # Fused multiply-add is explicit because it is not the default of every Triton release.
            kernel[programs](first, *arguments, **constants, enable_fp_fusion=True)


@functools.cache
def _processors(device: torch.device) -> int:
    return torch.cuda.get_device_properties(device).multi_processor_count if device.type == "cuda" else 2


def splits_to_fill(device: torch.device, programs: int, most: int) -> int:
    """How many ways to split a sum so that, with `programs` programs, no multiprocessor stands idle."""
    return max(1, min(most, 2 * _processors(device) // max(programs, 1)))
