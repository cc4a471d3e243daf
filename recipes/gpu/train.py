"""Train one network until a deadline, on the examples that produce.py queues for it."""

import argparse
import copy
import json
import math
import queue
import shutil
import threading
import time
from dataclasses import dataclass, replace

import torch
from jobs import RUN_DIRECTORY, Job
from objectives import OBJECTIVES
from torch import Tensor, nn

from voxcube.models.devices import choose_device, fast_precision
from voxcube.models.folder import _packed, _unpacked, read_tensors, write_tensors
from voxcube.models.hierarchy import LevelNetworks
from voxcube.training.ema import update_average
from voxcube.training.muon import Muon

WARMUP_STEPS, DECAY_START, FINAL_RATE = 100, 0.3, 0.02
EMA_INTERVAL, EMA_DECAY = 4, 0.99
SAVE_SECONDS = 40
DRY_RUN_STEPS = 20
DECODER_RATE = 0.5  # of the VAE's learning rate


@dataclass(frozen=True)
class Schedule:
    """`overrides/JOB.json` in the run directory changes these while the job runs."""

    start: float  # Unix time
    deadline: float
    batch_size: int
    learning_rate: float

    def get_progress(self) -> float:
        return (time.time() - self.start) / (self.deadline - self.start)


def read_weights(job: Job) -> dict[str, Tensor]:
    return _unpacked(read_tensors(job.weights_path)[0])


def copy_to_cpu(network: nn.Module) -> dict[str, Tensor]:
    """With one wait for the GPU, which other jobs share, and not one for each tensor."""
    weights = {key: value.to("cpu", non_blocking=True) for key, value in network.state_dict().items()}
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return weights


class Trainer:
    def __init__(self, job: Job, schedule: Schedule) -> None:
        self.job, self.schedule, self.device, self.step_count = job, schedule, choose_device(), 0
        job.queue_directory.mkdir(parents=True, exist_ok=True)
        networks = LevelNetworks(job.config, job.level_index)
        networks.vae.load_state_dict(read_weights(job.vae_job))
        self.objective = OBJECTIVES[job.kind](job, networks, self.device)
        self.network = self.objective.network
        self.average = self.network if job.kind == "vae" else copy.deepcopy(self.network).requires_grad_(False)
        self.restore_weights()
        self.shards: queue.Queue = queue.Queue(2)
        threading.Thread(target=self.read_shards, daemon=True).start()

    def restore_weights(self) -> None:
        if self.job.weights_path.exists():
            self.network.load_state_dict(read_weights(self.job))
            self.average.load_state_dict(read_weights(self.job))
        self.optimizer = Muon(self.network, self.schedule.learning_rate, self.job.training.weight_decay)

    def read_shards(self) -> None:
        while self.job.queue_directory.exists():
            if shard := self.job.take_shard():
                self.shards.put(shard)
            else:
                time.sleep(0.03)

    def needs_examples(self) -> bool:
        return self.objective.pool.example_count < 2 * self.schedule.batch_size

    def run_step(self) -> Tensor:
        with torch.no_grad(), fast_precision(self.device):
            for _ in range(self.shards.qsize()):
                self.objective.add_examples(self.shards.get())
            while self.needs_examples():
                self.objective.add_examples(self.shards.get())
        decay = max((1 - self.schedule.get_progress()) / (1 - DECAY_START), FINAL_RATE)
        for group in self.optimizer.param_groups:
            group["lr"] = min((self.step_count + 1) / WARMUP_STEPS, 1, decay) * self.schedule.learning_rate
        with fast_precision(self.device):
            loss = self.objective.compute_loss(self.schedule.batch_size)
        loss.backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
        self.optimizer.step()
        self.optimizer.zero_grad()
        if self.average is not self.network and self.step_count % EMA_INTERVAL == 0:
            update_average(self.average, self.network, EMA_DECAY, self.step_count // EMA_INTERVAL)
        self.step_count += 1
        return loss.detach()

    @torch.no_grad()
    def save_weights(self, losses: list[Tensor]) -> None:
        """After a divergence it restores the last weights instead, and halves the learning rate."""
        loss, is_vae = float(torch.stack(losses).mean()), self.job.kind == "vae"
        line = f"{self.job} {self.schedule.get_progress():.2f} step {self.step_count} loss {loss:.4f}"
        line += f" batch {self.schedule.batch_size} examples {self.objective.pool.example_count}"
        if not math.isfinite(loss):
            self.schedule = replace(self.schedule, learning_rate=self.schedule.learning_rate / 2)
            self.restore_weights()
        else:
            if is_vae and not self.objective.is_encoder_frozen:
                self.objective.measure_latents()
            weights = _packed(copy_to_cpu(self.average), torch.float16 if is_vae else torch.int8)
            write_tensors(self.job.weights_path, weights, {})
            line += f" iou {self.objective.measure_iou():.4f}" if is_vae else ""
        print(line, flush=True)

    def apply_overrides(self) -> None:
        path = RUN_DIRECTORY / "overrides" / f"{self.job}.json"
        if path.exists():
            self.schedule = replace(self.schedule, **json.loads(path.read_text()))

    def fit(self) -> None:
        self.apply_overrides()
        while self.schedule.get_progress() < 1:
            save_time = min(time.time() + SAVE_SECONDS, self.schedule.deadline)
            losses = [self.run_step()]
            while time.time() < save_time:
                losses.append(self.run_step())
            self.save_weights(losses)
            self.apply_overrides()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", type=Job.parse_name, help="MODEL-LEVEL-KIND")
    parser.add_argument("start", type=float, help="of the learning rate's schedule, in Unix time")
    parser.add_argument("deadline", type=float, help="in Unix time")
    parser.add_argument("--decoder", action="store_true", help="freeze a VAE's encoder, and add noise to its latents")
    parser.add_argument("--dry-run", action="store_true", help="compile the kernels, and save nothing")
    parser.add_argument("--batch-size", type=int)
    options = parser.parse_args()
    job = options.job
    learning_rate = job.training.learning_rate * (DECODER_RATE if options.decoder else 1)
    schedule = Schedule(options.start, options.deadline, options.batch_size or job.training.batch_size, learning_rate)
    try:
        trainer = Trainer(job, schedule)
        trainer.objective.is_encoder_frozen = options.decoder
        if options.dry_run:
            print(f"{job} dry run: loss {[trainer.run_step() for _ in range(DRY_RUN_STEPS)][-1]:.4f}")
        else:
            trainer.fit()
    finally:
        shutil.rmtree(job.queue_directory, ignore_errors=True)


if __name__ == "__main__":
    main()
