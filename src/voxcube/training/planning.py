"""Settling what a run trains and on what: from a preset, a model to start from, or the run that is in its folder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from voxcube import io
from voxcube.data.dataset import Dataset
from voxcube.data.generators import ShapeGenerator
from voxcube.data.prepare import prepare, preset_for
from voxcube.data.stream import ShapeStream
from voxcube.data.stream_sample import open_stream
from voxcube.data.tailoring import tailored
from voxcube.errors import InputError, unknown
from voxcube.io.files import read_versioned, remove_partials, write_versioned
from voxcube.models.config import ImageConfig, ModelConfig, TextConfig
from voxcube.models.folder import CONFIG, RUN
from voxcube.models.hub import encoder_width
from voxcube.models.presets import load_preset
from voxcube.models.settings import from_dict, overridden, parse_setting, to_dict
from voxcube.training.inheriting import for_fine_tuning, without_unused
from voxcube.training.provenance import (
    KINDS,
    ConfigChange,
    Provenance,
    find_config_changes,
    find_started_networks,
    make_mismatch_error,
    merge_provenance,
    read_provenance,
    validate_config_changes,
)

FORMAT, VERSION = "voxcube training run", 1
NEED_THE_VAE = ("denoiser", "refiner")
DATASET, STREAM_SAMPLE = "training/dataset", "training/stream.json"
Encoder = TypeVar("Encoder", TextConfig, ImageConfig)


def _earlier_config(folder: Path) -> ModelConfig | None:
    record = folder / RUN
    if record.exists():
        return from_dict(read_versioned(record, FORMAT, VERSION), str(record))
    if (folder / CONFIG).exists():
        raise InputError(f"{folder}: holds a {CONFIG} but no run to carry on; choose another folder")
    return None


def record_config(folder: Path, config: ModelConfig) -> None:
    record = folder / RUN
    remove_partials(record.parent, record.name)
    write_versioned(record, FORMAT, VERSION, to_dict(config))


def _measured(kind: str, config: Encoder) -> Encoder:
    name = config.encoder
    name = str(Path(name).resolve()) if Path(name).is_dir() else name  # the model will be used from elsewhere
    return replace(config, encoder=name, width=encoder_width(kind, name))


def _read_previous_provenance(directory: Path) -> Provenance:
    """A run of an earlier release recorded nothing, but it kept the dataset that it prepared from a raw source."""
    provenance = read_provenance(directory)
    if not provenance.data and Dataset.is_at(directory / DATASET):
        return replace(provenance, data=Dataset.open(directory / DATASET).compute_signature())
    return provenance


class Plan(NamedTuple):
    config: ModelConfig
    dataset: Dataset
    name: str
    provenance: Provenance
    changes: list[ConfigChange]  # of the networks that have started training


@dataclass(frozen=True)
class Request:
    """As `train` was given it."""

    source: Path | ShapeGenerator
    folder: Path
    preset: str | ModelConfig | None
    settings: Sequence[str]
    parent: ModelConfig | None
    level: int | None
    networks: Sequence[str]
    up: io.Up | None
    seed: int | None
    base_model: str | None  # the fingerprint of the weights that `parent` belongs to

    def chosen(self, config: ModelConfig) -> list[tuple[int, str]]:
        """The index of the level, and the kind, of each network to train."""
        if self.level not in (None, *config.resolutions):
            raise InputError(f"level {self.level} is not one of this model's: {config.resolutions}")
        levels = [(index, own) for index, own in enumerate(config.levels) if self.level in (None, own.resolution)]
        present = [(index, kind) for index, own in levels for kind in KINDS if getattr(own, kind)]
        for kind in set(self.networks) - (kinds := {kind for _, kind in present}):
            raise unknown("network", kind, kinds)
        if "vae" not in self.networks and set(self.networks) & set(NEED_THE_VAE):
            raise InputError("a denoiser or a refiner learns from its level's VAE, so name the network vae too")
        redrawing = any(own.refiner and own.refiner.redrawing for _, own in levels)
        if redrawing and "refiner" in self.networks and "denoiser" not in self.networks:
            raise InputError("this refiner learns from its level's denoiser, so name the network denoiser too")
        return [(index, kind) for index, kind in present if kind in (self.networks or KINDS)]

    def _choose_preset(self, dataset: Dataset | None, fallback: str) -> str | ModelConfig:
        if self.parent:
            return replace(for_fine_tuning(self.parent), categories=())
        if isinstance(self.source, ShapeGenerator):
            return fallback
        return (dataset.preset if dataset else preset_for([self.source])) or fallback

    def _build_dataset(
        self, config: ModelConfig, seed: int, worker_count: int, validate: Callable[[Dataset], object], resume: bool
    ) -> Dataset:
        if isinstance(self.source, Path):
            return prepare([self.source], self.folder / DATASET, up=self.up, metres=config.metres, validate=validate)[0]
        stream = ShapeStream(self.source, seed, config.metres, self.up)
        dataset = open_stream(stream, self.folder / STREAM_SAMPLE, worker_count, validate, reuse_sample=resume)
        return replace(dataset, declared_categories=config.categories)

    def _validate_base_model(self, config: ModelConfig, started_networks: set[str]) -> None:
        """Without `--from`, a network of a fine-tuning run that has no checkpoint would start from random weights."""
        for index, kind in self.chosen(config):
            name = f"{kind}-{config.resolutions[index]}"
            if not self.base_model and name not in started_networks:
                raise make_mismatch_error(self.folder, [f"it has a --from model, which {name} has yet to load"])

    def plan(self, fallback: str, worker_count: int) -> Plan:
        """The settings, the dataset, which it prepares from a raw source, and what to call the run."""
        source, folder, preset = self.source, self.folder, self.preset
        earlier = _earlier_config(folder)
        dataset = Dataset.open(source) if isinstance(source, Path) and Dataset.is_at(source) else None
        if preset is None and earlier is None:
            preset = self._choose_preset(dataset, fallback)
        config = load_preset(preset) if isinstance(preset, str) else preset or earlier
        assert config is not None
        config = overridden(config, map(parse_setting, self.settings), "--set")
        self.chosen(config)  # a slip is refused before any long work
        started_networks = find_started_networks(folder, earlier) if earlier else set()
        if started_networks:
            previous = _read_previous_provenance(folder)
        else:  # no weights depend on the earlier inputs
            seed = read_provenance(folder).seed if self.seed is None else self.seed
            previous = Provenance(seed, self.base_model or "")
        provenance = merge_provenance(folder, previous, Provenance(self.seed, self.base_model))
        if started_networks and previous.base_model:
            self._validate_base_model(config, started_networks)
        if earlier and started_networks and config.metres not in (None, earlier.metres):
            raise make_mismatch_error(folder, [f"metres was {earlier.metres} and is now {config.metres}"])

        def add_data(data: Dataset) -> Provenance:
            return merge_provenance(folder, provenance, Provenance(data=data.compute_signature()))

        seed = provenance.seed or 0
        dataset = dataset or self._build_dataset(config, seed, worker_count, add_data, bool(started_networks))
        if not dataset.split("train"):
            raise InputError(f"{source}: has no shape in the split 'train'")
        provenance = replace(add_data(dataset), seed=seed)
        config = tailored(without_unused(config, dataset) if self.parent else config, dataset)
        config = replace(config, text=_measured("text", config.text)) if config.takes_text else config
        config = replace(config, image=_measured("image", config.image)) if config.takes_images else config
        changes = find_config_changes(earlier, config) if earlier else []
        validate_config_changes(folder, changes, started_networks)
        changes = [change for change in changes if change.network in started_networks]
        return Plan(config, dataset, preset if isinstance(preset, str) else str(folder), provenance, changes)
