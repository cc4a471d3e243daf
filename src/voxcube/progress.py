"""Progress on standard error: a bar on a terminal, and an occasional line in a log file."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

log = logging.getLogger(__name__)
SECONDS_A_LINE = 30


class Update(Protocol):
    def __call__(self, done: float, note: str = "") -> None: ...


@contextmanager
def progress_bar(title: str, total: float) -> Iterator[Update]:
    """Yields a function that takes how much of `total` is done. Silent unless voxcube logs at INFO."""
    console = Console(stderr=True)
    live = console.is_terminal and log.isEnabledFor(logging.INFO)
    columns = TextColumn(title, markup=False), BarColumn(24), TaskProgressColumn()
    status = TextColumn("{task.description}", markup=False)
    start = last_line = time.monotonic()
    with Progress(*columns, status, console=console, transient=True, disable=not live, refresh_per_second=2) as bar:
        task = bar.add_task("", total=total)

        def update(done: float, note: str = "") -> None:
            nonlocal last_line
            now = time.monotonic()
            minutes, seconds = divmod(round((now - start) * max(total - done, 0) / max(done, 1e-9)), 60)
            text = f"{minutes}:{seconds:02} left  {note}"
            bar.update(task, completed=done, description=text)
            if not live and now - last_line > SECONDS_A_LINE:
                last_line = now
                log.info("%s: %.0f%%, %s", title, 100 * done / total, text)

        yield update
