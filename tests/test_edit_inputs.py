"""An edit preserves the full height of its input, and uses each attribute that the input has."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.spatial
from scene_models import build_scene_mesh, build_scene_model

from voxcube import InputError, Pipeline, io
from voxcube.geometry.classes import SCENE_CLASSES, class_colours
from voxcube.geometry.voxels import Voxels, dense_box
from voxcube.models.denoiser import Denoiser

ROAD, TERRAIN, BUILDING = (SCENE_CLASSES.index(name) for name in ("road", "terrain", "building"))
GROUND = "road", [0, 0, -0.1], [30, 30, 0]
TOWER = "building", [2, 2, 0], [6, 6, 45]
PIT = "building", [2, 22, -9], [6, 26, 0]


@pytest.fixture(scope="module")
def pipeline():
    return Pipeline(build_scene_model(), "cpu")


@pytest.fixture
def conditions(monkeypatch):
    """The coarser level of each call to a denoiser."""
    levels, embed_condition = [], Denoiser.condition

    def record_condition(self, coarse, *arguments):
        levels.append(coarse)
        return embed_condition(self, coarse, *arguments)

    monkeypatch.setattr(Denoiser, "condition", record_condition)
    return levels


@pytest.fixture
def road_map():
    ijk = np.argwhere(np.ones((16, 16, 1))).astype(np.int32) + np.int32([0, 0, 1])
    labels = np.where(ijk[:, 0] < 8, ROAD, TERRAIN).astype(np.int32)
    return Voxels(ijk, 2.0, np.zeros(3), {"semantic": labels}, SCENE_CLASSES).sorted()


def compute_label_agreement(shape):
    """Return the fraction of the finest voxels, away from the road's edge, that have the class of `road_map`."""
    x, labels = shape.levels[-1].centres[:, 0], shape.levels[-1].attributes["semantic"]
    return (labels == np.where(x < 16, ROAD, TERRAIN))[abs(x - 16) > 2].mean()


@pytest.mark.parametrize("keep", [None, 16])
@pytest.mark.parametrize("region", [[[22, 10, -99], [30, 20, 99]], [[0, 20, -99], [8, 30, 99]]])
def test_a_regional_edit_preserves_geometry_above_and_below_the_box(pipeline, region, keep):
    mesh = build_scene_mesh(GROUND, TOWER, PIT, ("building", [22, 0, -7], [26, 2, 0]))
    for level in pipeline.edit(mesh, region=region, keep=keep, seed=0).levels:
        heights = level.centres[level.centres[:, 1] < 5, 2]
        assert heights.max() == pytest.approx(45, abs=2) and heights.min() == pytest.approx(-7, abs=2)
        assert np.array_equal(level.ijk, level.sorted().ijk)


def test_a_tower_elsewhere_does_not_raise_the_regenerated_region(pipeline):
    finest = pipeline.edit(build_scene_mesh(GROUND, TOWER), region=[[20, 20, -99], [30, 30, 99]], seed=0).levels[-1]
    assert finest.centres[finest.centres[:, 0] > 10, 2].max() < 16 < finest.centres[:, 2].max()


def test_nothing_floats_where_a_tower_was_regenerated(pipeline, monkeypatch):
    def sample_layout(*arguments, **options):
        attributes = {"normal": np.ones((2, 3), np.float32), "semantic": np.zeros(2, np.int32)}
        return Voxels(np.int32([[2, 2, 0], [2, 2, 20]]), 2.0, np.zeros(3), attributes, SCENE_CLASSES)

    monkeypatch.setattr("voxcube.pipeline.editing.draw_level", sample_layout)
    mesh = build_scene_mesh(GROUND, TOWER, ("building", [22, 22, 0], [26, 26, 30]))
    (layout,) = pipeline.edit(mesh, region=[[0, 0, -99], [10, 10, 99]], resolution=16).levels
    assert layout.centres[:, 2].max() == pytest.approx(30, abs=2)


def test_a_whole_edit_preserves_the_height_of_a_mesh(pipeline):
    finest = pipeline.edit(build_scene_mesh(GROUND, TOWER, PIT), seed=0).levels[-1]
    assert [finest.centres[:, 2].min(), finest.centres[:, 2].max()] == pytest.approx([-9, 45], abs=2)


@pytest.mark.parametrize("suffix", [".npz", ".vox", ".gox"])
def test_labels_count_without_normals(pipeline, road_map, conditions, tmp_path, suffix):
    io.write(road_map, tmp_path / f"map{suffix}")
    shape = pipeline.edit(tmp_path / f"map{suffix}", seed=0)
    assert compute_label_agreement(shape) == 1
    assert np.allclose(conditions[-1].attributes["normal"], [0, 0, 1], atol=1e-3)
    assert "colour" not in shape.levels[-1].attributes


@pytest.mark.parametrize("classes", [(), ("Grass", "noise", "lane"), ("terrain", "pole", "road")])
def test_labels_are_matched_by_name_or_else_by_index(pipeline, road_map, classes):
    labels = 2 - road_map.attributes["semantic"] if classes else road_map.attributes["semantic"]
    renamed = replace(road_map, attributes={"semantic": labels.astype(np.uint8)}, classes=classes)
    assert compute_label_agreement(pipeline.edit(renamed, seed=0)) == 1


def test_unnamed_labels_beyond_the_classes_are_rejected(pipeline, road_map):
    with pytest.raises(InputError, match="'semantic' contains 40"):
        pipeline.edit(replace(road_map, attributes={"semantic": np.full(len(road_map), 40)}, classes=()))


def test_one_voxel_of_another_colour_does_not_discard_the_labels(pipeline, road_map, tmp_path):
    colour = class_colours(road_map.attributes["semantic"], SCENE_CLASSES)
    colour[0] = 1, 0, 1
    io.write(replace(road_map, attributes={"colour": colour}), tmp_path / "map.vox")
    assert compute_label_agreement(pipeline.edit(tmp_path / "map.vox", seed=0)) > 0.98


def test_normals_count_without_labels(pipeline, road_map, conditions):
    normals = np.tile(np.float32([0, 3, 4]), (len(road_map), 1))
    pipeline.edit(replace(road_map, attributes={"normal": normals}, classes=()), seed=0)
    assert conditions[-1].attributes.keys() == {"normal", "semantic"}
    assert np.allclose(conditions[-1].attributes["normal"], [0, 0.6, 0.8])


def test_colours_that_are_not_labels_are_transferred_to_a_scene(pipeline, road_map):
    colour = np.where(road_map.ijk[:, :1] < 8, np.float32([1, 0, 0]), np.float32([0, 0, 1]))
    finest = pipeline.edit(replace(road_map, attributes={"colour": colour}, classes=()), seed=0).levels[-1]
    assert np.allclose(finest.attributes["colour"][finest.centres[:, 0] < 14], [1, 0, 0])


def test_labels_count_in_an_edit_of_an_original(pipeline, road_map):
    original = pipeline.edit(road_map, seed=0)
    labels = np.where((road_map.ijk[:, :2] < 4).all(1), BUILDING, road_map.attributes["semantic"])
    finest = pipeline.edit(replace(road_map, attributes={"semantic": labels}), original=original, seed=1).levels[-1]
    assert (finest.attributes["semantic"][(finest.centres[:, :2] < 6).all(1)] == BUILDING).all()
    before, after = (level.take(level.centres[:, 0] > 14) for level in (original.levels[-1], finest))
    assert np.array_equal(before.attributes["surface"], after.attributes["surface"])


@pytest.mark.parametrize(("size", "is_regenerated"), [(2, False), (6, True)])
def test_a_relabeled_area_counts_against_a_saved_original(pipeline, road_map, size, is_regenerated):
    original = pipeline.edit(road_map, seed=0).levels[-1]
    labels = np.where((road_map.ijk[:, :2] < size).all(1), BUILDING, road_map.attributes["semantic"])
    finest = pipeline.edit(replace(road_map, attributes={"semantic": labels}), original=original, seed=1).levels[-1]
    assert (finest.attributes["semantic"] == BUILDING).any() == is_regenerated


def test_repainted_voxels_count_in_an_edit_of_an_original(pipeline, road_map):
    colour = np.where(road_map.ijk[:, :1] < 8, np.float32([1, 0, 0]), np.float32([0, 0, 1]))
    original = pipeline.edit(replace(road_map, attributes={"colour": colour}), seed=0)
    repainted = np.where(road_map.ijk[:, :1] < 2, np.float32([0, 1, 0]), colour)
    finest = pipeline.edit(replace(road_map, attributes={"colour": repainted}), original=original).levels[-1]
    is_repainted = finest.centres[:, 0] < 4
    assert np.allclose(finest.attributes["colour"][is_repainted], [0, 1, 0])
    assert np.array_equal(
        finest.attributes["colour"][~is_repainted], original.levels[-1].attributes["colour"][~is_repainted]
    )


def test_estimated_normals_point_out_of_both_buildings(pipeline, conditions):
    occupancy = np.zeros((16, 16, 8), bool)
    occupancy[:, :, 0] = True
    for x in (1, 9):
        occupancy[x : x + 6, 4:11, 1:7] = True
        occupancy[x + 1 : x + 5, 5:10, 1:6] = False
    ijk = np.argwhere(occupancy).astype(np.int32)
    labels = np.where(ijk[:, 2] > 0, BUILDING, ROAD)
    pipeline.edit(Voxels(ijk, 2.0, np.zeros(3), {"semantic": labels}, SCENE_CLASSES).sorted(), seed=0)
    level = conditions[-1]
    rows = level.grid.index_of(np.array([[1, 7, 3], [6, 7, 3], [9, 7, 3], [14, 7, 3], [3, 4, 3], [3, 7, 6], [3, 7, 0]]))
    expected = [[-1, 0, 0], [1, 0, 0], [-1, 0, 0], [1, 0, 0], [0, -1, 0], [0, 0, 1], [0, 0, 1]]
    assert np.allclose(level.attributes["normal"][rows], expected, atol=1e-2)


def test_attributes_are_copied_to_distant_voxels_by_bounded_queries(monkeypatch):
    radii, query_tree = [], scipy.spatial.KDTree.query

    def record_radius(self, points, **options):
        radii.append(options.get("distance_upper_bound", np.inf))
        return query_tree(self, points, **options)

    monkeypatch.setattr(scipy.spatial.KDTree, "query", record_radius)
    plane = dense_box((64, 64, 1))
    source = replace(plane, attributes={"position": plane.ijk})
    ijk = np.random.default_rng(0).integers(-100, 100, (500, 3), np.int32)
    target = replace(plane, ijk=np.concatenate([ijk, plane.ijk + np.int32([0, 0, 3])])).sorted()
    positions = target.filled_from(source, ["position"]).attributes["position"]
    distances = np.linalg.norm(positions - target.ijk, axis=1)
    min_distances = np.linalg.norm(target.ijk.clip(0, [63, 63, 0]) - target.ijk, axis=1)
    assert max(radii) < 10
    assert np.array_equal(distances[min_distances < 5], min_distances[min_distances < 5])
    assert (distances <= 2 * min_distances).all()
