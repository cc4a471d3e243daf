"""Training a model's networks one after another, on Lightning."""

from voxcube.training.run import train

__all__ = ["train"]
