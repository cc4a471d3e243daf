"""Which input row each output row reads, at each offset of a kernel."""

from __future__ import annotations

from torch import Tensor

from voxcube.sparse.backends import backend_for
from voxcube.sparse.modes import cache_topology


class KernelMap:
    def __init__(self, table: Tensor, inputs: int, symmetric: bool) -> None:
        self.table = table  # [K, outputs] int32; -1 where there is no voxel
        self.inputs = inputs
        self.symmetric = symmetric  # a reads b at offset k exactly when b reads a at the opposite one

    @cache_topology
    def _transposed(self) -> Tensor:
        return backend_for(self.table).transpose(self.table, self.inputs)

    def oriented(self, transposed: bool) -> tuple[Tensor, bool]:
        """The table from inputs to outputs or, `transposed`, back; and whether its offsets run in reverse."""
        if transposed and not self.symmetric:
            return self._transposed, False
        return self.table, transposed
