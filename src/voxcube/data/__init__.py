"""From a user's files or shape generator to training examples."""

from voxcube.data.generated import GeneratedShape

__all__ = ["GeneratedShape"]
