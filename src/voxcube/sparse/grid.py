"""Which voxels exist, for a batch of samples."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np
import torch
from torch import Tensor

from voxcube.errors import InputError
from voxcube.sparse.backends import backend_for
from voxcube.sparse.backends.bits import Tree, pack, unpack
from voxcube.sparse.kernel_map import KernelMap
from voxcube.sparse.modes import cache_topology, disable_tracing
from voxcube.sparse.transfer import sent

COORDINATE_LIMIT = 2**31 - 16  # leaves room in an int32 for the leaves around
MAX_SAMPLES = 2**24
MAX_KERNEL = 9  # a window reaches into the adjacent leaves only


def _integers(values: Any, name: str, device: torch.device | None) -> Tensor:
    if isinstance(values, np.ndarray) and not (values.flags.c_contiguous and values.flags.writeable):
        values = values.copy()  # PyTorch cannot view a reversed or read-only array
    tensor = torch.as_tensor(values, device=device)
    if tensor.numel() and (tensor.is_floating_point() or tensor.dtype == torch.bool):
        raise InputError(f"{name} must hold integers, not {tensor.dtype}")
    return tensor if tensor.dtype == torch.int32 else tensor.long()


def _coordinates(ijk: Any, batch: Any, device: torch.device | None = None) -> tuple[Tensor, Tensor]:
    ijk = _integers(ijk, "ijk", device)
    if ijk.shape == (0,):
        ijk = ijk.view(0, 3)
    if ijk.ndim != 2 or ijk.shape[1] != 3:
        raise InputError(f"ijk must have shape [N, 3], not {list(ijk.shape)}")
    if batch is None:
        return ijk, ijk.new_zeros(len(ijk), dtype=torch.int64)
    batch = _integers(batch, "batch", ijk.device).long()
    if batch.shape != (len(ijk),):
        raise InputError(f"batch must have shape [{len(ijk)}], not {list(batch.shape)}")
    return ijk, batch


def _range(values: Tensor) -> tuple[int, int]:
    low, high = torch.stack(values.aminmax()).tolist() if values.numel() else (0, 0)
    return low, high


class Grid:
    """An immutable set of voxels. Rows run sample by sample, and in Morton order within a sample.

    Voxel (i, j, k) covers [i, i + 1) × [j, j + 1) × [k, k + 1), and its parent is (i, j, k) // 2.
    A grid holds topology only, and caches what is derived from it.
    """

    def __init__(self, tree: Tree, batch_size: int, twin: Grid | None = None) -> None:
        self.tree = tree
        self.batch_size = operator.index(batch_size)
        self._twin = twin  # the same grid on the CPU, which knows sizes that the host would wait on a GPU for
        self._length: int = int(tree.offsets[-1]) if twin is None else len(twin)
        self._maps: dict[tuple[int, int], KernelMap] = {}
        self._parent: Grid | None = None

    @classmethod
    @disable_tracing
    def from_ijk(cls, ijk: Any, batch: Any = None, *, batch_size: int | None = None) -> Grid:
        """From N×3 integers in any order, repeats allowed, and the sample [N] that each belongs to.

        Give `batch_size` when the last samples may be empty.
        """
        ijk, samples = _coordinates(ijk, batch)
        low, high = _range(ijk)
        if max(-low, high) > COORDINATE_LIMIT:
            raise InputError(f"coordinates must lie within ±{COORDINATE_LIMIT}, but span {low} to {high}")
        first, last = (0, 0) if batch is None else _range(samples)
        batch_size = last + 1 if batch_size is None else batch_size
        if first < 0 or last >= min(batch_size, MAX_SAMPLES):
            raise InputError(f"batch must lie in 0 to {min(batch_size, MAX_SAMPLES) - 1}, but spans {first} to {last}")
        return cls(backend_for(ijk).build(ijk.int(), samples), batch_size)

    @classmethod
    @disable_tracing
    def full(
        cls, resolution: SupportsIndex | Sequence[int], batch_size: int = 1, device: torch.device | str = "cpu"
    ) -> Grid:
        """Every voxel of a cube from the origin, or of a box with three sides, in each sample."""
        sizes = _integers(np.asarray(resolution), "resolution", None)
        if sizes.shape not in ((), (3,)) or sizes.min() < 0:
            raise InputError(f"resolution must be one or three non-negative integers, not {sizes.tolist()}")
        sides = sizes.expand(3).tolist()
        box = torch.cartesian_prod(*(torch.arange(side, dtype=torch.int32) for side in sides))
        return cls.cat([cls.from_ijk(box)] * batch_size).to(device)

    @classmethod
    @disable_tracing
    def cat(cls, grids: Sequence[Grid]) -> Grid:
        """One batch of all the grids' samples. Rows keep their order, so features concatenate."""
        leaves = torch.cat([grid.tree.leaves for grid in grids])
        sizes = torch.tensor([(grid.batch_size, len(grid.tree.leaves)) for grid in grids])
        earlier = (sizes[:, 0].cumsum(0) - sizes[:, 0]).repeat_interleave(sizes[:, 1])
        leaves[:, 0] += earlier.to(leaves)
        return cls(Tree.from_masks(leaves, torch.cat([grid.tree.masks for grid in grids])), int(sizes[:, 0].sum()))

    def __len__(self) -> int:
        return self._length

    def __repr__(self) -> str:
        return f"Grid(voxels={len(self)}, batch_size={self.batch_size}, device='{self.device}')"

    @property
    def device(self) -> torch.device:
        return self.tree.masks.device

    @property
    def nbytes(self) -> int:
        """The size of the topology, without caches."""
        return sum(tensor.nbytes for tensor in self.tree)

    def to(self, device: torch.device | str) -> Grid:
        tree, twin = Tree(*(sent(tensor, device) for tensor in self.tree)), self if self.tree.masks.is_cpu else None
        return self if tree.masks is self.tree.masks else Grid(tree, self.batch_size, twin)

    @cache_topology
    def ijk(self) -> Tensor:
        """[N, 3] int32."""
        return backend_for(self.tree.masks).coordinates(self.tree, len(self))

    @cache_topology
    def starts(self) -> Tensor:
        """[batch_size + 1] int64: each sample's first row."""
        samples = torch.arange(self.batch_size + 1, dtype=torch.int32, device=self.device)
        return self.tree.offsets[torch.searchsorted(self.tree.leaves[:, 0].contiguous(), samples)].long()

    @cache_topology
    def counts(self) -> list[int]:
        """The number of voxels in each sample."""
        return self.starts.diff().tolist() if self._twin is None else self._twin.counts

    @cache_topology
    def batch(self) -> Tensor:
        """[N] int64: the sample of each row."""
        if self.batch_size == 1:
            return torch.zeros(len(self), dtype=torch.int64, device=self.device)
        return torch.repeat_interleave(self.starts.diff(), output_size=len(self))

    @disable_tracing
    def index_of(self, ijk: Any, batch: Any = None) -> Tensor:
        """[N] int64: the row of each coordinate, or -1 where there is no voxel."""
        ijk, samples = _coordinates(ijk, batch, self.device)
        nowhere = COORDINATE_LIMIT + 1
        samples = samples if batch is None else samples.clamp(-1, self.batch_size)
        return backend_for(ijk).lookup(self.tree, ijk.clamp(-nowhere, nowhere).int(), samples)

    @disable_tracing
    def kernel_map(self, size: int, stride: int = 1) -> KernelMap:
        """What a kernel of `size`³ reads, for each voxel of this grid or, at stride 2, of its parent."""
        size, stride = operator.index(size), operator.index(stride)
        if not 1 <= size <= MAX_KERNEL or stride not in (1, 2):
            raise InputError(f"kernel size must be 1 to {MAX_KERNEL} and stride 1 or 2, not {size} and {stride}")
        if (size, stride) not in self._maps:
            target = self if stride == 1 else self.coarsen()
            centres = target.ijk if stride == 1 else target.ijk * 2
            table = backend_for(centres).window(self.tree, centres, target.batch, size)
            self._maps[size, stride] = KernelMap(table, len(self), symmetric=stride == 1 and size % 2 == 1)
        return self._maps[size, stride]

    @disable_tracing
    def coarsen(self) -> Grid:
        """The parents of these voxels."""
        if self._parent is None and self._twin is not None:
            self._parent = self._twin.coarsen().to(self.device)
        if self._parent is None:
            # A leaf's 64 bytes become 64 bits: one octant of its parent leaf.
            leaves, masks, _ = self.tree
            above = torch.cat([leaves[:, :1], leaves[:, 1:] >> 1], 1)
            opens = torch.ones(len(above), dtype=torch.bool, device=self.device)
            opens[1:] = (above[1:] != above[:-1]).any(1)
            above = above[opens]
            octants = masks.new_zeros(len(above), 8, 8)
            odd = leaves[:, 1:] & 1
            octants[opens.cumsum(0) - 1, odd[:, 0] * 4 + odd[:, 1] * 2 + odd[:, 2]] = pack(masks.bool())
            self._parent = Grid(Tree.from_masks(above, octants.flatten(1)), self.batch_size)
        return self._parent

    @cache_topology
    def siblings(self) -> Tensor:
        """[parents, 8] bool: which children each voxel of `coarsen()` has here. Child (a, b, c) is 4a + 2b + c."""
        masks = (self if self._twin is None else self._twin).tree.masks.flatten()
        return unpack(sent(masks[masks.bool()], self.device)[:, None])

    @cache_topology
    def parent_rows(self) -> Tensor:
        """[N] int64: each voxel's row in `coarsen()`."""
        return torch.repeat_interleave(self.siblings.sum(1), output_size=len(self))

    @disable_tracing
    def subdivide(self, keep: Tensor | None = None) -> Grid:
        """The children of these voxels: all 8 of each, or those that `keep` [N, 8] marks."""
        if keep is not None and keep.shape != (len(self), 8):
            raise InputError(f"keep must have shape [{len(self)}, 8], not {list(keep.shape)}")
        leaves, masks, _ = self.tree
        if max(map(abs, _range(leaves[:, 1:]))) * 16 + 16 > COORDINATE_LIMIT:
            raise InputError(f"the children would lie beyond ±{COORDINATE_LIMIT}")
        # Each octant in use becomes a leaf, and each of its bits a byte.
        leaf, octant = masks.view(torch.int64).nonzero(as_tuple=True)
        below = leaves[leaf]
        below[:, 1:] = below[:, 1:] * 2 + torch.stack([octant >> 2, octant >> 1 & 1, octant & 1], 1)
        present = unpack(masks.view(-1, 8, 8)[leaf, octant])
        children = masks.new_full((len(self),), 255) if keep is None else pack(keep.bool())[:, 0]
        child = Grid(
            Tree.from_masks(below, masks.new_zeros(present.shape).masked_scatter_(present, children)), self.batch_size
        )
        if bool(children.all()):
            child._parent = self
        return child

    @disable_tracing
    def prune(self, keep: Tensor) -> Grid:
        """The voxels that `keep` [N] marks, in the same order."""
        if keep.shape != (len(self),):
            raise InputError(f"keep must have shape [{len(self)}], not {list(keep.shape)}")
        bits = unpack(self.tree.masks)
        kept = torch.zeros_like(bits).masked_scatter_(bits, keep.bool())
        return Grid(Tree.from_masks(self.tree.leaves, pack(kept)), self.batch_size)

    def dilate(self) -> Grid:
        """These voxels and all that touch them by a face, an edge or a corner."""
        return self._dilated

    @cache_topology
    def _dilated(self) -> Grid:
        grid = self
        for step in torch.eye(3, dtype=torch.int32, device=self.device):
            ijk = torch.cat([grid.ijk - step, grid.ijk, grid.ijk + step])
            grid = Grid.from_ijk(ijk, grid.batch.repeat(3), batch_size=self.batch_size)
        return grid
