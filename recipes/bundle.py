"""Copies a trained model into the package in eight bits, with the credits of its training meshes."""

import argparse
import csv
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch

from voxcube.models.folder import BUNDLED, load_model, save_model

LICENCES = {
    "CC-BY-3.0": "https://creativecommons.org/licenses/by/3.0/",
    "CC-BY-3.0-US": "https://creativecommons.org/licenses/by/3.0/us/",
    "CC0-1.0": "https://creativecommons.org/publicdomain/zero/1.0/",
}


def credits_page(name: str, table: Path, kit: Path | None) -> str:
    with table.open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "train"]
    if kit:
        used = {source["file_name"] for source in json.loads(str(np.load(kit)["sources"]))}
        rows = [row for row in rows if row["file_name"] in used]
    if others := {row["licence"] for row in rows} - LICENCES.keys():
        raise SystemExit(f"{table}: bundled weights may not come from meshes under {', '.join(sorted(others))}")
    lines = ["# Credits", "", f"The meshes that `{name}` learned from. They were rescaled, mirrored and voxelized."]
    if kit:
        lines += [
            "Its networks started from those of `objects`, so [that model's credits](../objects/CREDITS.md) hold too."
        ]
    for licence, address in LICENCES.items():
        works = defaultdict(list)
        for row in rows:
            if row["licence"] == licence:
                works[row["author"], row["source"]].append(row)
        lines += ["", f"## [{licence}]({address})", ""] if works else []
        for (author, source), own in sorted(works.items()):
            # CC BY asks for each work's title; for the rest, the packs will do.
            names = sorted({row["pack" if licence.startswith("CC0") else "title"] for row in own})
            lines.append(f"- **{author}** ({source}, {len(own)}): {'; '.join(names)}")
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["objects", "city"])
    parser.add_argument("model", type=Path)
    parser.add_argument("metadata", type=Path, help="with the columns split, title, source, pack, author and licence")
    parser.add_argument("--kit", type=Path, help="of the towns; only its meshes are credited")
    options = parser.parse_args()
    page, folder = credits_page(options.name, options.metadata, options.kit), BUNDLED / options.name
    save_model(load_model(options.model), folder, torch.int8)
    (folder / "CREDITS.md").write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
