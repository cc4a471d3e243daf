"""How well `objects` follows prompts in unseen wording: `python -m benchmarks.prompts MODEL ARTIST_MESHES`.

Each prompt has a word that no training caption has. Where that word is not the one that names the attribute, the
sentence is new but the attribute's word is not; the two groups are reported apart.
"""

import argparse
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks import shape_checks as checks
from benchmarks.measure import Table
from benchmarks.quality import chamfer, fields
from benchmarks.training_mixture import (
    PROCEDURAL_CATEGORIES,
    RECIPE_DIRECTORY,
    list_artist_meshes,
    sample_reference_meshes,
)
from voxcube import Pipeline, io
from voxcube.data.sources import find_sources
from voxcube.geometry.surface import extract_mesh
from voxcube.geometry.voxels import Voxels

Check = Callable[[Voxels], bool]
REFERENCE_COUNT = 40  # of each procedural category


def make_color_check(name: str) -> Check:
    return lambda voxels: checks.get_main_color(voxels) == name


# For each check: a prompt in which the attribute's own word is unseen, and one in which the sentence around it is.
ATTRIBUTE_PROMPTS: dict[str, list[tuple[Check, str, str]]] = {
    "color": [
        (make_color_check("red"), "a ruby sofa", "a sofa covered entirely in red velvet"),
        (make_color_check("blue"), "a sapphire armchair", "an armchair finished in a vivid blue"),
        (make_color_check("green"), "a jade cabinet", "a cabinet lacquered green"),
        (make_color_check("yellow"), "a canary car", "a car sprayed yellow"),
        (make_color_check("white"), "an alabaster bench", "a bench coated in white enamel"),
        (make_color_check("black"), "an onyx table", "a table stained black"),
    ],
    "proportion": [
        (checks.is_tall, "a soaring cupboard", "a cupboard that is remarkably tall"),
        (checks.is_low, "a stubby sprawling cabinet", "a cabinet that is unusually low and wide"),
    ],
    "top": [
        (checks.has_round_top, "a table with a discoid top", "a table whose top is perfectly round"),
        (checks.has_rectangular_top, "a table with a quadrilateral top", "a table whose top is strictly rectangular"),
    ],
    "armrests": [
        (checks.has_armrests, "a chair with forearm pads", "a chair equipped with armrests"),
        (checks.has_no_armrests, "a chair devoid of armrests", "a chair with absolutely no armrests"),
    ],
    "car": [
        (checks.has_cargo_bed, "a rancher's hauler with an uncovered tray", "a rugged pickup for hauling"),
        (checks.is_sedan, "a notchback", "a businessman's sedan"),
    ],
}
CATEGORY_PROMPTS = {
    "aircraft": ("a turboprop", "a seaplane"),
    "bed": ("a daybed for slumber",),
    "boat": ("a catamaran", "a kayak"),
    "building": ("a bungalow", "a condominium", "a citadel", "a mansion"),
    "cabinet": ("an armoire", "a credenza"),
    "chair": ("a throne", "a recliner", "a barstool"),
    "lamp": ("a luminaire",),
    "plant": ("a geranium",),
    "road": ("a freeway", "a boulevard"),
    "sofa": ("a banquette",),
    "table": ("a banquet tabletop", "a drafting workstation"),
    "tree": ("a towering redwood", "a hornbeam", "an ancient cedar"),
    "vehicle": ("a limousine", "a roadster", "a jalopy"),
}


def read_training_words(artist_directory: Path) -> set[str]:
    """Return a superset of the captions' words: all those of the recipe's source, and of the artist captions."""
    texts = [path.read_text("utf-8") for pattern in ("*.py", "*.toml") for path in RECIPE_DIRECTORY.rglob(pattern)]
    texts += [text for source in find_sources([artist_directory]) for text in (source.caption, *source.paraphrases)]
    return set(re.findall(r"[a-z]+", " ".join(texts).lower()))


class PromptBenchmark:
    def __init__(self, pipeline: Pipeline, artist_directory: Path, count: int) -> None:
        self.pipeline, self.artist_directory, self.count = pipeline, artist_directory, count
        self.training_words = read_training_words(artist_directory)

    def generate_voxels(self, prompt: str, has_color: bool = False) -> Iterator[Voxels]:
        assert set(re.findall(r"[a-z]+", prompt)) - self.training_words, f"captions use every word of {prompt!r}"
        seed = zlib.crc32(prompt.encode())
        shapes = self.pipeline.stream(prompt, count=self.count, seed=seed, resolution=128, colour=has_color)
        return (shape.levels[-1] for shape in shapes)

    def report_attributes(self) -> None:
        table, scores = Table("Attribute", "Unseen word", "Passed", "Unseen sentence", "Passed"), []
        for attribute, cases in ATTRIBUTE_PROMPTS.items():
            for check, *prompts in cases:
                samples = [self.generate_voxels(prompt, attribute == "color") for prompt in prompts]
                scores.append([np.mean(list(map(check, group))) for group in samples])
                table.add([attribute, prompts[0], f"{scores[-1][0]:.0%}", prompts[1], f"{scores[-1][1]:.0%}"])
        word_score, sentence_score = np.mean(scores, 0)
        print(
            f"Attributes: {np.mean(scores):.1%}; unseen words {word_score:.1%}, unseen sentences {sentence_score:.1%}"
        )

    def report_categories(self) -> None:
        """A sample's category is that of the nearest training shape, artist-made or procedural, at 32³."""
        rng, artist_paths = np.random.default_rng(0), list_artist_meshes(self.artist_directory, "train")
        references = [(name, io.read_mesh(path)) for name, paths in artist_paths.items() for path in paths]
        for name in PROCEDURAL_CATEGORIES:
            references += [(name, mesh) for mesh in sample_reference_meshes(name, REFERENCE_COUNT, [], rng)]
        labels, reference_fields = np.array([name for name, _ in references]), fields(mesh for _, mesh in references)
        table, scores = Table("Prompt", "Nearest categories"), []
        for category, prompts in CATEGORY_PROMPTS.items():
            for prompt in prompts:
                distances = chamfer(fields(map(extract_mesh, self.generate_voxels(prompt))), reference_fields)
                predicted = labels[distances.argmin(1)]
                scores.append((predicted == category).mean())
                table.add([prompt, " ".join(predicted)])
        print(f"Categories: {np.mean(scores):.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.prompts", description=__doc__)
    parser.add_argument("model")
    parser.add_argument("artist_meshes", type=Path)
    parser.add_argument("-n", type=int, default=4, help="samples of each prompt")
    options = parser.parse_args()
    benchmark = PromptBenchmark(Pipeline.from_pretrained(options.model), options.artist_meshes, options.n)
    benchmark.report_attributes()
    benchmark.report_categories()


if __name__ == "__main__":
    main()
