"""Makes docs/viewer.png. It needs the extra `test`, and Chromium."""

import sys
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from voxcube import Pipeline
from voxcube.viewer.editor import Editor

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))


def main() -> None:
    from browsing import visiting

    editor = Editor(Pipeline.from_pretrained())
    with visiting(editor, 1280, 760) as user:
        user.select("Category", "table")
        user.type("Seed", "0")
        user.press("Generate")
        user.sees("seed 0")
        # A shelf on two posts, along the back of the table.
        ijk = editor.draft.levels[0].ijk
        top = ijk[ijk[:, 2] == ijk[:, 2].max()]
        (left, _, height), (right, back, _) = top.min(0) + 1, top.max(0) - 1
        for post in (left, right):
            editor.fill(np.array([[post, back - 4, height], [post, back, height + 5]]))
        editor.fill(np.array([[left, back - 4, height + 6], [right, back, height + 6]]))
        user.choose("Add")
        user.sees("added")
        picture = Image.open(BytesIO(user.tab.screenshot()))
    picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=3).save(
        ROOT / "docs" / "viewer.png", optimize=True
    )


if __name__ == "__main__":
    main()
