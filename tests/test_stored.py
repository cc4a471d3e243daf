"""What a release stored opens in every later one. `stored/N` holds format version N, and is never made again."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from voxcube import Pipeline, io
from voxcube.data.dataset import Dataset, stored_scan

BOX, RED = [1, 0.5, 0.25], [1, 0, 0]
STORED = Path(__file__).with_name("stored")


@pytest.mark.parametrize("folder", sorted(STORED.iterdir()), ids=lambda path: path.name)
def test_a_model_still_draws_the_box_that_it_learned(folder):
    voxels = Pipeline.from_pretrained(folder / "model")(category="box", seed=0)[0].levels[-1]
    np.testing.assert_allclose(voxels.extents, BOX, atol=0.07)
    np.testing.assert_allclose(voxels.attributes["colour"].mean(0), RED, atol=0.05)


def test_a_dataset_of_objects():
    dataset = Dataset.open(STORED / "1" / "dataset")
    (entry,) = dataset.split("train")
    assert (entry.category, entry.prompts) == ("box", ["a red box", "a brick"])
    mesh = dataset.shape(entry)
    np.testing.assert_allclose([mesh.extents, mesh.attributes["colour"].mean(0)], [BOX, RED])


def test_a_dataset_of_scenes():
    """A square of road and a wall, each of 16 × 16 points 0.1 m apart, and a scan of one point in eight."""
    dataset = Dataset.open(STORED / "2" / "dataset")
    (entry,) = dataset.entries
    points, scan = dataset.shape(entry), stored_scan(dataset.path(entry), np.random.default_rng(0))
    assert (dataset.preset, dataset.metres) == ("city", 102.4)
    assert Counter(points.classes[number] for number in points.attributes["semantic"]) == {"road": 256, "building": 256}
    np.testing.assert_allclose(points.bounds, [[-0.75, -0.75, 0.05], [0.95, 0.75, 1.55]], atol=1e-4)
    np.testing.assert_allclose(
        (scan.points.positions - scan.sensor) * 102.4, points.positions[::8] - [0, 0, 1.7], atol=0.01
    )


@pytest.mark.parametrize("record", ["model/config.json", "dataset/dataset.json"])
def test_a_newer_version_is_refused(record, tmp_path, refused):
    path = shutil.copytree(STORED / "2", tmp_path / "99") / record
    path.write_text(path.read_text().replace('"version": 2', '"version": 99'))
    assert "format version 99 is newer" in refused("info", path.parent)


def test_voxels():
    mesh = io.read_mesh(STORED / "1" / "box.npz")
    np.testing.assert_allclose([mesh.extents, mesh.attributes["colour"].mean(0)], [BOX, RED], atol=5e-3)
