"""How alike two sets of shapes are, each shape a cloud of equally many points."""

from voxcube.metrics.nearest import METRICS, Pool
from voxcube.metrics.sets import compare

__all__ = ["METRICS", "Pool", "compare"]
