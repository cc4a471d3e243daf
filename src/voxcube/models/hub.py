"""Models and frozen encoders from the Hugging Face Hub. An encoder may also be a folder laid out as it is there."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from voxcube.errors import InputError
from voxcube.extras import require

SAFELY = {"use_safetensors": True, "trust_remote_code": False, "dtype": torch.float32}


def is_on_hub(name: str | Path) -> bool:
    """`owner/name` or `owner/name@revision`. Where `owner` is a folder here, it is a path, and is sent nowhere."""
    found = isinstance(name, str) and re.fullmatch(r"(\w[\w.-]*)/[\w.-]+(@.+)?", name, re.ASCII)
    return bool(found and not Path(found[1]).exists())


def get_download_errors() -> tuple[type[Exception], ...]:
    """The exception types of a failed download. Xet transfers raise RuntimeError."""
    from huggingface_hub.errors import HfHubHTTPError

    # The HTTP library differs between huggingface_hub releases, and HfHubHTTPError derives from its base exception.
    return (OSError, ValueError, RuntimeError, *HfHubHTTPError.__bases__)


def summarize_error(error: Exception) -> str:
    """The first line of the message, or the type of an exception without one."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


def downloaded(name: str, patterns: Sequence[str]) -> Path:
    """The folder, in the Hub's cache, of the files that match."""
    import huggingface_hub

    repository, _, revision = name.partition("@")
    try:
        return Path(
            huggingface_hub.snapshot_download(repository, revision=revision or None, allow_patterns=[*patterns])
        )
    except get_download_errors() as error:
        cause = summarize_error(error)
        raise InputError(f"{name}: no such folder, and the Hugging Face Hub does not give it ({cause})") from None


@contextmanager
def loading(kind: str, name: str) -> Iterator[Any]:
    """Gives `transformers`, quietened, and turns its failures into one line."""
    transformers = require("transformers", "text")
    verbosity, bars = transformers.logging.get_verbosity(), transformers.logging.is_progress_bar_enabled()
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()  # it lists each weight of an image tower that goes unused
    try:
        with torch.random.fork_rng(devices=[]):
            yield transformers
    except get_download_errors() as error:
        cause = summarize_error(error)
        raise InputError(
            f"{kind} encoder {name!r}: cannot be loaded; it is downloaded on first use ({cause})"
        ) from None
    finally:
        transformers.logging.set_verbosity(verbosity)
        if bars:
            transformers.logging.enable_progress_bar()


def encoder_width(kind: str, name: str) -> int:
    with loading(kind, name) as transformers:
        return transformers.AutoConfig.from_pretrained(name, trust_remote_code=False).get_text_config().hidden_size
