"""The manual's examples run, on the bundled models cut to two levels and two steps, and with random encoders.

Those of attributes.md run in test_attributes.py, and those of cluster.md in test_ranks.py and test_preparing.py.
"""

import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import transformers
import trimesh
from encoders import WORDS, saved_encoder
from painters import saved_pipeline
from PIL import Image
from recordings import write_kitti

from voxcube import Pipeline, io
from voxcube.models import folder as model_folder
from voxcube.models.config import ImageConfig, TextConfig
from voxcube.texture.image_model import DEFAULT_IMAGE_MODEL
from voxcube.viewer.page import Page

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *(p for p in sorted(ROOT.glob("docs/*.md")) if p.stem not in ("attributes", "cluster"))]
CHEAPER = {
    r"--minutes \d+": "",
    r"-n \d+": "-n 2",
    r"--size 400": "--size 30",
    r"--resolution 512": "--resolution 64",
    r"--preset paper-objaverse": "--preset tiny --set levels.0.denoiser.sentence=true",
    r"--preset (paper-\w+|medium)": "--preset tiny",
    r"(dataset -o my-text-model)": r"\1 --preset tiny",
    r"^(train .*)": r"\1 --steps 1",
    r"^(evaluate .*)": r"\1 --points 32",
    r"^(view .*)": r"\1 --port 0",
    r"^(texture .*)": r"\1 --steps 2 --side 128",
    r"--open": "",
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def get_file_name(code):
    """A block that starts with a comment such as `# vases.py` is a file for the page's commands."""
    match = re.match(r"# (\w+\.py)\n", code)
    return match and match[1]


def commands(page):
    return [line for block in blocks(page, "sh") for line in re.findall(r"^ *voxcube (.*)", block, re.MULTILINE)]


def cut_down(name, folder):
    def quick(network):
        more = {"sampling": replace(network.sampling, steps=2, retries=0)} if hasattr(network, "sampling") else {}
        return network and replace(network, training=replace(network.training, batch_size=1, variants=1), **more)

    model = model_folder.load_model(name)
    levels = [replace(x, vae=quick(x.vae), denoiser=quick(x.denoiser)) for x in model.config.levels[:2]]
    model.config, model.networks = replace(model.config, levels=tuple(levels)), model.networks[:2]
    model_folder.save_model(model, folder / name)


@pytest.fixture(scope="module")
def desk(tmp_path_factory, barely_trained):
    """A folder with the files that the manual speaks of. A folder of an encoder's name stands in for its download."""
    folder = tmp_path_factory.mktemp("desk")
    for name in ("objects", "city"):
        cut_down(name, folder / "bundled")
    sizes = {"hidden_size": 384, "num_attention_heads": 2, "num_hidden_layers": 0}
    text = transformers.BertModel(transformers.BertConfig(vocab_size=len(WORDS), **sizes))
    saved_encoder(text, folder / TextConfig().encoder)
    transformers.Dinov2Model(transformers.Dinov2Config(**sizes)).save_pretrained(folder / ImageConfig().encoder)
    saved_pipeline(folder / DEFAULT_IMAGE_MODEL)
    names = ["chair.obj", "scan.ply", "chairs/a.glb", "tables/a.glb", "samples/a.glb", "samples/b.glb"]
    names += [f"meshes/chair/{split}/{name}.glb" for split in ("train", "test") for name in "ab"]
    names += [f"ShapeNetCore.v1/03001627/{name}/model.obj" for name in "abcdef"]
    names += [f".objaverse/hf-objaverse-v1/glbs/000-000/{'a' * 32}.glb"]
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        trimesh.creation.box([1, 0.1, 0.1 + number / 100]).export(folder / name)
    for name in "abcdef":
        (folder / "ShapeNetRendering" / "03001627" / name / "rendering").mkdir(parents=True)
    (folder / "Cap3D_automated_Objaverse_full.csv").write_text(f"{'a' * 32},a flat slab\n")
    Image.fromarray(np.random.default_rng(0).integers(255, size=(30, 40, 3), dtype=np.uint8)).save(folder / "photo.jpg")
    scan = min(write_kitti(folder / "semantickitti" / "sequences" / "00").glob("velodyne/*"))
    io.write(io.read(shutil.copy(scan, folder / "000052.bin")), folder / "scan.laz")
    io.write(Pipeline.from_pretrained()(category="table", seed=1, resolution=32)[0].levels[0], folder / "edited.vox")
    Pipeline.from_pretrained(folder / "bundled" / "city")(seed=0, size=40)[0].save(folder / "scene.npz")
    shutil.copy(folder / "scene.npz", folder / "street.npz")
    shutil.copytree(barely_trained, folder / "trained")
    return folder


@pytest.fixture
def at_desk(desk, tmp_path, monkeypatch):
    def interrupted(page):
        page.server.stop()
        raise KeyboardInterrupt

    monkeypatch.chdir(shutil.copytree(desk, tmp_path / "desk", ignore=shutil.ignore_patterns("bundled")))
    monkeypatch.setattr(model_folder, "BUNDLED", desk / "bundled")
    monkeypatch.setattr(Page, "run", interrupted)


@pytest.mark.parametrize("page", [*filter(commands, PAGES)], ids=lambda page: page.name)
def test_the_commands_of_a_page_write_what_they_name(page, at_desk, run):
    for code in filter(get_file_name, blocks(page, "python")):
        Path(get_file_name(code)).write_text(code)
    for line in commands(page):
        for costly, cheap in CHEAPER.items():
            line = re.sub(costly, cheap, line.partition("  #")[0])
        words = shlex.split(line.replace("~/", ""))
        output = Path(words[words.index("-o") + 1]) if "-o" in words else None
        if words[0] == "train":
            shutil.rmtree(output, ignore_errors=True)  # the examples of a page share names
        elif "my-model" in words and not Path("my-model").exists():
            Path("trained").rename("my-model")
            words = [{"128": "32"}.get(word, word) for word in words]
        status, _, error = run(*words)
        assert status == 0, (line, error)
        assert output is None or list(output.parent.glob(f"{output.stem}*{output.suffix}")), line


@pytest.mark.parametrize(
    "code", [pytest.param(c, id=page.name) for page in PAGES for c in blocks(page, "python") if not get_file_name(c)]
)
def test_a_python_example_gives_a_shape(code, at_desk):
    names = {}
    exec(code, names)
    assert len(names["y"].grid if "y" in names else names["shapes"][0].levels[-1].grid) > 1000
