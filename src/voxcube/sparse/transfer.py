"""Moving tensors between devices."""

import torch
from torch import Tensor


def sent(values: Tensor, device: torch.device | str) -> Tensor:
    """On `device`. A copy to a GPU joins its queue, where a plain one would wait for the queue to empty."""
    if values.is_cpu and torch.device(device).type == "cuda" and values.numel():
        return values.contiguous().pin_memory().to(device, non_blocking=True)
    return values.to(device)
