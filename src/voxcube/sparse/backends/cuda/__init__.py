"""The primitives of `reference`, in Triton.

Trees are built by the reference's sorts and scans, which run on the device as they are. Nothing
else here makes the host wait.
"""

from voxcube.sparse.backends.cuda.conv import convolve, weight_gradient
from voxcube.sparse.backends.cuda.norm import modulate, modulate_backward, moments
from voxcube.sparse.backends.cuda.tree import coordinates, lookup, window
from voxcube.sparse.backends.reference import build, transpose

__all__ = [
    "build",
    "convolve",
    "coordinates",
    "lookup",
    "modulate",
    "modulate_backward",
    "moments",
    "transpose",
    "weight_gradient",
    "window",
]
