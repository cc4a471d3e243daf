"""Model configs, job names, and the directory queue between producers and trainers."""

import os
import pickle
import uuid
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from mixture import CATEGORY_WEIGHTS

from voxcube.models.config import AttributeConfig, LevelConfig, ModelConfig, TrainingConfig
from voxcube.models.presets import load_preset

RUN_DIRECTORY = Path(os.environ.get("RUN_DIRECTORY", "runs/gpu"))
ASSET_DIRECTORY = Path(os.environ.get("ASSET_DIRECTORY", "runs/assets"))
QUEUE_LENGTH = 12  # shards
Example = dict[str, Any]


@cache
def load_config(model_name: str) -> ModelConfig:
    config = replace(load_preset(str(Path(__file__).parents[1] / model_name / "preset.toml")), optional_attributes=())
    if model_name == "objects":
        return replace(config, categories=tuple(CATEGORY_WEIGHTS))
    semantic = AttributeConfig("classes", len(config.classes))
    return replace(config, attributes=config.attributes | {"semantic": semantic})


class Job(NamedTuple):
    """The training of one network. Its name is MODEL-LEVEL-KIND, as in `objects-1-denoiser`."""

    model_name: str
    level_index: int
    kind: str

    @classmethod
    def parse_name(cls, name: str) -> "Job":
        model_name, level_index, kind = name.split("-")
        return cls(model_name, int(level_index), kind)

    def __str__(self) -> str:
        return f"{self.model_name}-{self.level_index}-{self.kind}"

    @property
    def config(self) -> ModelConfig:
        return load_config(self.model_name)

    @property
    def level(self) -> LevelConfig:
        return self.config.levels[self.level_index]

    @property
    def training(self) -> TrainingConfig:
        return getattr(self.level, self.kind).training

    @property
    def vae_job(self) -> "Job":
        """The two fine levels share one VAE."""
        return Job(self.model_name, min(self.level_index, 1), "vae")

    @property
    def weights_path(self) -> Path:
        return RUN_DIRECTORY / "weights" / f"{self}.safetensors"

    @property
    def queue_directory(self) -> Path:
        """It exists while the job trains."""
        return RUN_DIRECTORY / "queues" / str(self)

    def needs_examples(self) -> bool:
        try:
            return len(list(self.queue_directory.iterdir())) < QUEUE_LENGTH
        except FileNotFoundError:
            return False

    def put_shard(self, examples: list[Example]) -> None:
        temporary_path = RUN_DIRECTORY / "queues" / f"{uuid.uuid4().hex}.partial"
        temporary_path.write_bytes(pickle.dumps(examples, 5))
        try:
            temporary_path.rename(self.queue_directory / temporary_path.stem)
        except FileNotFoundError:  # the job has ended
            temporary_path.unlink()

    def take_shard(self) -> list[Example] | None:
        for path in self.queue_directory.glob("*"):
            examples = pickle.loads(path.read_bytes())
            path.unlink()
            return examples
        return None
