"""Writes labelled towns, 128 m a side, in metres with Z up. Each depends on its number and the kit alone."""

import argparse
import functools
import os
from pathlib import Path

import kit
import numpy as np
from joblib import Parallel, delayed
from layout import Town

from voxcube import io
from voxcube.geometry.mesh import Mesh

BATCH = 16  # towns that share one reading of the kit
FIRST_TRAINING_TOWN = 10_000  # towns with lower numbers are held out
load_kit = functools.cache(kit.load)


def generate_town(rng: np.random.Generator) -> Mesh:
    """A source for `voxcube train`. The environment variable KIT_FILE names the file that kit.py wrote."""
    parts = load_kit(Path(os.environ.get("KIT_FILE", "runs/kit.npz")))
    return Town(parts, int(rng.integers(FIRST_TRAINING_TOWN, 2**40))).mesh()


def write(kit_file: Path, numbers: range, output: Path) -> None:
    parts = kit.load(kit_file)
    for number in numbers:
        io.write(Town(parts, number).mesh(), output / f"{number:05d}.ply")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kit", type=Path, help="the file that kit.py wrote")
    parser.add_argument("output", type=Path)
    parser.add_argument("--count", type=int, required=True)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()
    numbers = range(options.first, options.first + options.count)
    write(options.kit, numbers[:1], options.output)  # so that the workers find the kernels compiled
    batches = (numbers[start : start + BATCH] for start in range(1, len(numbers), BATCH))
    Parallel(options.workers)(delayed(write)(options.kit, batch, options.output) for batch in batches)


if __name__ == "__main__":
    main()
