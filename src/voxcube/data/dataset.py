"""A prepared dataset on disk: `dataset.json`, and each shape's triangles, or a drive's points, in the unit box.

Triangles are kept, and not voxels: they are far smaller, they serve every preset, and a stretched
crop of them is voxelized exactly in less time than a network takes to learn from it.
"""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from voxcube.data.chunks import Chunk, box_centre, corners_of, moved
from voxcube.data.digests import compute_digest, compute_shape_digest
from voxcube.data.finishing import MOST_VOXELS
from voxcube.data.metadata import Source
from voxcube.errors import InputError
from voxcube.geometry.materials import Materials, Texture
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.points import Points
from voxcube.geometry.scans import Scan
from voxcube.io.files import read_versioned, remove_partials, replacing, write_versioned
from voxcube.io.locks import lock_in
from voxcube.io.npz import read_arrays

FORMAT, VERSION = "voxcube dataset", 2
MANIFEST = "dataset.json"
TEXTURE_SIDE = 256  # pixels
SCAN_STEPS = 32767


@dataclass(frozen=True, slots=True)
class Entry:
    key: str  # names the shape's file
    name: str  # of its source
    category: str  # empty for none
    split: str
    caption: str
    attributes: dict[str, tuple[int, float, float]]  # each one's channels, and its lowest and highest value
    classes: Sequence[str]  # the names behind `semantic`
    paraphrases: Sequence[str] = ()  # further captions
    area: float = 0.0  # in the unit box, which foretells its voxels; 0 where it is not known

    @property
    def prompts(self) -> list[str]:
        """A shape with no caption is described by its category's name."""
        return [self.caption or self.category.replace("_", " "), *self.paraphrases]


def shape_path(folder: Path, key: str) -> Path:
    return folder / "shapes" / key[:2] / f"{key}.npz"


def is_shape_path(path: Path) -> bool:
    """Whether `shape_path` made it, so that a dataset inside a user's folder is not read as more of their shapes."""
    return bool(re.fullmatch(r"shapes/(..)/\1[0-9a-f]{22}\.npz", "/".join(path.parts[-3:])))


def _write(path: Path, shape: Mesh | Points, arrays: dict[str, Any]) -> None:
    arrays |= {"vertices": corners_of(shape).astype(np.float32)}
    arrays |= {f"attribute.{name}": values for name, values in shape.attributes.items() if np.isfinite(values).all()}
    if isinstance(shape, Mesh):
        arrays["faces"] = shape.faces
    if shape.classes:
        arrays["classes"] = np.array(shape.classes)
    if isinstance(shape, Mesh) and (materials := shape.materials):
        arrays |= {"materials": materials.of_face, "colours": materials.colours, "uv": materials.uv}
        reduce = functools.cache(lambda texture: np.frombuffer(texture.reduced(TEXTURE_SIDE).data, np.uint8))
        arrays |= {f"texture.{number}": reduce(texture) for number, texture in materials.textures.items()}
    with replacing(path) as file:
        np.savez(file, **arrays)


def write_shape(path: Path, mesh: Mesh) -> None:
    _write(path, mesh.in_unit_box(), {})


def write_chunk(path: Path, chunk: Chunk, metres: float) -> None:
    """A scan is stored as its sensor and then its points, in 16 bits over two sides of the chunk."""
    centre, scans = box_centre(chunk.ground, metres), {}
    for number, scan in enumerate(chunk.scans):
        rows = (np.concatenate([scan.sensor[None], scan.points.positions]) - centre) * (SCAN_STEPS / metres)
        scans[f"scan.{number}"] = rows[(abs(rows) < SCAN_STEPS).all(1) | (np.arange(len(rows)) == 0)].round()
    packed = {name: rows.clip(-SCAN_STEPS, SCAN_STEPS).astype(np.int16) for name, rows in scans.items()}
    _write(path, moved(chunk.shape, 1 / metres, -centre / metres), packed)


def stored_scan(path: Path, random: np.random.Generator) -> Scan | None:
    """One of a chunk's scans, in the unit box."""
    with np.load(path, allow_pickle=False) as arrays:
        names = sorted(name for name in arrays.files if name.startswith("scan."))
        rows = arrays[random.choice(names)] / SCAN_STEPS if names else None
    return None if rows is None else Scan(Points(rows[1:]), rows[0])


def read_shape(path: Path) -> Mesh | Points:
    """In the unit box, which a chunk may reach past."""
    arrays = read_arrays(path)

    def under(prefix: str) -> dict[str, np.ndarray]:
        return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}

    materials, attributes = None, under("attribute.")
    if "materials" in arrays:
        textures = {int(number): Texture(data.tobytes(), str(path)) for number, data in under("texture.").items()}
        materials = Materials(arrays["materials"], arrays["colours"], textures, arrays["uv"])
    classes = tuple(map(str, arrays.get("classes", ())))
    if "semantic" in attributes:  # a class with no name goes by its number
        classes += tuple(map(str, range(len(classes), min(int(attributes["semantic"].max()) + 1, 1 << 16))))
    if "faces" not in arrays:
        return Points(arrays["vertices"].astype(np.float64), attributes, classes)
    return Mesh(arrays["vertices"].astype(np.float64), arrays["faces"], attributes, classes, materials)


class Survey(NamedTuple):
    """The fields of an `Entry` that its shape gives."""

    attributes: dict[str, tuple[int, float, float]]
    classes: Sequence[str]
    area: float


def survey(shape: Mesh | Points) -> Survey:
    spans = {name: (v.size // len(v), float(v.min()), float(v.max())) for name, v in shape.attributes.items()}
    painted = {"colour": (3, 0.0, 1.0)} if isinstance(shape, Mesh) and shape.materials else {}
    area = shape.areas.sum() if isinstance(shape, Mesh) else len(shape) / MOST_VOXELS**2  # a point a voxel
    return Survey(spans | painted, shape.classes, float(f"{area:.3g}"))


class LoadedShape(NamedTuple):
    """A shape and its scans, in the unit box."""

    shape: Mesh | Points
    sample_scan: Callable[[np.random.Generator], Scan | None] | None = None


@dataclass(frozen=True)
class Dataset:
    folder: Path
    entries: list[Entry]
    preset: str | None = None  # what `train` uses unless told otherwise
    metres: float | None = None  # the side of a chunk, if it holds scenes
    sources: Sequence[str] = ()  # the absolute paths that it was prepared from; empty in older manifests
    shape_digest: str = ""  # empty in older manifests

    @staticmethod
    def is_at(folder: Path) -> bool:
        return (folder / MANIFEST).is_file() and (folder / "shapes").is_dir()

    @staticmethod
    def is_unfinished_at(directory: Path) -> bool:
        """Return whether `directory` has what an interrupted `prepare` leaves: shapes or a lock, but no manifest."""
        has_lock = Path(lock_in(directory).lock_file).exists()
        has_shapes = any(directory.glob("shapes/[0-9a-f][0-9a-f]"))
        return (has_lock or has_shapes) and not (directory / MANIFEST).exists()

    @classmethod
    def open(cls, folder: Path) -> Dataset:
        values = read_versioned(folder / MANIFEST, FORMAT, VERSION)
        try:
            entries = [Entry(**entry) for entry in values["shapes"]]
            provenance = values.get("sources", ()), values.get("shape_digest", "")
            return cls(folder, entries, values["preset"], values.get("metres"), *provenance)
        except (KeyError, TypeError):
            raise InputError(f"{folder / MANIFEST}: is damaged; run `voxcube prepare` again") from None

    def save(self) -> None:
        values: dict[str, Any] = {"preset": self.preset, "metres": self.metres, "sources": self.sources}
        values |= {"shape_digest": self.shape_digest, "shapes": self.entries}
        write_versioned(self.folder / MANIFEST, FORMAT, VERSION, values)

    def compute_shape_digest(self) -> str:
        return compute_digest(compute_shape_digest(self.path(entry)) for entry in self.entries)

    def compute_signature(self) -> dict[str, str]:
        """Return a digest of each aspect of the data that training depends on."""
        return {
            "shapes": self.shape_digest or self.compute_shape_digest(),
            "splits": compute_digest((entry.area, entry.split) for entry in self.entries),
            "categories": compute_digest((entry.area, entry.category) for entry in self.entries),
            "captions": compute_digest((entry.area, entry.caption, *entry.paraphrases) for entry in self.entries),
        }

    def remove_strays(self) -> None:
        """Files of shapes that it no longer lists, and those that a killed run left unfinished."""
        keys = {entry.key for entry in self.entries}
        remove_partials(self.folder, MANIFEST)
        for shelf in self.folder.glob("shapes/??"):
            remove_partials(shelf, "*.npz")
            for path in filter(is_shape_path, shelf.glob("*.npz")):
                if path.stem not in keys:
                    path.unlink()

    def split(self, name: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.split == name]

    @property
    def categories(self) -> tuple[str, ...]:
        """Those that have a shape to train on."""
        return tuple(sorted({entry.category for entry in self.split("train")} - {""}))

    def path(self, entry: Entry) -> Path:
        return shape_path(self.folder, entry.key)

    def load_shape(self, entry: Entry) -> LoadedShape:
        return LoadedShape(read_shape(self.path(entry)), functools.partial(stored_scan, self.path(entry)))

    def shape(self, entry: Entry) -> Mesh | Points:
        """An object in the unit box; or a chunk in metres, with the middle of its ground at the origin."""
        shape = read_shape(self.path(entry))
        return moved(shape, self.metres, box_centre(np.zeros(3), self.metres)) if self.metres else shape


def summarise(shapes: Sequence[Entry | Source]) -> dict[str, Any]:
    return {
        "shapes": len(shapes),
        "splits": dict(Counter(shape.split for shape in shapes)),
        "categories": dict(sorted(Counter(shape.category for shape in shapes if shape.category).items())),
        "captions": sum(bool(shape.caption) for shape in shapes),
    }
