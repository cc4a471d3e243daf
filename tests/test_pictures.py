"""A picture as a condition, and the painter."""

import sys

import numpy as np
import pytest
import torch
import transformers
import trimesh
from PIL import Image

from voxcube import InputError, Pipeline, io
from voxcube.geometry.views import SIDE, random_view
from voxcube.io.images import read_image, squared
from voxcube.training import train


def wedge():
    """[40, 120, 3] on white: a dark triangle, which shows any turn or flip."""
    y, x = np.mgrid[:40, :120]
    inside = (y > 5) & (y < 35) & (x > 10) & (x < 10 + 3 * (y - 5))
    return np.where(inside[..., None], 60, 255).astype(np.uint8).repeat(3, 2)


def test_every_way_to_save_a_picture_gives_the_same_square(tmp_path):
    plain, turned = Image.fromarray(wedge()), Image.Exif()
    turned[0x0112] = 6
    plain.rotate(90, expand=True).save(tmp_path / "turned.JPG", quality=100, exif=turned)
    plain.convert("L").save(tmp_path / "grey.png")
    plain.convert("P", palette=Image.Palette.ADAPTIVE).save(tmp_path / "palette.gif")
    Image.fromarray(wedge()[..., 0].astype(np.uint16) * 257).save(tmp_path / "deep.png")
    Image.fromarray(np.dstack([np.full_like(wedge(), 60), 255 * (wedge()[..., 0] < 99)]).astype("u1")).save(
        tmp_path / "a.png"
    )
    expected = squared(plain).astype(int)
    rows, columns = np.nonzero(expected[..., 0] < 150)
    assert expected.shape == (SIDE, SIDE, 3) and np.ptp(columns) / np.ptp(rows) == pytest.approx(3, 0.1)
    for path in tmp_path.iterdir():
        assert abs(squared(read_image(path)) - expected).mean() < 2, path.name
    (tmp_path / "cut.png").write_bytes((tmp_path / "a.png").read_bytes()[:60])
    with pytest.raises(InputError, match=r"cut\.png: not a readable picture"):
        read_image(tmp_path / "cut.png")


def test_training_views_vary_and_repeat(as_mesh):
    mesh = as_mesh(trimesh.creation.box([1, 0.3, 0.5]))
    views = [random_view(mesh, np.random.default_rng(seed)) for seed in (0, 1, 0)]
    assert np.array_equal(views[0], views[2]) and not np.array_equal(views[0], views[1])
    assert all(np.ptp(view) > 20 for view in views)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Balls are red, and slabs have no colour."""
    folder, sizes = tmp_path_factory.mktemp("pictured"), {"hidden_size": 16, "num_attention_heads": 2}
    torch.manual_seed(0)
    encoder = transformers.Dinov2Model(transformers.Dinov2Config(num_hidden_layers=1, patch_size=28, **sizes))
    encoder.save_pretrained(folder / "dino")
    ball = trimesh.creation.icosphere(2, vertex_colors=[230, 20, 20, 255])
    for name, mesh in {"ball/a": ball, "slab/a": trimesh.creation.box([1, 0.2, 1])}.items():
        (folder / "meshes" / name).parent.mkdir(parents=True)
        mesh.export(folder / "meshes" / f"{name}.ply")
    training = "{ learning_rate = 0.03, batch_size = 2, steps = 60, variants = 1 }"
    painter = f"{{ patch = 2, widths = [16], blocks = [0], training = {training} }}"
    settings = [f"image.encoder={folder / 'dino'}", "levels.0.denoiser.image=true", f"levels.0.painter={painter}"]
    train(folder / "meshes", folder / "model", preset="tiny", settings=settings)
    return folder / "model"


@pytest.fixture(scope="module")
def pipeline(model):
    return Pipeline.from_pretrained(model)


def test_a_picture_changes_the_shape_and_none_changes_nothing(pipeline):
    def normals(**wish):
        return pipeline(category="ball", seed=0, resolution=16, **wish)[0].levels[0].attributes["normal"]

    pictures = Image.fromarray(wedge()), Image.fromarray(wedge()[::-1].copy())
    results = [normals(), *(normals(image=picture) for picture in pictures)]
    assert len({each.tobytes() for each in results}) == 3


def test_the_painter_learns_from_coloured_shapes_alone_and_leaves_the_shape_as_it_is(pipeline, tmp_path):
    plain, painted = (pipeline(category="ball", seed=0, colour=colour)[0] for colour in (False, True))
    assert np.array_equal(plain.levels[-1].ijk, painted.levels[-1].ijk) and "colour" not in plain.levels[-1].attributes
    red, green, _ = painted.levels[-1].attributes["colour"].mean(0)
    assert red > 0.7 and green < 0.35
    painted.save(tmp_path / "a.glb", texture=True, faces=500)
    assert io.read(tmp_path / "a.glb").materials.textures


def test_generate_bakes_the_painters_colours_with_no_extras(model, run, tmp_path, monkeypatch):
    for name in ("transformers", "diffusers"):
        monkeypatch.setitem(sys.modules, name, None)
    assert (
        run("generate", "--model", model, "--category", "ball", "--seed", 0, "--texture", "-o", tmp_path / "a.glb")[0]
        == 0
    )
    red, green, _ = trimesh.load_mesh(tmp_path / "a.glb").visual.to_color().vertex_colors[:, :3].mean(0) / 255
    assert red > 0.7 and green < 0.35


def test_a_model_without_them_says_so(barely_trained, refused, tmp_path):
    Image.fromarray(wedge()).save(tmp_path / "a.png")
    command = "generate", "--model", barely_trained, "-o", tmp_path / "a.glb"
    assert "takes no image" in refused(*command, "--image", tmp_path / "a.png")
    assert "no colours" in refused(*command, "--texture")
