"""Varied wording for procedural shapes, so that the model follows prompts that no template produces."""

import re
import tomllib
from pathlib import Path

import numpy as np
from procedural.assembly import Assembly
from procedural.sampling import choose

SYNONYMS = tomllib.loads(Path(__file__).with_name("synonyms.toml").read_text("utf-8"))
PARAPHRASES = tomllib.loads(Path(__file__).with_name("paraphrases.toml").read_text("utf-8"))
REPLACEMENTS = SYNONYMS["colors"] | SYNONYMS["phrases"]
PHRASE_PATTERN = re.compile(rf"(?<![\w-])({'|'.join(sorted(REPLACEMENTS, key=len, reverse=True))})(?![\w-])")
SYNONYM_PROBABILITY = 0.3

# Adjectives that constrain nothing, so that the model learns to ignore such words.
NEUTRAL_ADJECTIVES = "simple nice cute plain low-poly stylized cartoon classic ordinary new old elegant sturdy basic"
COLOR_TEMPLATES = ("{noun} in {color}", "{noun} painted {color}", "{color}-colored {noun}", "{noun} that is {color}")
FEATURE_TEMPLATES = ("that has {}", "featuring {}", "which has {}", "having {}", "fitted with {}", "and it has {}")
ABSENCE_TEMPLATES = ("without {}", "without any {}", "lacking {}", "that has no {}", "that does not have {}")
TABLE_TOP_TEMPLATES = ("a {} top", "a {} tabletop", "a {} surface")
TABLE_TOP_SHAPES = ("round", "oval", "square", "rectangular", "hexagonal")
SENTENCE_TEMPLATES = ("a 3d model of {}", "{} for a game", "make me {}", "generate {}", "{}.", "I need {}", "{} asset")
ABSENCE_ADJECTIVES = {"no arms": "armless", "no armrests": "armless", "no back": "backless", "no backrest": "backless"}
# Features that prompts name more often than the generators list them.
PRIORITY_PATTERN = re.compile(r"\barm|cargo bed")


def replace_synonyms(text: str, rng: np.random.Generator) -> str:
    def replace_match(match: re.Match[str]) -> str:
        return choose(rng, REPLACEMENTS[match[0]].split(", ")) if rng.random() < SYNONYM_PROBABILITY else match[0]

    return PHRASE_PATTERN.sub(replace_match, text)


def sample_features(assembly: Assembly, rng: np.random.Generator) -> list[str]:
    features = [str(feature) for feature in rng.permutation(assembly.features)]
    if rng.random() < 0.5:
        features.sort(key=lambda feature: not PRIORITY_PATTERN.search(feature))
    return features[: choose(rng, (0, 1, 2, 3), (7, 7, 4, 2))]


def format_features(features: list[str], rng: np.random.Generator) -> str:
    if not features:
        return ""
    if features[0].startswith("no ") and rng.random() < 0.65:
        absence = choose(rng, ABSENCE_TEMPLATES).format(features[0].removeprefix("no "))
        return f"{absence} {format_features(features[1:], rng)}"
    template = "with {}" if rng.random() < 0.65 else choose(rng, FEATURE_TEMPLATES)
    return template.format(" and ".join(features))


def sample_noun(assembly: Assembly, category: str, rng: np.random.Generator) -> str:
    if rng.random() < 0.06:
        return choose(rng, PARAPHRASES[category][""].split(", "))
    return assembly.nouns[0] if rng.random() < 0.35 else choose(rng, assembly.nouns)


def sample_caption(assembly: Assembly, category: str, rng: np.random.Generator, color_probability: float = 0.5) -> str:
    """Compose a caption from a random subset of the words that are true of `assembly`."""
    adjectives = [word for word in assembly.adjectives if rng.random() < 0.55]
    features = sample_features(assembly, rng)
    if category == "table" and adjectives and adjectives[-1] in TABLE_TOP_SHAPES and rng.random() < 0.4:
        features.insert(0, choose(rng, TABLE_TOP_TEMPLATES).format(adjectives.pop()))
    if features and features[0] in ABSENCE_ADJECTIVES and rng.random() < 0.25:
        adjectives.append(ABSENCE_ADJECTIVES[features.pop(0)])
    if rng.random() < 0.12:
        adjectives.insert(0, choose(rng, NEUTRAL_ADJECTIVES.split()))
    noun = sample_noun(assembly, category, rng)
    if assembly.color_name and rng.random() < color_probability:
        template = "{color} {noun}" if rng.random() < 0.7 else choose(rng, COLOR_TEMPLATES)
        noun = template.format(color=assembly.color_name, noun=noun)
    words = replace_synonyms(" ".join([*adjectives, noun, format_features(features, rng)]), rng).split()
    if rng.random() < 0.8:
        words.insert(0, "an" if words[0][0] in "aeiou" or words[0] == "SUV" else "a")
    caption = " ".join(words)
    return choose(rng, SENTENCE_TEMPLATES).format(caption) if rng.random() < 0.15 else caption
