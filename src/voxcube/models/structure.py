"""What the VAE and the refiner share: a way down from a level, and a way up that subdivides and prunes."""

import functools
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from voxcube.models.attributes import Attributes, encoded, encoded_width
from voxcube.models.blocks import ConvBlock, Stage, waves
from voxcube.models.config import LevelConfig, VaeConfig
from voxcube.models.heads import Head, head_for
from voxcube.models.level import Level
from voxcube.models.part import Part
from voxcube.models.pruning import choose_children, true_children
from voxcube.sparse import Conv3d, ConvTranspose3d, Grid, Linear, Norm, SparseTensor, max_pool

CERTAIN = 1e4  # a logit
full_grid = functools.lru_cache(8)(Grid.full)  # with its tables, it serves every step


class _MaxPool(Linear):
    def forward(self, x: SparseTensor) -> SparseTensor:  # type: ignore[override]
        return max_pool(super().forward(x))


class Grown(NamedTuple):
    x: SparseTensor  # at the level's resolution
    structure_losses: dict[int, Tensor]  # by the stage whose children they score


class StructureNetwork(nn.Module):
    """With `dense`, as at the first level, the coarsest stage fills a cube and most of it decodes to nothing."""

    def __init__(
        self, level: LevelConfig, config: VaeConfig, attributes: Attributes, dense: bool, views: int = 1
    ) -> None:
        super().__init__()
        self.level, self.config, self.attributes, self.dense = level, config, attributes, dense
        widths = config.widths

        def stages(depths: Sequence[int]) -> nn.ModuleList:
            pairs = zip(widths, depths, strict=True)
            return nn.ModuleList(Stage(ConvBlock(w, config.groups) for _ in range(depth)) for w, depth in pairs)

        def pooling(fine: int, coarse: int) -> nn.Module:
            return Conv3d(fine, coarse, 2, stride=2) if config.pooling == "stack" else _MaxPool(fine, coarse)

        self.embed = Linear(views * (encoded_width(attributes) + 6 * config.position_octaves), widths[-1])
        self.encoder, self.decoder = stages(config.encoder_blocks), stages(config.decoder_blocks)
        self.down = nn.ModuleList(self._activated(fine, pooling(fine, coarse)) for coarse, fine in pairwise(widths))
        self.norms = nn.ModuleList(Norm(width, config.groups, "silu") for width in widths)
        pruned = widths[:-1] if config.pruning == "progressive" else widths[-2:-1]
        self.structure_heads = nn.ModuleList(nn.Linear(width, 8) for width in pruned)
        self.up = nn.ModuleList(ConvTranspose3d(coarse, fine) for coarse, fine in pairwise(widths))
        self.attribute_heads = nn.ModuleList(head_for(name, row, config) for name, row in attributes.items())

    @property
    def _heads(self) -> dict[str, Head]:
        return dict(zip(self.attributes, cast(list[Head], self.attribute_heads), strict=True))

    def _activated(self, width: int, layer: nn.Module) -> nn.Module:
        return nn.Sequential(Norm(width, self.config.groups, "silu"), layer)

    def _with_halo(self, x: SparseTensor) -> SparseTensor:
        """Early dilation (section 3.4). A dense latent has its halo already."""
        return x.dilate() if self.config.dilate and not self.dense else x

    def full_grid(self, batch_size: int) -> Grid:
        """Where a dense latent lives."""
        return full_grid(self.level.latent_box, batch_size, self.embed.weight.device)

    def rows_at_each_stage(self, ijk: np.ndarray) -> list[int]:
        """Of the way up to one sample's voxels, coarsest first."""
        rows = [len(ijk)]
        for _ in self.up:
            ijk = ijk >> 1  # in Morton order, siblings are adjacent
            ijk = ijk[np.append(True, (ijk[1:] != ijk[:-1]).any(1))]
            rows.insert(0, len(ijk))
        full = self.dense * (1 + len(self.up) - len(self.structure_heads))
        return [math.prod(self.level.latent_box) * 8**stage for stage in range(full)] + rows[full:]

    def _inputs(self, level: Level) -> SparseTensor:
        features = encoded(level, self.attributes)
        if octaves := self.config.position_octaves:
            features = torch.cat([features, waves((level.grid.ijk + 0.5) / self.level.resolution, octaves)], 1)
        return SparseTensor(level.grid, features)

    def _descend(self, level: Level, box: Grid | None = None) -> list[SparseTensor]:
        """The features of each stage, coarsest first. The coarsest lies on `box`, if that is given."""
        x, stages = self.embed(self._inputs(level)), []
        for stage in range(len(self.down), 0, -1):
            stages.append(self.encoder[stage](x))
            x = self.down[stage - 1](stages[-1])
        if box is None:
            box = self.full_grid(x.grid.batch_size) if self.dense else x.grid
        return [self.encoder[0](self._with_halo(x.on(box))).on(box), *reversed(stages)]

    def _at_each_stage(self, finest: Grid | None) -> list[Grid]:
        grids = [] if finest is None else [finest]
        while 0 < len(grids) < len(self.up):
            grids.insert(0, grids[0].coarsen())
        return grids

    def _grow(
        self,
        x: SparseTensor,
        truth: Grid | None,
        skips: Sequence[SparseTensor] = (),
        leniency: float = 0,
        required: Grid | None = None,
    ) -> Grown:
        """Subdivide and prune stage by stage, following `truth` if given, and else the predictions and `required`."""
        targets, needs = self._at_each_stage(truth), self._at_each_stage(required)
        losses, unpruned = {}, len(self.up) - len(self.structure_heads)
        for stage, up in enumerate(self.up):
            x = self.norms[stage](x)
            if stage < unpruned:
                grid = x.grid.subdivide()
            elif targets:
                grid, logits = targets[stage], self.structure_heads[stage - unpruned](x.features).float()  # [N, 8]
                losses[stage] = functional.binary_cross_entropy_with_logits(logits, true_children(x.grid, grid))
            else:
                logits = self.structure_heads[stage - unpruned](x.features).float() + leniency
                logits = logits.masked_fill(true_children(x.grid, needs[stage]).bool(), CERTAIN) if needs else logits
                limit = int(self.config.max_layers * (self.level.latent_resolution << stage + 1) ** 2)
                may_be_empty = stage == unpruned and (self.dense or self.config.parent_corruption > 0)
                grid = x.grid.subdivide(choose_children(x.grid, logits, limit, may_be_empty))
            x = self.decoder[stage + 1](up(x, grid, skips[stage].on(grid).features if skips else None))
        return Grown(self.norms[-1](x), losses)

    def _level(self, grown: Grown) -> Level:
        known: dict[str, Tensor] = {}
        for name, head in self._heads.items():
            known[name] = head.predict(grown.x, known)
        return Level(grown.x.grid, known)

    def _losses(self, grown: Grown, truth: Level, part: Part) -> dict[str, Tensor]:
        """The first two terms of equation 6, already weighted."""
        heads, known = self._heads, {}
        if self.config.surface in ("kernel", "implicit") and "surface" in heads:
            known["normal"] = heads["normal"].predict(grown.x, {})
        weights = {name: self.config.attribute_weight * row.weight for name, row in self.attributes.items()}
        terms = {name: weight * heads[name].score(grown.x, known, truth) for name, weight in weights.items()}
        structure = torch.stack([part.weighted(loss, stage) for stage, loss in grown.structure_losses.items()]).sum()
        return {"structure": structure} | {name: part.weighted(term, -1) for name, term in terms.items()}
