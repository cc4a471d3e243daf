"""How good a model's samples are beside real shapes: `python -m benchmarks.quality MODEL FOLDER`.

The distance is squared Chamfer between voxels at 32³, the least over quarter turns and mirror images.
"""

import argparse
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from scipy.ndimage import distance_transform_edt
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from voxcube import Pipeline, io
from voxcube.data.metadata import Source
from voxcube.data.sources import find_sources
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.surface import extract_mesh
from voxcube.geometry.voxelize import voxelize_unit_box
from voxcube.pipeline import Shape

SIDE, DRAWS = 32, 8
SURFACE_CATEGORIES = ("table", "cabinet", "building", "vehicle", "tree")


def fields(meshes: Iterable[Mesh]) -> np.ndarray:
    """[shapes, 2, SIDE, SIDE, SIDE]: each voxel's share of the shape, and the squared distance to the shape."""
    found = []
    for mesh in meshes:
        filled = np.zeros((SIDE,) * 3, bool)
        filled[tuple(voxelize_unit_box(mesh.in_unit_box(), [SIDE])[0].ijk.T)] = True
        found.append(np.array([filled / filled.sum(), distance_transform_edt(~filled) ** 2], np.float32))
    return np.stack(found)


def chamfer(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    views = (np.rot90(side, turn, (2, 3)) for side in (a, a[:, :, ::-1]) for turn in range(4))
    return np.min([view[:, ::-1].reshape(len(a), -1) @ b.reshape(len(b), -1).T for view in views], 0)


def set_figures(ours: np.ndarray, theirs: np.ndarray) -> tuple[float, float]:
    """1-NNA and coverage of two equally large sets."""
    count, distances = len(ours), chamfer(*[np.concatenate([ours, theirs])] * 2)
    np.fill_diagonal(distances, np.inf)
    own_set = (distances.argmin(1) < count) == (np.arange(2 * count) < count)
    return own_set.mean(), len(set(distances[:count, count:].argmin(1))) / count


def axial_share(mesh: Mesh) -> float:
    """Of the area, that which faces within 10° of an axis."""
    a, b, c = mesh.vertices[mesh.faces.T]
    return (
        mesh.areas[abs(np.cross(b - a, c - a)).max(1) > 2 * mesh.areas * np.cos(np.radians(10))].sum()
        / mesh.areas.sum()
    )


def whole_share(mesh: Mesh) -> float:
    """Of the area, that in pieces which are each 1% of it or more."""
    links = mesh.faces[:, :2].ravel(), mesh.faces[:, 1:].ravel()
    pieces = connected_components(coo_array((np.ones(len(links[0])), links), [len(mesh.vertices)] * 2), False)[1]
    shares = np.bincount(pieces[mesh.faces[:, 0]], mesh.areas) / mesh.areas.sum()
    return shares[shares >= 0.01].sum()


class Judge:
    def __init__(self, pipeline: Pipeline, sources: list[Source], least: int, count: int, sets: int = 1) -> None:
        self.pipeline, self.count, self.sets = pipeline, count, sets
        self.training = [source for source in sources if source.split == "train"]
        self.labels, self.fields = np.array([s.category for s in self.training]), self._read(self.training)
        self.categories = [category for category in pipeline.categories if (self.labels == category).sum() >= least]
        self.held_out = [source for source in sources if source.split == "test" and source.category in self.categories]
        self.second = pipeline.resolutions[:2][-1]  # finer levels change nothing at 32³

    def _read(self, sources: Sequence[Source]) -> np.ndarray:
        return fields(io.read_mesh(source.path) for source in sources)

    def _drawn(self, count: int, seed: int, **what: str) -> Iterable[Mesh]:
        """Each kind has noise of its own: with the same, their samples would be alike, and fail or pass together."""
        seed = zlib.crc32(repr(what).encode(), seed)
        return map(_surface, self.pipeline.stream(**what, count=count, seed=seed, resolution=self.second))

    def _report(self, title: str, samples: np.ndarray, asked: np.ndarray, groups: np.ndarray) -> None:
        right = self.labels[chamfer(samples, self.fields).argmin(1)] == asked
        print(f"{title}, {len(asked)} shapes, nearest to a training shape of their category: {right.mean():.1%}")
        print("  " + ", ".join(f"{group} {right[groups == group].mean():.0%}" for group in dict.fromkeys(groups)))

    def categories_and_sets(self) -> None:
        counts = Counter(source.category for source in self.held_out) or dict.fromkeys(self.categories, self.count)
        asked, seeds = np.tile(np.repeat(list(counts), list(counts.values())), self.sets), range(1, 1 + self.sets)
        samples = fields(mesh for seed in seeds for c, n in counts.items() for mesh in self._drawn(n, seed, category=c))
        self._report("By category", samples, asked, asked)
        if not self.held_out:
            return
        real, labels = self._read(self.held_out), np.array([source.category for source in self.held_out])
        self._report("The test split", real, labels, labels)
        random, figures = np.random.default_rng(0), []
        for _ in range(DRAWS):
            picks = [random.permutation(np.flatnonzero(self.labels == name))[:n] for name, n in counts.items()]
            figures.append(set_figures(self.fields[np.concatenate(picks)], real))
        ours = np.mean([set_figures(each, real) for each in np.split(samples, self.sets)], 0)
        print("1-NNA {:.1%} and coverage {:.1%}".format(*ours), end="; ")
        print("training shapes score {:.1%} and {:.1%}".format(*np.mean(figures, 0)))
        near = [np.median(chamfer(each, self.fields).min(1)) for each in (samples, real)]
        print(f"Median distance to the nearest training shape, over the test shapes': {near[0] / near[1]:.2f}")

    def surfaces(self) -> None:
        whole = []
        for category in SURFACE_CATEGORIES:
            meshes = list(map(_surface, self.pipeline.stream(category=category, count=self.count, seed=1)))
            real = (io.read_mesh(source.path) for source in self.training if source.category == category)
            ours, theirs = (np.mean([axial_share(mesh) for mesh in each]) for each in (meshes, real))
            print(f"{category}: {ours:.0%} of the area faces along an axis; of real ones, {theirs:.0%}")
            whole += map(whole_share, meshes)
        print(f"In the median sample, {np.median(whole):.1%} of the area is in pieces of 1% or more")


def _surface(shape: Shape) -> Mesh:
    return extract_mesh(shape.levels[-1])


PARTS = {"categories": Judge.categories_and_sets, "surfaces": Judge.surfaces}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quality", description=__doc__)
    parser.add_argument("model")
    parser.add_argument("folder", type=Path)
    parser.add_argument("-n", type=int, default=12, help="samples of a category, where no test split gives the number")
    parser.add_argument("--least", type=int, default=1, help="leave out categories with fewer training shapes")
    parser.add_argument("--sets", type=int, default=1, help="of samples; each figure is over them all")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=["categories"], help="`surfaces` suits `objects`")
    options = parser.parse_args()
    pipeline, sources = Pipeline.from_pretrained(options.model), find_sources([options.folder])
    judge = Judge(pipeline, sources, options.least, options.n, options.sets)
    for part in options.parts:
        PARTS[part](judge)


if __name__ == "__main__":
    main()
