"""The refinement network (section 3.4): it mends a decoded level before the next level sees it."""

from dataclasses import replace
from typing import cast

import torch
from torch import Tensor

from voxcube.models.attributes import Attributes
from voxcube.models.axial import AxialBlock
from voxcube.models.blocks import Stage
from voxcube.models.config import LevelConfig, RefinerConfig
from voxcube.models.level import Level
from voxcube.models.part import Part
from voxcube.models.structure import Grown, StructureNetwork
from voxcube.sparse import Grid, SparseTensor


def beside_mirror_image(x: SparseTensor, side: int) -> SparseTensor:
    """On its voxels and their images in X, in a box of this `side`: each one's own features, then its image's."""
    grid = x.grid

    def mirrored(ijk: Tensor) -> Tensor:
        return torch.cat([side - 1 - ijk[:, :1], ijk[:, 1:]], 1)

    both = Grid.from_ijk(torch.cat([grid.ijk, mirrored(grid.ijk)]), grid.batch.repeat(2), batch_size=grid.batch_size)
    own = x.on(both).features
    return SparseTensor(both, torch.cat([own, own[both.index_of(mirrored(both.ijk), both.batch)]], 1))


class Refiner(StructureNetwork):
    """The VAE's way down and up, with skips in place of a latent. It keeps the coarser level as it is."""

    def __init__(self, level: LevelConfig, config: RefinerConfig, attributes: Attributes, dense: bool) -> None:
        widths = tuple(min(width, config.widest) for width in level.vae.widths)
        super().__init__(level, replace(level.vae, widths=widths), attributes, dense, views=1 + config.mirror)
        self.mirror, self.passes = config.mirror, config.passes
        for stage, width in enumerate(widths[:-1] if config.axial else ()):
            for way in (self.encoder, self.decoder):
                cast(Stage, way[stage]).insert(0, AxialBlock(width, level.latent_resolution << stage))

    def _inputs(self, level: Level) -> SparseTensor:
        x = super()._inputs(level)
        return beside_mirror_image(x, self.level.resolution) if self.mirror else x

    def _regrow(self, rough: Level, latent: Grid, truth: Grid | None, leniency: float = 0) -> Grown:
        x, *skips = self._descend(rough, latent)
        return self._grow(self.decoder[0](self._with_halo(x)).on(latent), truth, skips, leniency)

    def losses(self, rough: Level, latent: Grid, true: Level, part: Part | None = None) -> dict[str, Tensor]:
        return self._losses(self._regrow(rough, latent, true.grid), true, part or Part.whole(true.grid.batch_size))

    def forward(self, rough: Level, latent: Grid, leniency: float = 0) -> Level:
        """`rough` was decoded from the voxels `latent`."""
        for _ in range(self.passes):
            rough = self._level(self._regrow(rough, latent, None, leniency))
        return rough
