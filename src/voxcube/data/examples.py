"""Examples for one network. An example is a pure function of a shape and a variant's number."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from voxcube.data.cache import BoundedCache
from voxcube.data.chunks import corners_of, surface_within
from voxcube.data.corruption import corrupt_parents
from voxcube.data.dataset import Dataset, Entry, LoadedShape
from voxcube.data.varying import Motion, scene_variant, shape_variant, spots_on
from voxcube.geometry.materials import GREY
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.points import Points
from voxcube.geometry.scans import Scan
from voxcube.geometry.sight import Sight, sight_of
from voxcube.geometry.views import random_view
from voxcube.geometry.voxelize import orient_mesh, voxelize_unit_box
from voxcube.geometry.voxels import Voxels, dense_box
from voxcube.models.config import ModelConfig, TrainingConfig

Pick = tuple[int, int]  # (shape, variant)
Shape = TypeVar("Shape", Mesh, Points, Mesh | Points)
CACHE_BYTES = 1 << 30
HALVED = ("normal", "surface", "colour", "mean", "deviation")
SPOTS = 32  # that a crop is chosen among
SCAN_REACH = 0.25  # of a chunk's side: a spot this far from the sensor is a quarter as likely as one beside it


def voxels_bytes(voxels: Voxels) -> int:
    return voxels.ijk.nbytes + sum(values.nbytes for values in voxels.attributes.values())


def compact(voxels: Voxels, names: Sequence[str]) -> Voxels:
    """With only the named attributes, in memory of their own, and in half precision where that is known to serve."""
    attributes = {name: voxels.attributes[name].astype(np.float16 if name in HALVED else np.float32) for name in names}
    return replace(voxels, ijk=voxels.ijk.copy(), attributes=attributes)


def _shape_bytes(shape: Mesh | Points) -> int:
    arrays = [corners_of(shape), *shape.attributes.values(), *([shape.faces] * 2 if isinstance(shape, Mesh) else ())]
    if isinstance(shape, Mesh) and (materials := shape.materials):
        arrays += [materials.of_face, materials.uv, *(texture.pixels for texture in materials.textures.values())]
    return sum(array.nbytes for array in arrays)


def for_model(shape: Shape, config: ModelConfig, names: set[str]) -> Shape:
    """With the attributes `names` alone, as the model counts them. A shape with no colour is grey."""
    given = {name: values for name, values in shape.attributes.items() if name in names | {"normal"}}
    if isinstance(shape, Mesh):
        shape = shape.keeping(names)
        given = shape.attributes
    attributes = {
        name: values.astype(np.int32 if config.attribute(name).kind == "classes" else np.float32)
        for name, values in given.items()
    }
    if "colour" in names and "colour" not in attributes and not (isinstance(shape, Mesh) and shape.materials):
        attributes["colour"] = np.full(corners_of(shape).shape, GREY, np.float32)
    if "semantic" in attributes and shape.classes:
        numbers = {name: number for number, name in enumerate(config.classes)}
        renumbered = np.array([numbers.get(name, 0) for name in shape.classes], np.int32)
        attributes["semantic"] = renumbered.take(given["semantic"].astype(int), mode="clip")
    return replace(shape, attributes=attributes, classes=config.classes)


class Example(NamedTuple):
    levels: list[Voxels]  # coarsest first
    sight: Sight | None = None  # of the latent's voxels
    view: np.ndarray | None = None  # a picture of the shape
    entry: Entry | None = None
    parents: Voxels | None = None  # the latent's voxels, for a VAE with `parent_corruption`
    is_corrupted: bool = False


class Examples:
    """For the network of this `kind` at this `level`."""

    evicts_examples = False  # whether a cache should prefer recent examples

    def __init__(self, dataset: Dataset, entries: list[Entry], config: ModelConfig, level: int, kind: str) -> None:
        self.entries, self.kind, self.config = entries, kind, config
        self.level = config.levels[level]
        self.settings: TrainingConfig = getattr(self.level, kind).training
        self._dataset = replace(dataset, entries=[])  # workers receive a copy of this object
        self._first = level == 0
        self._corruption = self.level.vae.parent_corruption if level and kind in ("vae", "denoiser") else 0
        # The attributes of each level that an example has, by resolution.
        self._wanted = {self.level.resolution: (*self.level.attributes, *["colour"] * (kind == "painter"))}
        if kind == "denoiser" and level:
            self._wanted = {config.levels[level - 1].resolution: config.levels[level - 1].attributes} | self._wanted
        numbers = {name: number for number, name in enumerate(config.categories)}
        self.categories = np.array([numbers.get(entry.category, -1) for entry in entries])
        # A category's weight grows as the root of its size, so that the large ones do not crowd out the rest.
        sizes = Counter(entry.category for entry in entries)
        self._odds = np.cumsum([sizes[entry.category] ** -0.5 for entry in entries])
        self._shapes: BoundedCache[int, tuple[Entry, LoadedShape]] = BoundedCache(
            self._load_shapes, self._measure_shape, CACHE_BYTES
        )

    def _load_shape(self, shape_index: int) -> tuple[Entry, LoadedShape]:
        entry = self.entries[shape_index]
        return entry, self._dataset.load_shape(entry)

    def _convert_shape(self, shape: Mesh | Points) -> Mesh | Points:
        names = {name for attributes in self._wanted.values() for name in attributes}
        shape = for_model(shape, self.config, names)
        return orient_mesh(shape, 1 / self.level.resolution) if isinstance(shape, Mesh) else shape

    def _load_shapes(self, shape_indices: list[int]) -> list[tuple[Entry, LoadedShape]]:
        return [
            (entry, loaded._replace(shape=self._convert_shape(loaded.shape)))
            for entry, loaded in map(self._load_shape, shape_indices)
        ]

    @staticmethod
    def _measure_shape(item: tuple[Entry, LoadedShape]) -> int:
        return _shape_bytes(item[1].shape)

    def sample_batch(self, rng: np.random.Generator, step: int) -> list[Pick]:
        return self.pick(rng, self.settings.batch_size, step * self.settings.batch_size)

    def estimate_costs(self, keys: Sequence[Pick]) -> np.ndarray:
        return np.array([self.entries[shape_index].area for shape_index, _ in keys])

    def record_entries(self, keys: Sequence[Pick], examples: Sequence[Example]) -> None:
        """Receive the `examples` that workers made. A prepared dataset already has their entries."""

    def pick(self, random: np.random.Generator, count: int, drawn: float = math.inf) -> list[Pick]:
        """Of the variants that are in use once `drawn` examples have been."""
        shapes = np.searchsorted(self._odds, random.random(count) * self._odds[-1])
        fresh, variants = self.settings.fresh, self.settings.variants
        in_use = variants if fresh == 1 else min(variants, 1 + fresh * drawn / len(self.entries))
        return list(zip(shapes.tolist(), (random.random(count) * in_use).astype(int).tolist(), strict=True))

    def _crop(self, spots: np.ndarray, scan: Scan | None, random: np.random.Generator) -> np.ndarray:
        """[2, 3] in latent voxels: a box around one of the `spots`, most often one that the scan saw well."""
        side, cells = self.settings.crop or 0, self.level.latent_resolution
        odds = 1e-9 + ((spots >= -0.5) & (spots + 0.5 <= [1, 1, self.config.height])).all(1)
        if scan:
            odds /= (SCAN_REACH + np.linalg.norm(spots - scan.sensor, axis=1)) ** 2
        low = np.floor((random.choice(spots, p=odds / odds.sum()) + 0.5) * cells) - side // 2
        low = np.clip(low, 0, cells - side)
        return np.array([low, low + side])

    def _motion(self, shape: Mesh | Points, variant: int, random: np.random.Generator) -> Motion:
        if self.config.metres:
            return scene_variant(shape.bounds if isinstance(shape, Mesh) else np.zeros((2, 3)), variant, random)
        return shape_variant(shape.extents, variant, random, self.settings.stretch, self.kind == "vae")

    def __call__(self, pick: Pick, whole: bool = False) -> Example:
        random, denoiser = np.random.default_rng(pick), self.level.denoiser if self.kind == "denoiser" else None
        ((entry, (shape, sample_scan)),) = self._shapes([pick[0]])
        scan, cells = None, self.level.latent_resolution
        matrix, shift = self._motion(shape, pick[1], random)
        if denoiser and denoiser.scan and sample_scan and (scan := sample_scan(random)):
            scan = scan.transformed(matrix, shift)
        box = np.array([[0, 0, 0], [cells, cells, cells * self.config.height]])
        if not (whole or self._first) and (self.settings.crop or cells) < cells:
            box = np.minimum(self._crop(spots_on(shape, SPOTS, random) @ matrix.T + shift, scan, random), box[1])
        mesh = surface_within(shape, matrix, shift, box / cells - 0.5, 1 / self.level.resolution)
        resolutions = [cells, self.level.resolution] if self._corruption else list(self._wanted)
        voxelized = voxelize_unit_box(mesh, resolutions, box * self.level.vae.factor)
        is_corrupted = bool(self._corruption and pick[1] and len(voxelized[0]) and random.random() < self._corruption)
        if is_corrupted:
            voxelized = list(corrupt_parents(voxelized[0], voxelized[1], random))
        parents = compact(voxelized.pop(0), ()) if self._corruption and self.kind == "vae" else None
        levels = [compact(voxels, names) for voxels, names in zip(voxelized, self._wanted.values(), strict=True)]
        latent = dense_box(self.level.latent_box).ijk if self._first else levels[0].ijk
        view = random_view(mesh, random) if denoiser and denoiser.image else None
        return Example(levels, sight_of(scan, latent, cells) if scan else None, view, entry, parents, is_corrupted)
