"""Generate 3D shapes as sparse voxel hierarchies."""

from typing import TYPE_CHECKING, Any

from voxcube.errors import InputError

if TYPE_CHECKING:
    from voxcube.pipeline import Pipeline, Shape

__all__ = ["InputError", "Pipeline", "Shape"]


def __getattr__(name: str) -> Any:
    # PyTorch takes over a second to import, so it waits until a network is wanted.
    if name in ("Pipeline", "Shape"):
        from voxcube import pipeline

        return getattr(pipeline, name)
    raise AttributeError(f"module 'voxcube' has no attribute {name!r}")
