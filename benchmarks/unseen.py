"""Makes a folder of kinds that `objects` has never met: `python -m benchmarks.unseen FOLDER`.

They come from Debian's `sweethome3d-furniture`, and are sorted by their names. Every third is a test shape.
"""

import argparse
import re
from pathlib import Path

from recipes.objects.colours import catalogue
from voxcube import io

KINDS = {
    "appliance": r"fridge|refrigerator|freezer|oven|stove$|^cooker|(washing|dryer) machine|microwave|boiler|heater",
    "door": r"\bdoor\b(?! cabinet)",
    "person": r"\b(male|female|boy|girl)$",
    "sanitary": r"basin|^bath$|bathtub|island bath|bidet|toilets|urinal|lavatory|potty|^sink$",
    "vessel": r"\b(bottle|vase|cup|mug|jar|flacon|glass|bowl|teapot|pottery)$",
    "window": r"window\b(?! (blind|shutter))",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.unseen", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--libraries", type=Path, default=Path("/usr/share/sweethome3d/furniture"))
    options = parser.parse_args()
    models = sorted(item for library in options.libraries.glob("*.sh3f") for item in catalogue(library).items())
    for kind, pattern in KINDS.items():
        paths = [path for name, own in models if re.search(pattern, name.lower()) for path in own]
        for number, path in enumerate(paths):
            split = "test" if number % 3 == 1 else "train"
            io.write(io.read_mesh(path).keeping(set()), options.folder / kind / split / f"{number:02}.glb")
        print(f"{kind}: {len(paths)}")


if __name__ == "__main__":
    main()
