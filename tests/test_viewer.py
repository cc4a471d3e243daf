"""The editor behind the viewer's page, and its server, without a browser."""

import http.client
import io as streams
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import trimesh
import viser
from browsing import served
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from voxcube import InputError, Pipeline, io
from voxcube.geometry.points import Points
from voxcube.geometry.voxels import Voxels
from voxcube.viewer import drawing
from voxcube.viewer.colouring import colourings, colours
from voxcube.viewer.editor import FILE, MOST_SHAPES, Editor
from voxcube.viewer.page import Page
from voxcube.viewer.picking import Ray, Window

SURVEY = np.array([512_345.678, 5_412_345.678, 301.0])
QUICK = {"seed": 0, "steps": 1}


@pytest.fixture(scope="module")
def pipeline(barely_trained):
    return Pipeline.from_pretrained(barely_trained, device="cpu")


@pytest.fixture
def editor(pipeline):
    return Editor(pipeline)


@pytest.fixture
def ball(editor, as_mesh):
    """An editor with a ball of radius 1, at 16³ and 32³."""
    editor.open(as_mesh(trimesh.creation.icosphere(2)), "ball")
    return editor


def cells(voxels):
    return set(map(tuple, voxels.ijk.tolist()))


def down(x, y):
    return Ray(np.array([x, y, 9.0]), np.array([0.0, 0, -1]))


def plate(side=4, **attributes):
    return Voxels(np.argwhere(np.ones((side, side, 1))).astype(np.int32), 0.5, SURVEY, attributes).sorted()


def test_a_click_removes_the_voxel_whose_cube_a_ray_meets_first(editor):
    random = np.random.default_rng(0)
    voxels = Voxels(random.integers(-6, 6, (150, 3), np.int32), 0.25, SURVEY).sorted()
    editor.open(voxels, "dust")
    hits = 0
    for start, direction in zip(random.normal(size=(60, 3)), random.normal(size=(60, 3)), strict=True):
        planes = (np.stack([voxels.ijk, voxels.ijk + 1]) * 0.25 - start) / direction
        enters, leaves = planes.min(0).max(1).clip(0), planes.max(0).min(1)
        met = sorted((t, tuple(ijk)) for t, out, ijk in zip(enters, leaves, voxels.ijk, strict=True) if t < out)
        editor.remove(Ray(SURVEY + start, direction))
        assert cells(voxels) - cells(editor.draft.edited(0)) == {ijk for _, ijk in met[:1]}
        if met:
            hits += 1
            editor.undo()
    assert 10 < hits < 50


def test_voxels_are_stacked_in_their_neighbours_colour_and_undone(editor):
    editor.open(base := plate(colour=np.linspace(0, 1, 48, dtype=np.float32).reshape(16, 3)), "plate")
    ray = Ray(SURVEY + np.array([0.75, 1.25, 9]), np.array([0.0, 0, -1]))
    editor.add(ray)
    editor.add(ray)
    edited = editor.draft.edited(0)
    assert cells(edited) - cells(base) == {(1, 2, 1), (1, 2, 2)}
    assert not np.ptp(edited.attributes["colour"][(edited.ijk[:, :2] == [1, 2]).all(1)], axis=0).any()
    editor.remove(ray)
    assert cells(editor.draft.edited(0)) - cells(base) == {(1, 2, 1)}
    for _ in range(5):
        editor.undo()
    assert cells(editor.draft.edited(0)) == cells(base)
    editor.redo()
    assert cells(editor.draft.edited(0)) - cells(base) == {(1, 2, 1)}


def test_a_box_fills_its_walls_and_erases_and_a_window_cuts(editor):
    editor.open(base := plate(), "plate")
    editor.fill(np.array([[0, 0, 5], [3, 3, 8]]))
    assert len(editor.draft.edited(0)) == 16 + 4**3 - 2**3
    editor.erase(np.array([[-9, -9, 1], [9, 9, 9]]))
    assert not editor.draft.changed
    editor.cut(Window(SURVEY - [0, 0, 9.75], np.eye(3), np.array([[0, 0], [0.1, 0.05]])))
    assert cells(base) - cells(editor.draft.edited(0)) == {(0, 0, 0), (1, 0, 0)}
    with pytest.raises(InputError, match="at most"):
        editor.fill(np.array([[0, 0, 0], [2**30] * 3]))
    editor.erase(np.array([[-9] * 3, [9] * 3]))
    with pytest.raises(InputError, match="no voxels are left"):
        editor.regenerate()


def test_a_click_on_the_detail_removes_a_coarse_voxel_with_all_in_it(ball):
    assert ball.level == FILE and not ball.draft.levels
    ball.remove(down(0.06, 0.06))
    coarse, fine = ball.draft.levels
    assert ball.level == 1 and cells(coarse) - cells(ball.draft.edited(0)) == {(8, 8, 15)}
    assert cells(ball.draft.edited(1)) == {ijk for ijk in cells(fine) if tuple(np.array(ijk) // 2) != (8, 8, 15)}


@pytest.mark.parametrize("only_changes", [False, True])
def test_regenerating_follows_edits_even_outside_the_models_box(ball, only_changes):
    ball.erase(np.array([[0, 0, 14], [15, 15, 15]]))
    ball.fill(np.array([[-2, 7, 7], [0, 8, 8]]))
    wanted, before = ball.draft.edited(0), ball.draft.levels[1]
    ball.regenerate(only_changes, **QUICK)
    after = ball.shown
    assert set(map(tuple, np.floor((after.centres + 1) * 8).astype(int).tolist())) == cells(wanted)
    low = [each.centres[each.centres[:, 2] < -0.7] for each in (before, after)]
    assert np.array_equal(*low) == only_changes
    ball.undo()
    assert cells(ball.draft.edited(0)) == cells(wanted)


@pytest.mark.parametrize("only_changes", [False, True])
def test_voxels_far_outside_are_not_lost(ball, only_changes):
    ball.fill(np.array([[15, 7, 7], [30, 8, 8]]))
    ball.regenerate(only_changes, **QUICK)
    assert [level.ijk[:, 0].max() // factor for level, factor in zip(ball.draft.levels, (1, 2), strict=True)] == [
        30,
        30,
    ]


def test_a_reinvented_box_leaves_the_rest_and_its_colours(ball):
    ball.open(replace(ball.shown, attributes={"colour": np.float32(ball.shown.vertices / 2 + 0.5)}), "coloured")
    levels = ball.editable().levels
    assert np.allclose(levels[1].attributes["colour"], levels[1].centres / 2 + 0.5, atol=0.05)
    ball.reinvent(np.array([[0, 0, 13], [15, 15, 15]]), **QUICK)
    before, after = (each.take(each.centres[:, 2] < 0.3) for each in (levels[1], ball.shown))
    assert cells(ball.shown) != cells(levels[1]) and cells(before) == cells(after)
    assert np.array_equal(before.attributes["colour"], after.attributes["colour"])
    assert ball.shown.attributes["colour"][ball.shown.centres[:, 2] > 0.7, 2].mean() > 0.7


@pytest.mark.parametrize("suffix", io.OUTPUTS)
def test_a_download_is_the_shape_in_its_place(ball, suffix, tmp_path):
    name, content = ball.export(suffix)
    assert name == f"ball{suffix}"
    (tmp_path / name).write_bytes(content)
    if suffix != ".png":
        assert np.allclose(io.as_mesh(io.read(tmp_path / name)).bounds, [[-1] * 3, [1] * 3], atol=0.1)


def test_a_format_of_several_files_comes_as_a_zip(editor, tmp_path):
    from PIL import Image

    box = trimesh.creation.box()
    box.visual = trimesh.visual.TextureVisuals(box.vertices[:, :2] + 0.5, image=Image.new("RGB", (2, 2), "red"))
    editor.upload("../a <b>.glb", box.export(file_type="glb"))
    name, content = editor.export(".obj")
    assert name == "a-b.zip" and {"a-b.obj", "a-b.mtl"} < set(zipfile.ZipFile(streams.BytesIO(content)).namelist())
    with pytest.raises(InputError, match=r"^bad\.ply: "):
        editor.upload("bad.ply", b"no")


def test_a_download_can_be_simplified_and_textured(ball):
    with pytest.raises(InputError, match="no colours"):
        ball.export(".glb", texture=True)
    ball.open(replace(ball.shown, attributes={"colour": np.tile([1.0, 0, 0], (len(ball.shown.vertices), 1))}), "red")
    mesh = trimesh.load_mesh(streams.BytesIO(ball.export(".glb", 100, texture=True)[1]), file_type="glb")
    assert len(mesh.faces) <= 100 and (mesh.visual.to_color().vertex_colors[:, :3] >> 4 == [15, 0, 0]).all()


def test_undo_holds_only_a_few_whole_shapes(editor):
    for index in range(MOST_SHAPES + 3):
        editor.open(plate(), str(index))
    assert [draft.name for draft in editor.past] == [str(3 + index) for index in range(MOST_SHAPES)]


def test_colourings_are_those_that_a_shape_allows(as_mesh):
    road = replace(plate(semantic=np.zeros(16, np.int32)), classes=("road",))
    assert colourings(road) == ["Class", "Clay", "Height"]
    assert np.allclose(colours(road, "Class") * 255, [96, 98, 112])
    ball = as_mesh(trimesh.creation.icosphere(2))
    assert np.allclose(colours(ball, "Normal"), ball.vertices / 2 + 0.5, atol=0.03)
    assert colourings(Points(ball.vertices)) == ["Height"]


def test_a_survey_keeps_its_detail_and_a_click_sends_one_chunk(editor, monkeypatch):
    monkeypatch.setattr(drawing, "MOST_CUBES", 10)
    monkeypatch.setattr(drawing, "CHUNK", 16)
    editor.open(replace(plate(8), voxel_size=0.01), "survey")
    with served(editor) as page:
        before = dict(page.stage.drawing.chunks)
        points = np.concatenate([chunk.points for chunk in before.values()])
        assert np.allclose(np.unique(points[:, 1]), (np.arange(8) - 3.5) / 8, atol=1e-5)
        editor.remove(Ray(SURVEY + np.array([0.005, 0.005, 1]), np.array([0.0, 0, -1])))
        page.refresh()
        assert [len(new.points) for at, new in page.stage.drawing.chunks.items() if new is not before[at]] == [15]


def test_only_the_viewers_own_page_is_answered(editor):
    with served(editor) as page:
        port = page.server.get_port()

        def get(path, **headers):
            connection = http.client.HTTPConnection("127.0.0.1", port)
            connection.request("GET", path, headers=headers)
            with connection.getresponse() as response:
                response.read()
                return response.status, response.getheader("Content-Security-Policy")

        def socket_from(origin):
            protocols = [f"viser-v{viser.__version__}"]
            return connect(f"ws://127.0.0.1:{port}", origin=origin, subprotocols=protocols, proxy=None, max_size=None)

        assert get("/") == get("/", Host="localhost:9000") == (200, "frame-ancestors 'none'")
        assert get("/", Host=f"site.invalid:{port}")[0] == get("/?websocket=ws://site.invalid")[0] == 403
        with socket_from(f"http://127.0.0.1:{port}") as own:
            assert own.recv()
        for origin in ("http://site.invalid", f"http://127.0.0.1:{port + 1}", "null"):
            with pytest.raises(InvalidStatus, match="403"):
                socket_from(origin)


def test_the_command_opens_a_file_on_loopback(run, refused, barely_trained, mesh_folder, monkeypatch):
    seen = []

    def interrupted(page):
        seen.extend([page.server.get_host(), page.server.get_port(), len(page.editor.shown.faces)])
        page.server.stop()
        raise KeyboardInterrupt

    monkeypatch.setattr(Page, "run", interrupted)
    status, out, _ = run("view", mesh_folder / "slab" / "0.glb", "--model", barely_trained, "--port", 0)
    assert (status, seen[0], seen[2]) == (0, "127.0.0.1", 12) and f"http://127.0.0.1:{seen[1]} " in out
    assert "no such file" in refused("view", "absent.glb")
    assert "cannot listen" in refused("view", "--model", barely_trained, "--host", "a" * 70)
