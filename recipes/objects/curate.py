"""Copies the meshes, facing -Y, colored and without hidden faces, and writes a metadata.csv with many captions."""

import argparse
import csv
import random
import re
import tomllib
from pathlib import Path

import numpy as np
from colours import coloured
from visibility import remove_hidden_faces

from voxcube import io

TURNS = {str(n): np.linalg.matrix_power([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]], n) for n in (1, 2, 3)}
TURNS["upright"] = np.array([[-1.0, 0, 0], [0, 0, -1], [0, -1, 0]])
CAPTIONS_A_MESH = 32
# Words that say nothing of a shape, so that the model learns to pass over them.
LOOKS = "red blue white black green brown wooden metal plastic old new modern vintage simple nice cute plain low-poly"
FRAMES = ("{bare}", "{a}", "{a}", "{a}", "a 3d model of {a}", "{a} for a game", "make me {a}", "{a}, realistic")


def table(name: str) -> dict:
    return tomllib.loads(Path(__file__).with_name(name).read_text("utf-8"))


def wordings(row: dict[str, str], rules: dict[str, str], proportion: str) -> list[str]:
    """The more particular phrases outnumber those that suit the whole category."""
    matching = (text for pattern, text in rules.items() if re.search(pattern, f"{row['caption']} {row['pack']}"))
    phrases = [row["caption"]] * 2 + [phrase for text in matching for phrase in text.split(", ")]
    chance, found = random.Random(row["file_name"]), []
    for phrase in chance.choices(phrases, k=CAPTIONS_A_MESH):
        look = chance.choice(["", "", proportion, chance.choice(LOOKS.split())])
        bare = phrase if phrase.startswith("something") else f"{look} {phrase}".strip()
        article = "" if bare.startswith("something") else "an " if bare[0] in "aeiou" else "a "
        found.append(chance.choice(FRAMES).format(bare=bare, a=article + bare))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("meshes", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument(
        "--libraries", type=Path, default=Path("/usr/share/sweethome3d/furniture"), help="of .sh3f files"
    )
    options = parser.parse_args()
    with (options.meshes / "metadata.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    forward, paraphrases, slenderness = table("forward.toml"), table("paraphrases.toml"), []
    for row in rows:
        mesh, number = io.read_mesh(options.meshes / row["file_name"]), int(Path(row["file_name"]).stem)
        if row["source"] == "sweethome3d":
            mesh = coloured(mesh, options.libraries / f"{row['pack']}.sh3f", row["title"])
        for turn, runs in forward.get(row["label"], {}).items():
            if any(first <= number <= last for first, last in runs):
                mesh = mesh.transformed(TURNS[turn])
        if row["split"] == "train":
            mesh = remove_hidden_faces(mesh)
        io.write(mesh, options.output / row["file_name"])
        slenderness.append(mesh.extents[2] / mesh.extents[:2].max())
    with (options.output / "metadata.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["file_name", "label", "split", "caption"])
        for row, own in zip(rows, slenderness, strict=True):
            kin = [
                s for r, s in zip(rows, slenderness, strict=True) if (r["label"], r["split"]) == (row["label"], "train")
            ]
            low, tall = np.quantile(kin, [0.25, 0.75])
            proportion = "tall" if own > tall else "low wide" if own < low else ""
            for caption in (row["caption"], *wordings(row, paraphrases[row["label"]], proportion)):
                writer.writerow([row["file_name"], row["label"], row["split"], caption])


if __name__ == "__main__":
    main()
