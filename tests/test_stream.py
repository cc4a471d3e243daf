"""Training on an endless stream from a shape generator."""

import json
import re
import signal
import sys
from collections import Counter

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image

from voxcube import InputError, Pipeline
from voxcube.data import GeneratedShape, stream_examples, stream_sample
from voxcube.data.cache import OVERHEAD, BoundedCache
from voxcube.data.examples import Examples
from voxcube.data.generated import parse_generated_shape
from voxcube.data.generators import resolve_source
from voxcube.data.stream import ShapeStream
from voxcube.geometry.mesh import Mesh
from voxcube.models.folder import load_model, read_config
from voxcube.training import monitor, train

BOX = trimesh.creation.box()
GENERATOR_FILE = """
import trimesh
from stream_test_sizes import sample_extents
from voxcube.data import GeneratedShape

def generate_box(rng):
    category = str(rng.choice(["Slab", "cube"]))
    mesh = trimesh.creation.box(sample_extents(rng, category))
    mesh.visual.face_colors = rng.integers(256, size=3)
    return GeneratedShape(mesh, category, [f"a {category}"])
"""
SIBLING_FILE = """
def sample_extents(rng, category):
    return rng.uniform(0.8, 1, 3) * [1, 1, 0.2 if category == "Slab" else 1]
"""


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(stream_sample, "OBJECTS_PER_CATEGORY", 2)
    monkeypatch.setattr(stream_sample, "SCENES_PER_CATEGORY", 2)
    monkeypatch.setattr(stream_sample, "VALIDATION_OBJECT_COUNT", 2)
    monkeypatch.setattr(stream_sample, "VALIDATION_SCENE_COUNT", 1)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def source(tmp_path):
    (tmp_path / "boxes.py").write_text(GENERATOR_FILE)
    (tmp_path / "stream_test_sizes.py").write_text(SIBLING_FILE)
    return f"{tmp_path / 'boxes.py'}:generate_box"


@pytest.fixture
def example_entries(monkeypatch):
    """The entry of every example that is made, by whether it is for training."""
    entries, make_example = {True: [], False: []}, Examples.__call__

    def record_entry(self, *arguments):
        example = make_example(self, *arguments)
        entries[isinstance(self, stream_examples.StreamExamples)].append(example.entry)
        return example

    monkeypatch.setattr(Examples, "__call__", record_entry)
    return entries


def get_shape_index(rng):
    return rng.bit_generator.seed_seq.spawn_key[1]


def generate_box(rng):
    return trimesh.creation.box(rng.uniform(0.3, 1, 3))


def generate_town(rng):
    road = trimesh.creation.box([32, 32, 0.1])
    house = trimesh.creation.box(rng.uniform(4, 6, 3)).apply_translation([*rng.uniform(6, 9, 2), 2])
    town = road + house
    return Mesh(town.vertices, town.faces, {"semantic": np.repeat([0, 1], 8)}, ("road", "building"))


def test_a_run_repeats_exactly_with_workers_and_interruptions(source, tmp_path, run, monkeypatch):
    command = "train", source, "--preset", "tiny", "--steps", 4, "--set", "levels.0.denoiser.training.fresh=0.5"
    assert run(*command, "-o", tmp_path / "expected", "--seed", 3)[0] == 0
    config = read_config(tmp_path / "expected")
    assert config.categories == ("cube", "slab") and "colour" in config.levels[0].attributes
    assert len(Pipeline.from_pretrained(tmp_path / "expected")(category="slab", seed=0)[0].levels[-1])
    end_batch = monitor.Monitor.on_train_batch_end

    def interrupt_training(self, *arguments):
        if (self.task.name, self.task.budget.steps_done) == ("denoiser-32", 1):
            signal.raise_signal(signal.SIGINT)
        end_batch(self, *arguments)

    monkeypatch.setattr(monitor.Monitor, "on_train_batch_end", interrupt_training)
    assert run(*command, "-o", tmp_path / "resumed", "--seed", 3)[0] == 130
    assert json.loads(run(*command, "-o", tmp_path / "resumed", "--workers", 1, "--json")[1])["start_step"] == 14
    resumed, expected = (load_model(tmp_path / name).state_dict() for name in ("resumed", "expected"))
    torch.testing.assert_close(resumed, expected, atol=0, rtol=0)


@pytest.mark.parametrize(("new_fraction", "expected_count"), [(1, 40), (0.25, 10)])
def test_every_step_has_new_shapes_and_validation_has_others(tmp_path, example_entries, new_fraction, expected_count):
    settings = [f"levels.0.vae.training.fresh={new_fraction}"]
    result = train(generate_box, tmp_path, preset="tiny", steps=10, level=16, networks=["vae"], settings=settings)
    assert "validation_iou" in result["networks"]["vae-16"]
    assert {entry.name for entry in example_entries[True]} == {
        f"generate_box (train shape {index})" for index in range(expected_count)
    }
    assert {entry.split for entry in example_entries[False]} == {"val"}
    stream = ShapeStream(resolve_source(generate_box), 0, None, None)
    extents = {(*stream.generate_shape(split, n)[1].shape.extents,) for split in ("train", "val") for n in range(20)}
    assert len(extents) == 40


def test_towns_train_a_scene_model_with_classes_and_scans(tmp_path, example_entries):
    settings = ["metres=25.6", "levels.0.denoiser.scan=8", "levels.0.denoiser.voxels=true"]
    result = train(generate_town, tmp_path, preset="tiny", steps=4, settings=settings)
    assert np.isfinite(result["networks"]["denoiser-16"]["validation_loss"])
    config = read_config(tmp_path)
    assert (config.metres, config.classes) == (25.6, ("road", "building"))
    assert max(Counter(entry.name for entry in example_entries[True]).values()) >= 4


def test_a_painter_trains_only_on_coloured_shapes(tmp_path):
    def generate_shape(rng):
        mesh = generate_box(rng)
        if get_shape_index(rng) % 2:
            mesh.visual.vertex_colors = [255, 0, 0]
        return GeneratedShape(mesh, "box")

    settings = ["levels.0.painter={widths=[16], blocks=[1], training={batch_size=4}, sampling={steps=1}}"]
    result = train(generate_shape, tmp_path, preset="tiny", steps=2, networks=["painter"], settings=settings)
    assert np.isfinite(result["networks"]["painter-16"]["loss"])


def test_a_module_name_is_a_source_and_another_generator_is_rejected(source, tmp_path, monkeypatch, run, refused):
    monkeypatch.chdir(tmp_path)
    options = "-o", "model", "--preset", "tiny", "--steps", 1, "--level", 16, "--network", "vae"
    assert run("train", "boxes:generate_box", *options)[0] == 0
    assert run("train", source, *options)[0] == 0
    assert "other shapes" in refused("train", f"{__name__}:generate_box", *options)
    assert "--seed was 0" in refused("train", source, *options, "--seed", 1)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return 1 / 0", r"train shape 0\): the generator raised ZeroDivisionError at .*bad.py, line 4"),
        ("return None", "must return a trimesh.Trimesh.*not NoneType"),
        ("yield box", "not generator"),
        ("return trimesh.Trimesh()", "has no faces"),
        ("return trimesh.Trimesh(box.vertices * 0, box.faces, process=False)", "no area"),
        ("return Mesh(box.vertices * numpy.nan, box.faces)", "NaN"),
        ("return Mesh(box.vertices, box.faces + 1)", "indices from 0 to 7"),
        ("return Mesh(box.vertices, box.faces, {'colour': numpy.full((8, 3), 255)})", "from 0 to 1"),
        ("return Mesh(box.vertices, box.faces, {'semantic': numpy.zeros(12)})", "with 8 rows"),
        ("return GeneratedShape(box, 3)", "must be strings"),
        ("return trimesh.creation.box(numpy.random.rand(3))", "two different shapes for the same `rng`"),
        ("return (", "importing .*bad.py raised SyntaxError"),
    ],
)
def test_a_bad_generator_is_rejected(tmp_path, refused, body, cause):
    imports = "import numpy, trimesh; from voxcube.data import GeneratedShape; from voxcube.geometry.mesh import Mesh"
    (tmp_path / "bad.py").write_text(f"{imports}\nbox = trimesh.creation.box()\ndef generate(rng):\n    {body}\n")
    assert re.search(cause, refused("train", f"{tmp_path / 'bad.py'}:generate", "-o", tmp_path / "model"))
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("boxes.py", "name the generator"),
        ("boxes.py:x", "no function 'x'"),
        ("x.py:x", "no such"),
        ("x:x", "No module"),
    ],
)
def test_a_bad_reference_is_rejected(source, tmp_path, monkeypatch, refused, name, cause):
    monkeypatch.chdir(tmp_path)
    assert cause in refused("train", name, "-o", "model")


def test_a_late_category_is_rejected_unless_it_is_declared(tmp_path):
    def generate_shape(rng):
        return GeneratedShape(generate_box(rng), "rare" if get_shape_index(rng) == 9 else "box")

    options = {"preset": "tiny", "steps": 3, "level": 16}
    with pytest.raises(InputError, match=r"shape 9\): 'rare' is not one of the model's categories") as error:
        train(generate_shape, tmp_path / "rejected", **options)
    setting = re.search("--set '(.*)'", str(error.value))[1]
    assert train(generate_shape, tmp_path / "declared", settings=[setting], **options)["steps"] == 6


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [({"semantic": np.full(8, 2)}, "'2' is not one of the model's classes"), ({}, "no attribute")],
)
def test_a_late_change_of_classes_is_rejected(tmp_path, attributes, cause):
    def generate_shape(rng):
        return Mesh(
            BOX.vertices, BOX.faces, attributes if get_shape_index(rng) == 9 else {"semantic": np.arange(8) % 2}
        )

    with pytest.raises(InputError, match=cause):
        train(generate_shape, tmp_path, preset="tiny", steps=3)


@pytest.mark.parametrize("kind", ["vertex", "face", "texture"])
def test_trimesh_colours_are_converted(kind):
    mesh = BOX.copy()
    if kind == "texture":
        material = trimesh.visual.material.PBRMaterial(baseColorTexture=Image.new("RGB", (2, 2), (255, 51, 0)))
        mesh.visual = trimesh.visual.TextureVisuals(np.zeros((8, 2)), material)
    else:
        setattr(mesh.visual, f"{kind}_colors", [255, 51, 0])
    colours = parse_generated_shape(mesh)[0].with_vertex_colours().attributes["colour"]
    np.testing.assert_allclose(colours.mean(0), [1, 0.2, 0], atol=0.01)


def test_an_evicting_cache_is_bounded_and_prefers_recent_keys():
    cache = BoundedCache(list, lambda _: 0, 3 * OVERHEAD, evict=True)
    assert cache(range(10)) == list(range(10))
    cache([7, 10])
    assert set(range(11)) - set(cache.missing(range(11))) == {7, 9, 10}
