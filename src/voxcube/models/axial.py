"""Agreement along the axes. Convolutions see too little to keep a wall flat, or a leg one thickness, end to end."""

import torch
from torch import Tensor, nn

from voxcube.models.blocks import Cues
from voxcube.sparse import Norm, SparseTensor

GROUPS = 6  # a voxel lies in three planes and on three lines
HEADS, CHANNELS = 2, 7  # for each of them


class AxialBlock(nn.Module):
    """Tells each voxel a gated mean over each of its planes and lines. They repeat every `side` voxels."""

    def __init__(self, width: int, side: int) -> None:
        super().__init__()
        self.side, self.norm = side, Norm(width)
        self.values, self.gates = nn.Linear(width, GROUPS * HEADS * CHANNELS), nn.Linear(width, GROUPS * HEADS)
        self.out = nn.Linear(GROUPS * HEADS * CHANNELS, width, bias=False)
        nn.init.zeros_(self.out.weight)

    def _slots(self, x: SparseTensor) -> tuple[Tensor, int]:
        """[N × GROUPS]: the number of each plane and line of each voxel; and how many numbers there are."""
        side, ijk = self.side, x.grid.ijk % self.side
        starts = side * torch.arange(3, device=ijk.device)
        planes, lines = starts + ijk, side * (3 + starts + ijk) + ijk.roll(1, 1)
        each = 3 * side * (side + 1)
        return (torch.cat([planes, lines], 1) + each * x.grid.batch[:, None]).flatten(), each * x.grid.batch_size

    def forward(self, x: SparseTensor, cues: Cues | None = None) -> SparseTensor:
        (slots, count), normed = self._slots(x), self.norm(x).features
        gates = self.gates(normed).view(-1, HEADS, 1).float().sigmoid()
        terms = torch.cat([self.values(normed).view(-1, HEADS, CHANNELS) * gates, gates], 2).flatten(1)
        sums = terms.new_zeros(count, terms.shape[1]).index_add_(0, slots, terms).unflatten(1, (HEADS, -1))
        # The gather stays in float32: its gradient adds thousands of rows into one value.
        means = (sums[..., :-1] / (sums[..., -1:] + 1)).flatten(1)
        gathered = means.index_select(0, slots).view(-1, self.out.in_features)
        return x.with_features(x.features + self.out(gathered.to(x.features.dtype)))
