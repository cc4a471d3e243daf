"""Nearest shapes, exactly, while working out few of the distances: a cheap lower bound rules out the rest."""

import numpy as np

from voxcube.errors import InputError, unknown
from voxcube.metrics.chamfer import Chamfer
from voxcube.metrics.transport import ExactEmd, SoftEmd
from voxcube.progress import progress_bar

METRICS: dict[str, type[Chamfer | ExactEmd]] = {"cd": Chamfer, "emd": ExactEmd, "emd-soft": SoftEmd}
MAX_SHAPES = 30_000  # in all; two tables hold every pair
SAFETY = 0.999  # keeps a bound below its distance whatever the rounding


class Pool:
    """Clouds [S, P, 3] under one metric. Distances are remembered."""

    def __init__(self, clouds: np.ndarray, metric: str) -> None:
        if metric not in METRICS:
            raise unknown("metric", metric, METRICS)
        if len(clouds) > MAX_SHAPES:
            raise InputError(f"{len(clouds)} shapes are too many to compare at once; the limit is {MAX_SHAPES}")
        self.name, self._metric = metric, METRICS[metric](np.ascontiguousarray(clouds, np.float32))
        self._estimates = self._metric.bounds() * np.float32(SAFETY)  # a bound, until the distance takes its place
        self._known = np.eye(len(clouds), dtype=bool)
        np.fill_diagonal(self._estimates, np.inf)  # no shape is its own neighbour

    def _work_out(self, rows: np.ndarray, columns: np.ndarray) -> None:
        pairs = np.unique(np.sort(np.stack([rows, columns], 1), 1), axis=0)
        a, b = pairs.T
        self._estimates[a, b] = self._estimates[b, a] = self._metric(pairs)
        self._known[a, b] = self._known[b, a] = True

    def nearest(self, rows: np.ndarray, columns: np.ndarray, count: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """For each of the shapes `rows`, its `count` nearest among `columns`: their numbers and their distances."""
        count, unsettled, rounds = min(count, len(columns)), rows, 0
        with progress_bar(f"Comparing by {self.name}", len(rows)) as update:
            while len(unsettled):
                # A row is settled when its lowest estimates are all true distances. Later rounds look further ahead.
                width = min(count + rounds // 4, len(columns))
                table = self._estimates[np.ix_(unsettled, columns)]
                lowest = np.argpartition(table, (count - 1, width - 1), 1)[:, :width]
                unknown_pairs = ~self._known[unsettled[:, None], columns[lowest]]
                going = unknown_pairs[:, :count].any(1)
                row, place = np.nonzero(unknown_pairs & going[:, None])
                if len(row):
                    self._work_out(unsettled[row], columns[lowest[row, place]])
                unsettled, rounds = unsettled[going], rounds + 1
                update(len(rows) - len(unsettled))
        table = self._estimates[np.ix_(rows, columns)]
        order = np.argsort(np.where(self._known[np.ix_(rows, columns)], table, np.inf), 1, kind="stable")[:, :count]
        return columns[order], np.take_along_axis(table, order, 1)
