"""Prompts."""

import shutil

import numpy as np
import pytest
import torch
import transformers
from encoders import LAYERS, saved_encoder

from voxcube.models.config import TextConfig
from voxcube.models.text import TextEncoder
from voxcube.training import train


@pytest.mark.parametrize("route", ["text", "sentence"])
def test_a_prompt_steers_a_model(route, mesh_folder, tiny_clip, tmp_path, run):
    folder = shutil.copytree(mesh_folder, tmp_path / "meshes")
    captions = {"ball": "a round ball", "slab": "a flat slab"}
    rows = [f"{name}/{index}.glb,{caption}" for name, caption in captions.items() for index in range(4)]
    (folder / "metadata.csv").write_text("\n".join(["file_name,caption", *rows]))
    first = [f"denoiser.{route}=true", "denoiser.training.batch_size=16", "denoiser.sampling.guidance=2"]
    first += [f"{network}.training.steps=150" for network in ("vae", "denoiser")]
    settings = [f"text.encoder={tiny_clip}", "text.familiar=0.999", *(f"levels.0.{setting}" for setting in first)]
    train(folder, tmp_path / "model", preset="tiny", settings=settings)
    for prompt, height in (("a round ball", 0.9), ("a flat slab", 0.25)):
        assert (
            run("generate", prompt, "--model", tmp_path / "model", "-n", 5, "--seed", 0, "-o", tmp_path / "a.npz")[0]
            == 0
        )
        heights = [np.ptp(np.load(path)["ijk"][:, 2]) / 32 for path in tmp_path.glob("a-*.npz")]
        assert np.median(heights) == pytest.approx(height, abs=0.15)
    for prompt, warned in (("a flat slab", False), ("sphinx", True)):
        status, _, error = run("generate", prompt, "--model", tmp_path / "model", "-o", tmp_path / "b.npz")
        assert (status, "trained on: ball, slab" in error) == (0, warned)


@pytest.mark.parametrize("kind", ["clip", "bert", "t5"])
def test_an_encoder_gives_its_own_networks_tokens_whatever_else_is_in_the_batch(kind, tiny_clip, tmp_path):
    if kind == "clip":
        folder, network = tiny_clip, transformers.CLIPModel.from_pretrained(tiny_clip).text_model
    elif kind == "bert":
        network = transformers.BertModel(transformers.BertConfig(vocab_size=8, **LAYERS))
        folder = saved_encoder(network, tmp_path)
    else:
        whole = transformers.T5Model(transformers.T5Config(vocab_size=8, d_model=16, d_ff=16, num_layers=1, d_kv=4))
        folder, network = saved_encoder(whole, tmp_path), whole.encoder
    values, present = TextEncoder(TextConfig(str(folder), 16), torch.device("cpu"))(["a ball", "a round flat ball", ""])
    assert present.sum(1).tolist() == [3, 5, 1] and not values[2].any()
    torch.testing.assert_close(values[0, :3], network.eval()(torch.tensor([[2, 4, 7]])).last_hidden_state[0])


def test_a_missing_encoder_is_named(mesh_folder, tmp_path, refused):
    settings = "--set", "levels.0.denoiser.text=true", "--set", f"text.encoder={tmp_path}"
    assert "cannot be loaded" in refused("train", mesh_folder, "-o", tmp_path / "model", "--preset", "tiny", *settings)
