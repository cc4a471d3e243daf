"""Models to and from the Hugging Face Hub, here its cache alone; and what a shell needs of an installed package."""

import json
import socket

import pytest
import torch
from huggingface_hub import ModelCard, constants

from voxcube.models.folder import load_model

COMMIT = "5" * 40


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """The folder of ada/boxes in a cache that is all there is of the Hub."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("it used the network"))
    (home := tmp_path / "cache" / "models--ada--boxes" / "refs").mkdir(parents=True)
    (home / "main").write_text(COMMIT)
    return home.parent / "snapshots" / COMMIT


def test_an_exported_model_loads_by_its_name_on_the_hub(barely_trained, repository, run, refused):
    assert run("export", barely_trained, "-o", repository)[0] == 0
    assert {path.suffix for path in repository.iterdir()} == {".json", ".md", ".safetensors"}
    card = ModelCard.load(repository / "README.md")
    assert card.data.library_name == "voxcube" and "ball, slab" in card.text
    weights = (load_model(name).state_dict() for name in (f"ada/boxes@{COMMIT}", barely_trained))
    torch.testing.assert_close(*weights, rtol=1e-3, atol=1e-6)
    assert json.loads(run("info", "ada/boxes", "--json")[1])["categories"] == ["ball", "slab"]
    assert run("generate", "--model", "ada/boxes", "-o", "shape.glb")[0] == 0
    assert "holds a model already" in refused("export", "ada/boxes", "-o", barely_trained)


def test_a_name_that_is_nowhere_gets_one_line(repository, refused):
    assert "ada/balls: no such folder, and the Hugging Face Hub" in refused(
        "generate", "--model", "ada/balls", "-o", "a.glb"
    )
    assert "cache/mine: not a model" in refused("generate", "--model", "cache/mine", "-o", "a.glb")
    assert "ada/chair.glb: no such file" in refused("info", "ada/chair.glb")


def test_a_shell_completes_commands_and_options(run, monkeypatch, capsys):
    monkeypatch.setenv("_VOXCUBE_COMPLETE", "complete_bash")
    for words, completion in (("voxcube gen", "generate"), ("voxcube train --min", "--minutes")):
        monkeypatch.setenv("COMP_WORDS", words)
        monkeypatch.setenv("COMP_CWORD", str(words.count(" ")))
        with pytest.raises(SystemExit, match="0"):
            run()
        assert capsys.readouterr().out.split() == [completion]
