"""Using a trained model."""

from voxcube.pipeline.pipeline import Pipeline
from voxcube.pipeline.shape import Shape

__all__ = ["Pipeline", "Shape"]
