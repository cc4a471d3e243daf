"""What a run's weights were trained from, so that a command with other inputs cannot take them over."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from voxcube.errors import InputError
from voxcube.io.files import read_versioned, remove_partials, write_versioned
from voxcube.io.locks import is_won, lock_in
from voxcube.models.config import ModelConfig
from voxcube.models.settings import to_dict

FORMAT, VERSION = "voxcube training provenance", 1
PROVENANCE = "training/provenance.json"
KINDS = ("vae", "denoiser", "refiner", "painter")
# These settings affect only generation, the budget or memory use, so they may change at any time.
MUTABLE_KEY = re.compile(
    r"\.(sampling\.\w+|refiner\.passes|vae\.max_layers)$|^text\.familiar$"
    r"|\.training\.(steps|epochs|share|frozen|micro_batch|checkpointing)$"
)
MAX_REPORTED_CHANGES = 3


@dataclass(frozen=True)
class Provenance:
    """The defaults mean unknown, which is the case for runs of earlier releases."""

    seed: int | None = None
    base_model: str | None = None  # the fingerprint of `--from`; empty for a run from scratch
    data: dict[str, str] = field(default_factory=dict)  # `Dataset.compute_signature`


class ConfigChange(NamedTuple):
    key: str
    previous: Any
    current: Any
    network: str | None  # such as `vae-32`, if the key belongs to a single network

    def describe(self) -> str:
        return f"{self.key} was {json.dumps(self.previous)} and is now {json.dumps(self.current)}"


def read_provenance(directory: Path) -> Provenance:
    path = directory / PROVENANCE
    return Provenance(**read_versioned(path, FORMAT, VERSION)) if path.exists() else Provenance()


def write_provenance(directory: Path, provenance: Provenance) -> None:
    path = directory / PROVENANCE
    remove_partials(path.parent, path.name)
    write_versioned(path, FORMAT, VERSION, asdict(provenance))


def find_started_networks(directory: Path, config: ModelConfig) -> set[str]:
    """Return the names of the networks that have a checkpoint, or that another job is training."""

    def is_started(name: str) -> bool:
        if (directory / "training" / f"{name}.safetensors").exists():
            return True
        lock = lock_in(directory / "training", name)
        is_free = is_won(lock)
        lock.release()
        return not is_free

    names = (f"{kind}-{level.resolution}" for level in config.levels for kind in KINDS if getattr(level, kind))
    return set(filter(is_started, names))


def _compare_values(previous: Any, current: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any, Any]]:
    if isinstance(previous, dict) and isinstance(current, dict):
        for key in previous | current:
            yield from _compare_values(previous.get(key), current.get(key), (*path, key))
    elif previous != current:
        yield path, previous, current


def find_config_changes(previous: ModelConfig, current: ModelConfig) -> list[ConfigChange]:
    """Return the changes that affect what the networks learn."""
    if previous.resolutions != current.resolutions:
        return [ConfigChange("the list of levels", previous.resolutions, current.resolutions, None)]
    previous_values, current_values = to_dict(previous), to_dict(current)
    for values in (previous_values, current_values):
        values["levels"] = {str(index): level for index, level in enumerate(values["levels"])}
    changes = []
    for path, previous_value, current_value in _compare_values(previous_values, current_values, ()):
        is_network_key = path[0] == "levels" and path[2] in KINDS
        network = f"{path[2]}-{current.resolutions[int(path[1])]}" if is_network_key else None
        if len(path) == 3 and is_network_key:  # a whole network is added or removed
            previous_value, current_value = ("set" if value else None for value in (previous_value, current_value))
        changes.append(ConfigChange(".".join(path), previous_value, current_value, network))
    return [change for change in changes if not MUTABLE_KEY.search(change.key)]


def make_mismatch_error(directory: Path, differences: list[str]) -> InputError:
    omitted_count = len(differences) - MAX_REPORTED_CHANGES
    summary = "; ".join(differences[:MAX_REPORTED_CHANGES]) + f"; and {omitted_count} more" * (omitted_count > 0)
    return InputError(
        f"{directory}: contains a run with other inputs ({summary}). Repeat the original command to resume it, "
        f"or use a new output directory, with `--from {directory}` to fine-tune a finished model"
    )


def validate_config_changes(directory: Path, changes: list[ConfigChange], started_networks: Collection[str]) -> None:
    """Existing weights are valid only for their settings. How they continue training may change."""
    affected = (change for change in changes if change.network is None or change.network in started_networks)
    rejected = [change.describe() for change in affected if ".training." not in change.key]
    if started_networks and rejected:
        raise make_mismatch_error(directory, rejected)


def validate_changes_take_effect(directory: Path, changes: list[ConfigChange], finished: Collection[str]) -> None:
    """A training setting cannot affect one of the `finished` networks."""
    ignored = [change for change in changes if change.network in finished]
    if ignored:
        differences = [f"{change.describe()}, but {change.network} has no budget left" for change in ignored]
        raise make_mismatch_error(directory, differences)


def merge_provenance(directory: Path, previous: Provenance, requested: Provenance) -> Provenance:
    """Return the provenance of the resumed run. An option that the request omits keeps its previous value."""
    differences = []
    if None not in (previous.seed, requested.seed) and previous.seed != requested.seed:
        differences.append(f"--seed was {previous.seed} and is now {requested.seed}")
    if requested.base_model and previous.base_model not in (None, requested.base_model):
        origin = "another model" if previous.base_model else "scratch"
        differences.append(f"it was trained from {origin}, not from the --from model")
    aspects = [name for name, digest in requested.data.items() if previous.data and previous.data.get(name) != digest]
    if aspects:
        differences.append(f"the training data has other {aspects[0]}")
    if differences:
        raise make_mismatch_error(directory, differences)
    merged = replace(previous, data=requested.data or previous.data)
    merged = replace(merged, seed=requested.seed) if previous.seed is None else merged
    return replace(merged, base_model=requested.base_model) if previous.base_model is None else merged
