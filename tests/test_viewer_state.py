"""Stop, downloads, messages and the panel's state in the viewer."""

import asyncio
import tempfile
import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import trimesh
from browsing import CHROMIUM, expect, visiting
from scene_models import build_scene_model

from voxcube import InputError, Pipeline, io
from voxcube.geometry import simplify, surface
from voxcube.geometry.points import Points
from voxcube.geometry.voxels import Voxels
from voxcube.models.denoiser import Denoiser
from voxcube.models.hierarchy import Hierarchy
from voxcube.models.painter import Painter
from voxcube.models.presets import tiny
from voxcube.models.vae import StructureVae
from voxcube.pipeline import entering
from voxcube.viewer import serving
from voxcube.viewer.editor import FILE, Editor
from voxcube.viewer.page import Page

TIMEOUT_SECONDS = 120
BALL = trimesh.creation.icosphere(2)


@pytest.fixture(scope="module")
def pipeline():
    torch.manual_seed(0)
    first, second = tiny().levels
    levels = replace(first, painter=second.denoiser), second
    return Pipeline(Hierarchy(replace(tiny(), levels=levels, categories=("ball", "slab"))).eval(), "cpu")


class PageDriver:
    """Calls a page's callbacks as viser does, and runs the resulting jobs to completion."""

    def __init__(self, editor):
        self.page, self.downloads = Page(serving.start("127.0.0.1", 0), editor), []
        self.client = SimpleNamespace(send_file_download=lambda *file, **_: self.downloads.append(file))
        self.thread = threading.Thread(target=self.page.run, daemon=True)
        self.thread.start()

    def call_callbacks(self, handle):
        for callback in handle._impl.update_cb:
            result = callback(SimpleNamespace(client=self.client, target=handle))
            if asyncio.iscoroutine(result):
                asyncio.run(result)

    def run_control(self, handle):
        self.call_callbacks(handle)
        is_done = threading.Event()
        self.page.jobs.put(is_done.set)
        assert is_done.wait(TIMEOUT_SECONDS)

    def find_control(self, label):
        handles = self.page.gui._gui_input_handle_from_uuid.values()
        return next(handle for handle in handles if getattr(handle, "label", None) == label)

    def press(self, label, option=None):
        handle = self.find_control(label)
        handle._impl.value = option or True
        self.run_control(handle)

    def upload(self, name, content):
        handle = self.find_control("Open a file")
        handle._impl.value = SimpleNamespace(name=name, content=content)
        self.run_control(handle)

    def get_text(self):
        handles = self.page.gui._container_handle_from_uuid.values()
        children = [child for handle in handles for child in handle._children.values()]
        return " ".join(child.content for child in children if hasattr(child, "content"))


@pytest.fixture
def driver(pipeline):
    driver = PageDriver(Editor(pipeline))
    yield driver
    driver.page.close()
    driver.thread.join()


def stop_during(driver, monkeypatch, owner, name):
    """Press Stop as `owner.name` starts. Return a log of the page's state then, and of whether the call returned."""
    function, events = getattr(owner, name), []

    def call_after_stop(*arguments, **options):
        events.append("stop is visible" if driver.page.stop.visible else "stop is hidden")
        driver.call_callbacks(driver.page.stop)
        events.append("busy" if driver.page.busy else "released")
        result = function(*arguments, **options)
        events.append("returned")
        return result

    monkeypatch.setattr(owner, name, call_after_stop)
    return events


@pytest.mark.parametrize(
    ("owner", "name", "label", "option"),
    [
        (Denoiser, "predict", "Generate", None),
        (StructureVae, "decode", "Generate", None),
        (Painter, "predict", "Generate", None),
        (surface, "_dual_grid", "Generate", None),
        (entering, "_voxelized", "Tool", "Box"),
        (simplify, "welded", "Download", None),
    ],
    ids=["sampling", "decoding", "painting", "meshing", "voxelizing", "simplifying"],
)
def test_stop_interrupts_every_stage_and_preserves_the_shape(driver, monkeypatch, owner, name, label, option):
    driver.upload("ball.ply", BALL.export(file_type="ply"))
    page, history, status = driver.page, list(driver.page.editor.past), driver.page.status.handle.content
    page.faces.value = type(page.faces.value)(50)
    events = stop_during(driver, monkeypatch, owner, name)
    driver.press(label, option)
    assert events == ["stop is visible", "released"]
    assert page.editor.past == history and page.stage.drawing.shape is history[-1].file and not driver.downloads
    assert page.status.handle.content == status and not page.alert.handle.visible
    monkeypatch.undo()
    driver.press("Generate")
    assert len(page.editor.past) == 2


@pytest.mark.parametrize("suffix", [".ply", ".glb", ".npz"])
@pytest.mark.parametrize("source_type", ["mesh", "points", "voxels"])
def test_a_download_of_the_file_level_has_the_removals(pipeline, as_mesh, tmp_path, source_type, suffix):
    editor, shape = Editor(pipeline), as_mesh(trimesh.creation.icosphere(3))
    if source_type == "points":
        shape = Points(shape.vertices)
    if source_type == "voxels":
        shape = entering.whole_hierarchy(shape, editor.config)[1][-1]
    editor.open(shape, "ball")
    editor.erase(np.array([[0, 0, 8], [15, 15, 15]]))
    editor.show(FILE)
    name, content = editor.export(suffix)
    (tmp_path / name).write_bytes(content)
    assert io.read_mesh(tmp_path / name).bounds[:, 2] == pytest.approx([-1, 0], abs=0.15)


def test_the_generation_seed_remains_after_regenerating(driver):
    driver.page.seed.value = "152934"
    driver.press("Generate")
    driver.page.seed.value = "77"
    driver.press("Regenerate all")
    assert "seed 152934, regenerated with seed 77" in driver.page.status.handle.content


def test_an_opened_file_does_not_inherit_the_prompt_or_category(driver):
    page = driver.page
    page.category.value = "slab"
    driver.press("Generate")
    page.prompt.value = "a slab"
    driver.upload("ball.ply", BALL.export(file_type="ply"))
    assert (page.prompt.value, page.category.value) == ("", "any")
    driver.press("History", "Undo")
    assert page.category.value == "slab"


def test_resampling_is_announced_before_regenerating(driver, tmp_path):
    io.write(Voxels(np.argwhere(np.ones((265, 2, 1))).astype(np.int32), 1.0, np.zeros(3)).sorted(), tmp_path / "a.vox")
    driver.upload("a.vox", (tmp_path / "a.vox").read_bytes())
    assert "265 across" in driver.get_text() and "resamples them to 16³" in driver.get_text()


@pytest.mark.parametrize("name", ["a" * 300 + ".ply", "..", "_.ply", "a.gltf"], ids=["long", "parent", "short", "gltf"])
def test_messages_have_no_temporary_path(driver, name):
    driver.upload(name, b'{"asset": {"version": "2.0"}}')
    assert driver.page.alert.handle.visible and tempfile.gettempdir() not in driver.get_text()


def test_warnings_have_no_temporary_path(driver):
    driver.upload("a.obj", b"mtllib absent.mtl\nusemtl red\nv 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    assert "absent.mtl" in driver.get_text() and tempfile.gettempdir() not in driver.get_text()


def test_voxels_added_to_a_road_are_not_labeled_as_road(monkeypatch):
    editor, sources = Editor(Pipeline(build_scene_model(), "cpu")), []
    ijk = np.argwhere(np.ones((8, 8, 1))).astype(np.int32)
    editor.open(Voxels(ijk, 2.0, np.zeros(3), {"semantic": np.zeros(64, np.uint8)}, ("road",)).sorted(), "road")
    editor.fill(np.array([[2, 2, 1], [5, 5, 4]]))

    def record_source(source, **_):
        sources.append(source)
        raise InputError("recorded")

    monkeypatch.setattr(editor.pipeline, "edit", record_source)
    with pytest.raises(InputError, match="recorded"):
        editor.regenerate()
    assert np.array_equal(sources[0].attributes["semantic"], np.where(sources[0].ijk[:, 2] > 0, -1, 0))


@pytest.fixture(scope="module")
def user(pipeline):
    if not CHROMIUM:
        pytest.skip("needs Chromium on the PATH")
    editor = Editor(pipeline)
    editor.upload("ball.ply", BALL.export(file_type="ply"))
    with visiting(editor, 700, 1100) as user:
        yield user


def test_a_cleared_triangle_limit_no_longer_applies(user, tmp_path):
    user.type("Triangles", "50")
    assert len(io.read(user.download(tmp_path)).faces) <= 50
    user.type("Triangles", "")
    assert len(io.read(user.download(tmp_path)).faces) == len(BALL.faces)


def test_a_rejected_upload_is_not_reported_as_successful(user):
    user.tab.add_style_tag(content=".mantine-Notifications-root { display: block !important }")
    user.tab.locator("input[type=file]").set_input_files({"name": "a.ply", "mimeType": "", "buffer": b"no"})
    notification = user.tab.get_by_text("File uploaded successfully")
    notification.wait_for(state="attached")
    assert not notification.is_visible()
    expect(user.tab.get_by_text("a.ply: ")).to_be_visible()
    user.tab.add_style_tag(content=".mantine-Notifications-root { display: none !important }")


def test_the_box_corners_have_axis_labels(user):
    user.choose("Box")
    user.tab.get_by_text("In the box").wait_for()
    assert user.tab.get_by_text("From X, Y, Z").is_visible() and user.tab.get_by_text("To X, Y, Z").is_visible()
