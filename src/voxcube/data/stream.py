"""An endless dataset whose shapes are a pure function of a generator, a seed and an index."""

import functools
from dataclasses import dataclass
from functools import partial

import numpy as np

from voxcube import io
from voxcube.data.chunks import Chunk, box_centre, mesh_chunks, moved
from voxcube.data.dataset import Dataset, Entry, LoadedShape, survey
from voxcube.data.digests import compute_digest
from voxcube.data.generated import parse_generated_shape
from voxcube.data.generators import ShapeGenerator
from voxcube.data.metadata import canonical
from voxcube.data.prepare import SIMULATED_SCANS
from voxcube.data.units import validate_scene_units
from voxcube.errors import InputError
from voxcube.geometry import scanning
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.scans import Scan

STREAM_SPLITS = ("train", "val")
SIGNATURE_SHAPE_COUNT = 4


@dataclass(frozen=True)
class ShapeStream:
    generator: ShapeGenerator
    seed: int
    chunk_size: float | None  # in meters; None for objects
    up: io.Up | None

    def _create_rng(self, split: str, index: int, *keys: int) -> np.random.Generator:
        """The splits have independent random streams, so no validation shape is part of the training stream."""
        spawn_key = STREAM_SPLITS.index(split), index, *keys
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=spawn_key))

    def _simulate_scan(self, chunk: Chunk, split: str, index: int, scan_index: int) -> Scan:
        """Return a scan of `chunk` in the unit box."""
        assert self.chunk_size and isinstance(chunk.shape, Mesh)
        rng = self._create_rng(split, index, 1 + scan_index)
        (position,) = scanning.places(chunk.shape, 1, rng, chunk.ground[:2], self.chunk_size / 8)
        scan = scanning.simulate(chunk.shape, position, scanning.random_sensor(rng), rng, heading=rng.uniform(0, 7))
        offset = -box_centre(chunk.ground, self.chunk_size) / self.chunk_size
        return scan.transformed(np.eye(3) / self.chunk_size, offset)

    def _load_scene(self, mesh: Mesh, split: str, index: int, name: str) -> LoadedShape:
        """A scene that is larger than a chunk and its margin contributes one of its chunks."""
        assert self.chunk_size
        validate_scene_units(mesh, self.chunk_size, name)
        chunks = list(mesh_chunks(mesh, self.chunk_size))
        chunk = chunks[self._create_rng(split, index, 0).integers(len(chunks))]
        shape = moved(chunk.shape, 1 / self.chunk_size, -box_centre(chunk.ground, self.chunk_size) / self.chunk_size)
        simulate_scan = functools.cache(partial(self._simulate_scan, chunk, split, index))  # only denoisers use scans
        return LoadedShape(shape, lambda rng: simulate_scan(int(rng.integers(SIMULATED_SCANS))))

    def generate_shape(self, split: str, index: int) -> tuple[Entry, LoadedShape]:
        name = f"{self.generator.name} ({split} shape {index})"
        result = self.generator.generate(self._create_rng(split, index), name)
        try:
            mesh, category, captions = parse_generated_shape(result)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        mesh = mesh.transformed(io.TO_Z_UP[self.up]) if self.up else mesh
        loaded = self._load_scene(mesh, split, index, name) if self.chunk_size else LoadedShape(mesh.in_unit_box())
        attributes, classes, area = survey(loaded.shape)
        caption, *paraphrases = captions or [""]
        entry = Entry(str(index), name, canonical(category), split, caption, attributes, classes, paraphrases, area)
        return entry, loaded

    def compute_shape_digest(self, index: int) -> str:
        """The values are rounded, because threads in a generator may change the last bits."""
        entry, (mesh, _) = self.generate_shape("train", index)
        assert isinstance(mesh, Mesh)
        centroid = np.average(mesh.vertices[mesh.faces].mean(1), 0, mesh.areas)
        moments = [*mesh.bounds.ravel(), *centroid, mesh.areas.sum()]
        rounded = [round(float(value) + 1e-7, 4) + 0.0 for value in moments]  # avoids ties and negative zero
        return compute_digest([(rounded, entry.category, entry.prompts, sorted(entry.attributes), entry.classes)])

    def compute_digest(self) -> str:
        digests = [self.compute_shape_digest(index) for index in range(SIGNATURE_SHAPE_COUNT)]
        if self.compute_shape_digest(0) != digests[0]:
            raise InputError(
                f"{self.generator.name}: returned two different shapes for the same `rng`; "
                "take every random value from that argument, and keep no state between calls"
            )
        return compute_digest(digests)


@dataclass(frozen=True, kw_only=True)
class StreamDataset(Dataset):
    """Its `entries` are the first shapes of each split, from which the model's settings are inferred."""

    stream: ShapeStream
    declared_categories: tuple[str, ...] = ()

    @property
    def categories(self) -> tuple[str, ...]:
        names = {*map(canonical, self.declared_categories), *(entry.category for entry in self.entries)}
        return tuple(sorted(names - {""}))

    def load_shape(self, entry: Entry) -> LoadedShape:
        return self.stream.generate_shape(entry.split, int(entry.key))[1]

    def compute_signature(self) -> dict[str, str]:
        return {"shapes": self.shape_digest}
