"""Where networks run, and in what precision."""

import torch

from voxcube.errors import InputError
from voxcube.kernels.simd import HAS_BF16


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """The named device, or the best one present."""
    if name is None or name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError):  # which one depends on the device and the build
        raise InputError(f"device {str(name)!r} is not available here") from None
    return device


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and HAS_BF16


def fast_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware has it, and float32 elsewhere."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device))
