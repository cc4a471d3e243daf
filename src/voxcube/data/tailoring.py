"""Filling in the settings that depend on the training shapes."""

import json
import logging
from collections import Counter
from dataclasses import replace

from voxcube.data.dataset import Dataset, Entry
from voxcube.errors import InputError
from voxcube.models.config import AttributeConfig, LevelConfig, ModelConfig
from voxcube.models.settings import overridden

log = logging.getLogger(__name__)
FROM_GEOMETRY = ("normal", "surface")
LATENT_ROOM = 3  # channels that each latent gains for an optional attribute


def _measured(name: str, row: AttributeConfig, entries: list[Entry], classes: int) -> AttributeConfig:
    having = [entry for entry in entries if name in entry.attributes]
    # Among coloured shapes, one without colour is grey.
    if not having or (len(having) < len(entries) and name != "colour"):
        lacking = next(entry for entry in entries if name not in entry.attributes)
        raise InputError(f"{lacking.name}: has no attribute {name!r}, which the model is to learn")
    channels, lows, highs = zip(*(entry.attributes[name] for entry in having), strict=True)
    expected = {"classes": 1, "direction": 3}.get(row.kind) or row.channels or channels[0]
    if odd := next((entry for entry in having if entry.attributes[name][0] != expected), None):
        raise InputError(f"{odd.name}: its {name!r} has {odd.attributes[name][0]} channels, not {expected}")
    if row.kind != "classes":
        return replace(row, channels=expected, span=row.span or (min(lows), max(highs)))
    if min(lows) < 0:
        raise InputError(f"{having[lows.index(min(lows))].name}: its {name!r} has a class below 0")
    return replace(row, channels=max(row.channels or 0, classes if name == "semantic" else int(max(highs)) + 1))


def _make_unknown_name_error(entry: Entry, setting: str, known: tuple[str, ...], names: list[str]) -> InputError:
    return InputError(
        f"{entry.name}: {names[0]!r} is not one of the model's {setting}, since the generator's first shapes lack it; "
        f"train into a new directory with --set '{setting}={json.dumps([*known, *names])}'"
    )


def validate_entry(entry: Entry, config: ModelConfig) -> None:
    """Check that the model can represent a shape that `config` was not inferred from."""
    if entry.category and entry.category not in config.categories:
        raise _make_unknown_name_error(entry, "categories", config.categories, [entry.category])
    names = {name for level in config.levels for name in level.attributes} - set(FROM_GEOMETRY)
    if "semantic" in names and (classes := [name for name in entry.classes if name not in config.classes]):
        raise _make_unknown_name_error(entry, "classes", config.classes, classes)
    for name in sorted(names - ({"colour"} - entry.attributes.keys())):
        attribute = config.attribute(name)
        required = _measured(name, attribute, [entry], len(config.classes)).channels
        if required != attribute.channels:
            raise InputError(
                f"{entry.name}: its {name!r} has more than the model's {attribute.channels} classes; "
                f"train into a new directory with --set attributes.{name}.channels={required} or more"
            )


def _remove_classes(level: LevelConfig) -> LevelConfig:
    attributes = tuple(name for name in level.attributes if name != "semantic")
    return replace(level, attributes=attributes, denoiser=replace(level.denoiser, layout=()))


def tailored(config: ModelConfig, dataset: Dataset) -> ModelConfig:
    """With the dataset's categories, classes and optional attributes, and each attribute's channels and span."""
    entries, levels = dataset.entries, config.levels
    config = replace(config, metres=config.metres or dataset.metres)
    if config.metres != dataset.metres:
        held, wanted = (f"scenes of {x.metres:g} m" if x.metres else "objects" for x in (dataset, config))
        raise InputError(f"{dataset.folder}: holds {held}, but the preset is for {wanted}; prepare it with that preset")
    if config.metres and not any("semantic" in entry.attributes for entry in entries):
        log.info("The scenes have no classes, so the model learns none")
        levels = tuple(map(_remove_classes, levels))
    counts = Counter(name for entry in entries for name in entry.attributes)
    for name in config.optional_attributes:
        enough = counts[name] > len(entries) / 2 if name == "colour" else counts[name] == len(entries)
        if enough and not any(name in level.attributes for level in levels):
            log.info("The shapes have %s, so the model learns it too", name)
            vaes = [replace(level.vae, latent_channels=level.vae.latent_channels + LATENT_ROOM) for level in levels]
            levels = tuple(
                replace(x, attributes=(*x.attributes, name), vae=v) for x, v in zip(levels, vaes, strict=True)
            )
    used = dict.fromkeys(name for level in levels for name in level.attributes if name not in FROM_GEOMETRY)
    classes = dict.fromkeys(
        [*config.classes, *(name for entry in entries for name in entry.classes if "semantic" in used)]
    )
    table = config.attributes | {name: _measured(name, config.attribute(name), entries, len(classes)) for name in used}
    unnamed = map(str, range(len(classes), table["semantic"].channels or 0)) if "semantic" in used else ()
    if config.takes_text and not any(entry.caption or entry.category for entry in dataset.split("train")):
        raise InputError("this model learns from text, but no training shape has a caption or a category")
    config = replace(config, levels=levels, attributes=table, optional_attributes=())
    return overridden(replace(config, categories=dataset.categories, classes=(*classes, *unnamed)), [], "the dataset")
