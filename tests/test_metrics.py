"""The metrics beside brute force."""

import itertools
import json

import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from voxcube.metrics import METRICS, Pool, compare


def chamfer(a, b):
    squared = cdist(a, b, "sqeuclidean")
    return squared.min(0).mean() + squared.min(1).mean()


def assignment(a, b, metric="euclidean"):
    costs = cdist(a, b, metric)
    return costs[linear_sum_assignment(costs)].mean()


def blobs(count, points, seed=0):
    random = np.random.default_rng(seed)
    clouds = random.uniform(-0.5, 0.5, (count, points, 3)) * random.uniform(0.1, 1, (count, 1, 3))
    return (clouds + random.uniform(-0.1, 0.1, (count, 1, 3))).astype(np.float32)


def by_brute_force(generated, reference, distance):
    clouds, count = [*generated, *reference], len(generated)
    table = np.array([[distance(a, b) if a is not b else np.inf for b in clouds] for a in clouds])
    across = table[:count, count:]
    return {
        "1nna": np.mean((table.argmin(1) < count) == (np.arange(len(clouds)) < count)),
        "cov": len(set(across.argmin(1))) / len(reference),
        "mmd": across.min(0).mean(),
    }


@pytest.mark.parametrize("points", [1, 37, 64])
@pytest.mark.parametrize(("metric", "distance"), [("cd", chamfer), ("emd", assignment)])
def test_figures_equal_brute_force(metric, distance, points):
    generated, reference = blobs(20, points), blobs(20, points, 1)
    expected = by_brute_force(generated, reference, distance)
    assert compare(generated, reference, metric) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", METRICS)
def test_a_bound_is_below_its_distance_and_is_not_idle(name):
    metric, pairs = METRICS[name](blobs(24, 100)), np.array(list(itertools.combinations(range(24), 2)))
    ratios = metric.bounds()[tuple(pairs.T)] / metric(pairs)
    assert ratios.max() <= 1 and ratios.mean() > 0.3


def test_soft_matching_is_exact_for_a_small_shift_and_never_beats_the_best_assignment():
    lattice = np.indices((3, 3, 3)).reshape(3, -1).T / 2
    assert METRICS["emd-soft"](np.float32([lattice, lattice + 0.02]))(np.array([[0, 1]])) == pytest.approx(
        0.0012, rel=0.01
    )
    clouds, pairs = blobs(6, 128), np.array(list(itertools.combinations(range(6), 2)))
    assert (METRICS["emd-soft"](clouds)(pairs) > [assignment(*clouds[pair], "sqeuclidean") for pair in pairs]).all()


def test_several_nearest_come_in_order():
    clouds = blobs(30, 50)
    numbers, distances = Pool(clouds, "cd").nearest(np.arange(5), np.arange(5, 30), 3)
    table = np.array([[chamfer(a, b) for b in clouds[5:]] for a in clouds[:5]])
    assert np.array_equal(numbers, 5 + table.argsort(1)[:, :3])
    np.testing.assert_allclose(distances, np.sort(table, 1)[:, :3], rtol=1e-5)


def test_two_halves_of_one_set_cannot_be_told_apart_even_if_unequal():
    clouds = blobs(600, 64)
    assert compare(clouds[:300], clouds[300:])["1nna"] == pytest.approx(0.5, abs=0.07)
    assert compare(clouds[:100], clouds[100:])["1nna"] == pytest.approx(0.5, abs=0.1)
    assert compare(clouds[:300], clouds[300:] + np.float32([1, 0, 0]))["1nna"] == 1


def test_the_command_reads_clouds_in_any_format_and_normalises_them(tmp_path, run):
    sets = blobs(6, 40), blobs(6, 40, 1)
    for name in "ab":
        (tmp_path / name).mkdir()
    for index, (a, b) in enumerate(zip(*sets, strict=True)):
        np.save(tmp_path / "a" / f"{index}.npy", a * 100 + 7)
        if index % 2:
            trimesh.PointCloud(b).export(tmp_path / "b" / f"{index}.ply")
        else:
            np.savetxt(tmp_path / "b" / f"{index}.xyz", b)
    result = json.loads(run("evaluate", tmp_path / "a", tmp_path / "b", "--metric", "cd", "emd", "--json")[1])
    boxed = [[(c - (c.min(0) + c.max(0)) / 2) / np.ptp(c, axis=0).max() for c in clouds] for clouds in sets]
    assert result["points"] == 40
    assert result["cd"] == pytest.approx(by_brute_force(*boxed, chamfer), rel=1e-4)
    assert result["emd"] == pytest.approx(by_brute_force(*boxed, assignment), rel=1e-4)


def test_the_novelty_study_finds_a_copy(mesh_folder, tmp_path, run):
    trimesh.load_mesh(mesh_folder / "slab" / "3.glb").apply_scale(5).export(tmp_path / "copy.obj")
    options = "--training", mesh_folder, "--picture", tmp_path / "a.png", "--json"
    result = json.loads(run("evaluate", tmp_path, mesh_folder, *options)[1])
    assert result["nearest"][0]["training"] == ["slab/3.glb", "slab/2.glb", "slab/1.glb"]
    assert Image.open(tmp_path / "a.png").size == (192, 4 * 192)
