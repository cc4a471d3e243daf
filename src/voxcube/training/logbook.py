"""Figures and pictures for TensorBoard. Its own writer has a thread, which a full disk kills with a traceback."""

import os
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import summary


class Logbook:
    """Of one network in one run."""

    def __init__(self, folder: Path, name: str) -> None:
        self.name, self.path = name, folder / f"events.out.tfevents.{int(time.time())}.{name}.{os.getpid()}"

    def _append(self, step: int, summaries: Iterable[Summary]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with self.path.open("ab") as file:
                for each in summaries:
                    RecordWriter(file).write(Event(wall_time=time.time(), step=step, summary=each).SerializeToString())
        except OSError as error:
            error.filename = str(self.path)
            raise

    def add_figures(self, step: int, figures: dict[str, float]) -> None:
        self._append(step, (summary.scalar(f"{self.name}/{key}", value) for key, value in figures.items()))

    def add_picture(self, step: int, pixels: np.ndarray) -> None:
        """[height, width, 3] of uint8."""
        self._append(step, [summary.image(f"{self.name}/samples", pixels, dataformats="HWC")])
