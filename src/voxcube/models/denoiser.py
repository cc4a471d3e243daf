"""The network that predicts v (section 3.2): a sparse UNet, a transformer, or one inside the other."""

import math
from itertools import pairwise
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from voxcube.diffusion.samplers import guide
from voxcube.diffusion.schedule import Schedule
from voxcube.models.attributes import Attributes, encoded, encoded_width
from voxcube.models.axial import AxialBlock
from voxcube.models.blocks import AttentionBlock, ConvBlock, Cues, Stage, TextBlock, Tokens, TransformerBlock, waves
from voxcube.models.config import ImageConfig, LevelConfig, ModelConfig
from voxcube.models.guess import EarlyGuess
from voxcube.models.level import Level
from voxcube.models.scans import PointEncoder, Sights
from voxcube.sparse import Conv3d, ConvTranspose3d, Grid, Norm, SparseTensor, avg_pool, upsample

NO_CATEGORY = -1
POSITION_OCTAVES, TIME_OCTAVES, COUNT_OCTAVES = 4, 8, 4
LANDMARKS = 256
MIN_SIGMA = 1e-4
SENTENCE_GAIN = 8  # a unit vector's entries are so small that the optimiser would take long to amplify them


class Hints(NamedTuple):
    """Further conditions. A denoiser passes over those that it has not learned."""

    pictures: Tensor | None = None  # [B, tokens, channels] from the image encoder; zeros for none
    voxels: Tensor | None = None  # [B]: how many the level should have; 0 for any number
    sights: Sights | None = None
    settled: Tensor | None = None  # [N, 1 + latent channels]: a one and the latent where it is settled, else zeros
    layout: Tensor | None = None  # [N, masks × factor²] from `gather_layout`: 1 present, -1 absent, 0 unknown


NO_HINTS = Hints()


class Condition(NamedTuple):
    """C of equation 2, ready for the network. It holds for every step of sampling."""

    grid: Grid
    features: Tensor  # [patches, width]: all that is told of each voxel
    vector: Tensor  # [B, embedding]: all that is told of each sample
    noise_level: Tensor  # [B], from 0 to 1: how much noise hides the attributes
    tokens: Tokens | None


class Denoiser(nn.Module):
    landmarks: Tensor  # [LANDMARKS, token_width]: sentences spread over those that it learned from
    growth: Tensor  # how many voxels the finest level has for each of this one's

    def __init__(self, level: LevelConfig, coarse_attributes: Attributes, model: ModelConfig, side: int = 0) -> None:
        """`side` is the resolution of the voxels that it works on, if that is not the latent's."""
        super().__init__()
        self.side, categories, token_width = side or level.latent_resolution, len(model.categories), model.text.width
        self.level, self.config, self.coarse_attributes = level, level.denoiser, coarse_attributes
        config, widths, latent = level.denoiser, level.denoiser.widths, level.vae.latent_channels
        self.schedule, self.token_width = Schedule(config.schedule, config.shift), token_width
        vector = config.embedding
        self.embed_time = nn.Linear(4 * TIME_OCTAVES, vector)
        self.embed_category = nn.Embedding(categories + 1, vector)  # the last row is NO_CATEGORY
        self.embed_sentence = nn.Linear(token_width, vector, bias=False) if config.sentence else None
        if self.embed_sentence:
            nn.init.zeros_(self.embed_sentence.weight)
        if config.takes_text:
            self.register_buffer("landmarks", torch.zeros(LANDMARKS, token_width))
        self.mix = nn.Sequential(nn.SiLU(), nn.Linear(vector, vector), nn.SiLU())
        self.embed_latent = Conv3d(latent, widths[0], 3 if config.patch == 1 else 2, stride=config.patch)
        condition_width = self.condition_channels + 6 * POSITION_OCTAVES
        self.embed_condition = Conv3d(condition_width, widths[0], config.patch, stride=config.patch, bias=False)
        middle = [
            TransformerBlock(widths[-1], config.heads, vector, token_width * config.reads)
            for _ in range(config.transformer_blocks)
        ]
        self._concatenating = config.skips == "concatenate"
        (self._build_concatenating if self._concatenating else self._build_adding)(middle)
        self.head_norm, self.head_modulation = Norm(widths[0], config.groups), nn.Linear(vector, 2 * widths[0])
        self.head = ConvTranspose3d(widths[0], latent, config.patch, stride=config.patch)
        nn.init.zeros_(self.head.weight)
        self._build_hints(model.image)
        self.early_guess = EarlyGuess(widths[0], latent, config.patch) if config.early_guess else None

    def _build_hints(self, image: ImageConfig) -> None:
        """Each starts by adding nothing, so that a trained denoiser can be given one more."""
        config = self.config
        silent: list[Tensor] = []

        def per_voxel(inputs: int) -> Conv3d:
            return Conv3d(inputs, config.widths[0], config.patch, stride=config.patch, bias=False)

        if config.inpaints:
            self.embed_settled = per_voxel(1 + self.level.vae.latent_channels)
            silent.append(self.embed_settled.weight)
        if config.scan:
            self.points = PointEncoder(config.scan)
            self.embed_scan = per_voxel(self.points.outputs)
            silent.append(self.embed_scan.weight)
        if config.layout:
            self.embed_layout = per_voxel(len(config.layout) * self.level.vae.factor**2)
            silent.append(self.embed_layout.weight)
        if config.voxels:
            self.embed_voxels = nn.Linear(2 * COUNT_OCTAVES, config.embedding)
            self.register_buffer("growth", torch.ones(()))
            silent += self.embed_voxels.parameters()
        if config.image:
            self.embed_gist = nn.Linear(image.width, config.embedding, bias=False)
            self.embed_picture = nn.Linear(image.width, self.token_width, bias=False)
            self.embed_patch = nn.Embedding(1 + image.patches**2, self.token_width)
            silent.append(self.embed_gist.weight)
        for weight in silent:
            nn.init.zeros_(weight)

    def _block(self, width: int, inputs: int = 0) -> ConvBlock:
        return ConvBlock(width, self.config.groups, self.config.embedding, inputs, self.config.dropout)

    def _unit(self, stage: int, inputs: int = 0, attends: bool = False) -> nn.Module:
        """A block, and the attention that follows it at this stage."""
        config, width = self.config, self.config.widths[stage]
        block, attends = self._block(width, inputs), attends or 2**stage in config.attention_strides
        if config.reads:
            return Stage([block, TextBlock(width, config.groups, config.heads, self.token_width, attends)])
        return Stage([block, AttentionBlock(width, config.groups, config.heads)]) if attends else block

    def _build_adding(self, middle: list[TransformerBlock]) -> None:
        """Strided convolutions between stages, and one skip a stage."""
        widths, depths = self.config.widths, list(enumerate(self.config.blocks))
        self.descent = nn.ModuleList(Stage(self._unit(stage) for _ in range(depth)) for stage, depth in depths)
        self.ascent = nn.ModuleList(Stage(self._unit(stage) for _ in range(depth)) for stage, depth in depths)
        self.down = nn.ModuleList(Conv3d(fine, coarse, 2, stride=2) for fine, coarse in pairwise(widths))
        self.middle = Stage(middle)
        self.up = nn.ModuleList(ConvTranspose3d(coarse, fine) for fine, coarse in pairwise(widths))
        side = self.side // self.config.patch
        self.axial = nn.ModuleList(  # for each stage, one after its way down and one before its way up
            AxialBlock(width, max(side >> stage, 1)) if self.config.axial else nn.Identity()
            for stage, width in enumerate(widths)
            for _ in range(2)
        )

    def _build_concatenating(self, middle: list[TransformerBlock]) -> None:
        """Table 5's: a block after each change of resolution, and a skip from every block on the way down."""
        widths, depths = self.config.widths, list(enumerate(self.config.blocks))
        skips, self.descent, self.ascent = [], nn.ModuleList(), nn.ModuleList()
        for stage, depth in depths:
            inputs = [widths[max(stage - 1, 0)], *[widths[stage]] * depth]
            self.descent.append(Stage(self._unit(stage, width) for width in inputs[:-1]))
            skips += inputs
        self.middle = Stage([self._unit(len(widths) - 1, attends=True), *middle, self._block(widths[-1])])
        for stage, depth in reversed(depths):
            inputs = [widths[min(stage + 1, len(widths) - 1)], *[widths[stage]] * depth]
            self.ascent.insert(0, Stage(self._unit(stage, width + skips.pop()) for width in inputs))
        self.down = nn.ModuleList(Stage([self._block(width)]) for width in widths[:-1])
        self.up = nn.ModuleList(Stage([self._block(width)]) for width in widths[1:])

    def condition(
        self,
        coarse: Level,
        category: Tensor,
        noise_level: Tensor,
        noise: Tensor,
        tokens: Tokens | None = None,
        hints: Hints = NO_HINTS,
    ) -> Condition:
        """Mix `noise` [N, condition_channels] into the coarser level's attributes, and embed all that is given.

        A generated level is rougher than a real one. A network that has met noisy attributes, and is
        told how noisy, does not trust them too far. Bare voxels count as all noise (section B.2).
        """
        grid = coarse.grid
        if not self.coarse_attributes:
            noise_level = torch.zeros_like(noise_level)
        elif self.coarse_attributes.keys() - coarse.attributes.keys():
            noise_level = torch.ones_like(noise_level)
        angle = (noise_level * (math.pi / 2))[grid.batch, None]
        attributes = angle.cos() * encoded(coarse, self.coarse_attributes) + angle.sin() * noise
        attributes[:, 0] = 1
        places = waves((grid.ijk + 0.5) / self.side, POSITION_OCTAVES)
        features = self.embed_condition(SparseTensor(grid, torch.cat([attributes, places], 1))).features
        if self.config.inpaints and hints.settled is not None:
            features = self.embed_settled(SparseTensor(grid, hints.settled), features).features
        if self.config.scan and hints.sights:
            features = self.embed_scan(SparseTensor(grid, self.points(hints.sights, grid.batch)), features).features
        if self.config.layout and hints.layout is not None:
            features = self.embed_layout(SparseTensor(grid, hints.layout), features).features
        vector = self.embed_category(category % self.embed_category.num_embeddings)
        if self.embed_sentence and tokens:
            vector = vector + self.embed_sentence(SENTENCE_GAIN * tokens.sentences())
        if self.config.voxels and hints.voxels is not None:
            layers = (hints.voxels.clamp(min=1) / self.level.resolution**2).log()[:, None] / 8
            vector = vector + self.embed_voxels(waves(layers, COUNT_OCTAVES)) * (hints.voxels > 0)[:, None]
        if not self.config.text:
            tokens = None
        elif tokens is None:
            blank = vector.new_zeros(grid.batch_size, 1, self.token_width)
            tokens = Tokens(blank, torch.ones_like(blank[..., 0], dtype=torch.bool))
        if self.config.image and hints.pictures is not None:
            vector = vector + self.embed_gist(hints.pictures[:, 0])
            tokens = self._with_pictures(tokens, hints.pictures)
        return Condition(grid, features, vector, noise_level, tokens)

    def _with_pictures(self, tokens: Tokens | None, pictures: Tensor) -> Tokens:
        shown = pictures[:, 0].any(1)[:, None]
        values = (self.embed_picture(pictures) + self.embed_patch.weight) * shown[..., None]
        if tokens is None:
            return Tokens(values, torch.ones_like(values[..., 0], dtype=torch.bool))
        present = shown.expand(values.shape[:2])
        return Tokens(torch.cat([tokens.values, values], 1), torch.cat([tokens.present, present], 1))

    @property
    def condition_channels(self) -> int:
        return encoded_width(self.coarse_attributes)

    def _adding(self, x: SparseTensor, cues: Cues) -> tuple[SparseTensor, SparseTensor]:
        """The last features; and early ones: the first stage's, or with no other, a third of the transformer's."""
        early = self.descent[0](x, cues)
        x, skips = self.axial[0](early), []
        for stage, down in enumerate(self.down, 1):
            skips.append(x)
            x = self.axial[2 * stage](self.descent[stage](down(x), cues))
        for number, block in enumerate(self.middle, 1):
            x = self.middle.run(block, x, cues)
            early = early if skips or 3 * number > len(self.middle) else x
        x = self.ascent[-1](self.axial[-1](x), cues)
        for stage, skip in reversed(list(enumerate(skips))):
            x = self.up[stage](x, skip.grid, residual=skip.features)
            x = self.ascent[stage](self.axial[2 * stage + 1](x), cues)
        return x, early

    def _concatenated(self, x: SparseTensor, cues: Cues) -> SparseTensor:
        skips: list[SparseTensor] = []
        for number, stage in enumerate(cast(list[Stage], self.descent)):
            skips.append(self.down[number - 1](avg_pool(skips[-1]), cues) if number else x)
            for unit in stage:
                skips.append(stage.run(unit, skips[-1], cues))
        x = self.middle(skips[-1], cues)
        for number, stage in reversed(list(enumerate(cast(list[Stage], self.ascent)))):
            for unit in stage:
                x = stage.run(unit, x.with_features(torch.cat([x.features, skips.pop().features], 1)), cues)
            x = self.up[number - 1](upsample(x, skips[-1].grid), cues) if number else x
        return x

    def predict(self, noisy: Tensor, time: Tensor, condition: Condition) -> tuple[Tensor, SparseTensor]:
        """noisy [N, latent channels] and time [B] -> v [N, latent channels], and the features for an early guess."""
        grid = condition.grid
        clock = self.embed_time(waves(torch.stack([time, condition.noise_level], 1) / 2, TIME_OCTAVES))
        cues = Cues(self.mix(clock + condition.vector), condition.tokens)
        x = self.embed_latent(SparseTensor(grid, noisy), residual=condition.features)
        x, early = (self._concatenated(x, cues), x) if self._concatenating else self._adding(x, cues)
        output = self.head(self.head_norm(x, self.head_modulation(cues.vector)), grid).features.float()
        if self.config.prediction == "v":
            return output, early
        alpha, sigma = (factor[grid.batch, None] for factor in self.schedule(time))
        return (alpha * noisy - output) / sigma.clamp(min=MIN_SIGMA), early

    def compute_errors(self, noisy: Tensor, time: Tensor, condition: Condition, v: Tensor) -> Tensor:
        """Return the squared errors [N, latent channels] of equation 7, in the quantity that the network outputs."""
        errors = self(noisy, time, condition) - v
        if self.config.prediction == "sample":
            errors = errors * self.schedule(time)[1][condition.grid.batch, None]
        return errors.square()

    def forward(self, noisy: Tensor, time: Tensor, condition: Condition, self_guidance: float = 0) -> Tensor:
        v, early = self.predict(noisy, time, condition)
        if self.early_guess and self_guidance:
            return guide(v, self.early_guess(early, time, condition.grid), 1 + self_guidance)
        return v
