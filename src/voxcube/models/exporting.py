"""A model's folder as the Hugging Face Hub holds it: settings, weights and a card."""

import logging
import re
from pathlib import Path

import torch

from voxcube.errors import InputError
from voxcube.io.files import write_together
from voxcube.models.config import ModelConfig
from voxcube.models.folder import CREDITS, find_model, is_model_folder, load_model, save_model

log = logging.getLogger(__name__)
CARD = """---
library_name: voxcube
tags:
- 3d
- voxels
---

# A voxcube model

It generates {what} as sparse voxel hierarchies, at {resolutions}.

```sh
voxcube generate --model OWNER/NAME -o shape.glb
```

- Categories: {categories}
- Classes: {classes}
"""


def _card(config: ModelConfig) -> str:
    def listed(names: tuple[str, ...]) -> str:
        return re.sub(r"[!-+/:-@\[-`{-~]", r"\\\g<0>", " ".join(", ".join(names).split())) or "none"  # as plain text

    return CARD.format(
        what=f"scenes of {config.metres:g} m" if config.metres else "objects",
        resolutions=", ".join(f"{resolution}³" for resolution in config.resolutions),
        categories=listed(config.categories),
        classes=listed(config.classes),
    )


def export_model(name: str | Path, folder: Path, precision: str = "float16") -> None:
    """A card or credits that are in `folder` already stay as they are."""
    if is_model_folder(folder):
        raise InputError(f"{folder}: holds a model already; choose another folder")
    source = find_model(name)
    model = load_model(source)
    config = model.config
    for used, encoder in ((config.takes_text, config.text.encoder), (config.takes_images, config.image.encoder)):
        if used and Path(encoder).is_absolute():
            log.warning("The model needs the encoder in %s, which is not copied", encoder)
    pages = {"README.md": _card(config).encode(errors="replace")}
    pages |= {CREDITS: (source / CREDITS).read_bytes()} if (source / CREDITS).is_file() else {}
    write_together((folder / page, text) for page, text in pages.items() if not (folder / page).exists())
    save_model(model, folder, getattr(torch, precision))
