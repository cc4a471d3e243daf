"""What training one network means: its batches, its optimiser, its loss and its figures."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

import lightning
import numpy as np
import torch
from torch import Tensor, nn

from voxcube.data.cache import BoundedCache
from voxcube.data.dataset import Dataset, Entry
from voxcube.data.examples import CACHE_BYTES, Example, Examples, Pick
from voxcube.data.feeding import Feeder
from voxcube.data.stream import StreamDataset
from voxcube.data.stream_examples import StreamExamples
from voxcube.errors import InputError
from voxcube.geometry.voxels import Voxels
from voxcube.models.blocks import use_checkpointing
from voxcube.models.config import TrainingConfig
from voxcube.models.devices import fast_precision
from voxcube.models.hierarchy import Hierarchy
from voxcube.models.part import Part
from voxcube.models.vae import StructureVae
from voxcube.training.budget import Budget, learning_rate
from voxcube.training.dealing import dealt
from voxcube.training.muon import Muon
from voxcube.training.ranks import Ranks

VALIDATION_SHAPES, PICTURED_SHAPES = 32, 6
LARGEST_PICTURED_WHOLE = 256  # above this resolution, whole shapes would eat into a short budget
AHEAD = 16  # micro-batches
Item = TypeVar("Item")


class Resources(NamedTuple):
    ranks: Ranks
    workers: int = 0  # processes that make examples ahead of need
    cache_bytes: int = CACHE_BYTES  # of examples kept ready


class MicroBatch(NamedTuple, Generic[Item]):
    picks: list[Pick]
    items: list[Item]
    part: Part


class Task(lightning.LightningModule, ABC, Generic[Item]):
    """Step n draws its examples and its noise from the seed and n alone.

    So a resumed run goes on exactly, and the gradient is the same however ranks and micro-batches split the batch.
    """

    kind: str
    network: nn.Module
    needs_vae = True  # whether what it learns holds for one VAE only

    def __init__(self, model: Hierarchy, index: int, dataset: Dataset, seed: int, resources: Resources) -> None:
        super().__init__()
        self.index, self.seed, self.resources, self.dataset = index, seed, resources, dataset
        self.model_config, self.level = model.config, model.config.levels[index]
        self.settings: TrainingConfig = getattr(self.level, self.kind).training
        self.name = f"{self.kind}-{self.level.resolution}"
        self.budget, self.ranks = Budget(), resources.ranks
        self.restored_optimiser: dict[int, dict[str, Tensor]] = {}
        self._vae = (model.levels[index].vae,)  # in a tuple, it is no part of this module's state
        train, val, test = (list(filter(self.learns_from, dataset.split(name))) for name in ("train", "val", "test"))
        if not train and not self.settings.frozen:
            raise InputError(f"{self.name}: no training shape has what it learns")
        self.held_out = Examples(dataset, val or test or train, model.config, index, self.kind)
        self.evaluation_split = "validation" if val or test else "training"
        epochs, batch_size = self.settings.epochs, self.settings.batch_size
        self.examples: Examples
        if isinstance(dataset, StreamDataset):
            self.examples, epochs = StreamExamples(dataset, train, model.config, index, self.kind), None
        else:
            self.examples = Examples(dataset, train, model.config, index, self.kind)
        self.steps = math.ceil(epochs * len(train) / batch_size) if epochs else self.settings.steps
        self.micro_batches = -(-batch_size // (self.ranks.count * (self.settings.micro_batch or batch_size)))  # a rank
        self._cached: BoundedCache[Pick, Item] = BoundedCache(
            self._made, self.size_of, resources.cache_bytes, self.examples.evicts_examples
        )
        self._ready: dict[int, MicroBatch[Item]] = {}

    def learns_from(self, entry: Entry) -> bool:
        return True

    @cached_property
    def _feeder(self) -> Feeder[Pick, Example]:
        return Feeder(self.examples, self.resources.workers)

    def _made(self, picks: list[Pick]) -> list[Item]:
        self._prefetch(picks)
        items = []
        for group in self.in_micro_batches(picks, 1 if self.exact else self.settings.batch_size):
            examples = self._feeder(group)
            self.examples.record_entries(group, examples)
            items += self.prepared(examples)
        return items

    def _prefetch(self, keys: list[Pick]) -> None:
        """Sorting sends the variants of a shape to the same worker, which then loads it once."""
        self._feeder.order(sorted(keys))

    def _random(self, step: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.index, self.kind == "vae", step])

    def _dealt(self, step: int) -> list[dict[int, Pick]]:
        """For each of this rank's micro-batches, its examples by their places in the batch."""
        picks, ranks = self.examples.sample_batch(self._random(step).spawn(1)[0], step), self.ranks
        hands = dealt(self.examples.estimate_costs(picks), self.micro_batches * ranks.count)[ranks.rank :: ranks.count]
        return [{place: picks[place] for place in hand.tolist()} for hand in hands]

    def _weights(self, groups: list[list[Item]]) -> list[list[float]]:
        """For each of this rank's micro-batches, those of a `Part`."""
        if (parts := self.micro_batches * self.ranks.count) == 1:
            return [[]]
        rows = [sum(np.array(self.rows_of(item)) for item in items) for items in groups]
        total = sum(self.ranks.gathered(sum(rows)))
        return [(own * parts / total).tolist() if items else [] for own, items in zip(rows, groups, strict=True)]

    def _split(self, step: int, hands: list[dict[int, Pick]], made: dict[Pick, Item]) -> Iterator[MicroBatch[Item]]:
        def is_usable(key: Pick) -> bool:
            return bool(self.voxels_in(made[key])) and self.learns_from(self.examples.entries[key[0]])

        hands = [{place: pick for place, pick in hand.items() if is_usable(pick)} for hand in hands]
        groups = [[made[pick] for pick in hand.values()] for hand in hands]
        for hand, items, weights in zip(hands, groups, self._weights(groups), strict=True):
            part = Part(self._random(step), self.settings.batch_size, np.array([*hand], int), weights)
            yield MicroBatch([*hand.values()], items, part)

    def _micro_batch(self, number: int) -> MicroBatch[Item]:
        """With workers, the examples of several steps are made together, while the next lot are on order."""

        def picks_of(steps: Iterable[list[dict[int, Pick]]]) -> list[Pick]:
            return [pick for hands in steps for hand in hands for pick in hand.values()]

        if number not in self._ready:
            first, ahead = (
                number // self.micro_batches,
                -(-AHEAD // self.micro_batches) if self.resources.workers else 1,
            )
            steps = {step: self._dealt(step) for step in range(first, first + ahead)}
            picks = picks_of(steps.values())
            made = dict(zip(picks, self._cached(picks), strict=True))
            self._ready = dict(
                enumerate((x for n, hands in steps.items() for x in self._split(n, hands, made)), number)
            )
            if self.resources.workers:
                self._prefetch(self._cached.missing(picks_of(self._dealt(step + ahead) for step in steps)))
        return self._ready.pop(number)

    @property
    def exact(self) -> bool:
        """Whether what is cached is encoded alone. A matrix product's rounding depends on the rest of its batch."""
        return self.budget.seconds is None and self.device.type == "cpu"

    @property
    def vae(self) -> StructureVae:
        return self._vae[0]

    @property
    def pictures_whole(self) -> bool:
        return self.level.resolution <= LARGEST_PICTURED_WHOLE

    def spread(self, count: int) -> list[Pick]:
        """Up to `count` held-out shapes as they are, evenly through the dataset."""
        total = len(self.held_out.entries)
        return [(shape, 0) for shape in np.linspace(0, total - 1, min(count, total)).astype(int).tolist()]

    def in_micro_batches(self, picks: list[Pick], most: int) -> list[list[Pick]]:
        size = min(most, self.settings.micro_batch or most)
        return [picks[first : first + size] for first in range(0, len(picks), size)]

    def train_dataloader(self) -> Iterator[int]:
        """Only the numbers of micro-batches: each voxelizes its own examples, and builds their grids on the device."""
        return itertools.count(self.budget.steps_done * self.micro_batches)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        rate, decay = self.settings.learning_rate, self.settings.weight_decay
        optimiser: torch.optim.Optimizer = Muon(self.network, rate, decay)
        if self.settings.optimiser == "adam":
            optimiser = torch.optim.AdamW(self.network.parameters(), rate, weight_decay=decay, amsgrad=True, fused=True)
        optimiser.load_state_dict({**optimiser.state_dict(), "state": self.restored_optimiser})
        if self.settings.checkpointing:
            use_checkpointing(self.network)
        return optimiser

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        for group in optimizer.param_groups:
            group["lr"] = learning_rate(self.settings, self.budget)

    def training_step(self, number: int) -> dict[str, Tensor]:
        with fast_precision(self.device):
            picks, items, part = self._micro_batch(number)
        if not items:  # the other ranks still wait for this one's gradients
            return {"loss": 0 * [*self.network.parameters()][-1].sum()}
        # For dropout, and for the points at which a distance field is scored.
        torch.manual_seed(int(part.random.integers(2**62)) + int(part.places[0]))
        with fast_precision(self.device):
            terms = self.losses(picks, items, part)
        return {"loss": torch.stack(list(terms.values())).sum(), **{k: v.detach() for k, v in terms.items()}}

    def after_step(self) -> None:
        self.budget.steps_done += 1

    def finish(self) -> None:
        """Called once, after the last step."""

    def close(self) -> None:
        self._feeder.close()
        del self._cached, self._feeder, self._ready, self.examples, self.held_out

    @abstractmethod
    def prepared(self, examples: list[Example]) -> list[Item]:
        """What is cached of each."""

    @abstractmethod
    def size_of(self, item: Item) -> int: ...

    @abstractmethod
    def voxels_in(self, item: Item) -> int:
        """An example with none is left out."""

    @abstractmethod
    def rows_of(self, item: Item) -> list[int]:
        """How many rows it adds at each stage, to the losses that are means over rows."""

    @abstractmethod
    def losses(self, picks: list[Pick], items: list[Item], part: Part) -> dict[str, Tensor]: ...

    @abstractmethod
    def validation_figures(self) -> dict[str, float]: ...

    @abstractmethod
    def showcase(self) -> list[Voxels]:
        """Shapes that show how far the network has come."""
