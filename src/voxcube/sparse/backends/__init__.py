"""The primitives that everything else is written on, chosen by a tensor's device.

`reference` defines each primitive in plain PyTorch and serves any device. The others are modules
with the same functions.
"""

import functools
import importlib
import importlib.util
import logging
import os
import subprocess
from types import ModuleType

from torch import Tensor, float64

from voxcube.errors import unknown

log = logging.getLogger(__name__)

NAMES = ("reference", "cpu", "cuda")


@functools.cache
def _module(name: str) -> ModuleType:
    if name not in NAMES:
        raise unknown("VOXCUBE_BACKEND", name, NAMES)
    return importlib.import_module(f"{__name__}.{name}")


def _initialize_triton() -> bool:
    """Whether Triton can build its driver module, which needs a C compiler, Python's headers and a writable cache."""
    try:
        importlib.import_module("triton.runtime").driver.active.get_current_target()
    except (RuntimeError, OSError, ImportError, AssertionError, subprocess.CalledProcessError) as error:
        log.warning("Triton cannot start, so the GPU uses the slower `reference` backend: %s", error)
        return False
    return True


@functools.cache
def _default(device_type: str) -> str:
    if device_type == "cuda" and importlib.util.find_spec("triton") and _initialize_triton():
        return "cuda"
    return "cpu" if device_type == "cpu" else "reference"


def backend_for(tensor: Tensor) -> ModuleType:
    if tensor.dtype == float64:  # no fast kernel works in double precision
        return _module("reference")
    return _module(os.environ.get("VOXCUBE_BACKEND") or _default(tensor.device.type))
