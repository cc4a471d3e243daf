"""The viewer in headless Chromium."""

import shutil

import numpy as np
import pytest
from browsing import CHROMIUM, expect, visiting

from voxcube import Pipeline
from voxcube.training import train
from voxcube.viewer.editor import Editor

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")
PROMPT = '<img id=planted src=x onerror="window.planted=1"> **a** {1+1} ball'


@pytest.fixture
def pipeline(mesh_folder, tiny_clip, tmp_path):
    folder = shutil.copytree(mesh_folder, tmp_path / "meshes")
    rows = [f"{name}/{index}.glb,a {name}" for name in ("ball", "slab") for index in range(4)]
    (folder / "metadata.csv").write_text("\n".join(["file_name,caption", *rows]))
    settings = [f"text.encoder={tiny_clip}", "text.familiar=0.999", "levels.0.denoiser.text=true"]
    train(folder, tmp_path / "model", preset="tiny", settings=settings, steps=2)
    return Pipeline.from_pretrained(tmp_path / "model", device="cpu")


def coarse_cells(path):
    with np.load(path) as file:
        centres = file["origin"] + (file["ijk"] + 0.5) * file["voxel_size"]
    return set(map(tuple, np.floor((centres + 0.5) * 16).astype(int).tolist()))


def test_generate_remove_undo_regenerate_and_download(pipeline, tmp_path):
    first = pipeline(PROMPT, seed=7)[0].levels[0]
    with visiting(Editor(pipeline), 700, 860) as user:
        user.type("Or a prompt", PROMPT)
        user.type("Seed", "7")
        user.press("Generate")
        user.sees("seed 7")
        expect(user.status).to_contain_text(PROMPT)
        expect(user.alert).to_contain_text(f"{PROMPT!r} is far from")
        assert user.tab.evaluate("!window.planted && !document.querySelector('.tabler-icon-share')")

        user.choose("16³")
        user.choose("Remove")
        user.sees(f"{len(first):,} voxels")
        nearest = np.linalg.norm(user.page.stage.placed(first.centres) - user.camera.position, axis=1).argmin()
        user.click(first.centres[nearest])
        user.sees("0 added and 1 removed")
        user.press("Undo")
        expect(user.status).not_to_contain_text("removed")
        user.tab.keyboard.press("Control+Shift+Z")
        user.sees("1 removed")
        user.press("Regenerate the changes")
        expect(user.tab.get_by_role("button", name="● 32³")).to_be_visible()
        user.select("Format", ".npz")
        path = user.download(tmp_path)
        assert path.name.startswith("img-id-planted") and np.load(path)["voxel_size"] == 1 / 32
        assert coarse_cells(path) == set(map(tuple, np.delete(first.ijk, nearest, 0).tolist()))

        bad = {"name": "<b>{a}.ply", "mimeType": "text/plain", "buffer": b"no"}
        user.tab.locator("input[type=file]").set_input_files(bad)
        expect(user.alert).to_contain_text("<b>{a}.ply: ")
