"""Putting the glimpses of a moving object together, where no box says how it moved."""

from collections.abc import Iterator, Sequence

import numpy as np

from voxcube.geometry.points import FEWEST

ROUNDS = 12
PAIRED, CLOSE = 0.5, 0.15  # metres: between points that are matched, and between those that agree


def follow(start: np.ndarray, glimpses: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """The shift [3] that lays each of `glimpses`, one frame after another, on `start` and on those before it.

    Ends at the first that does not fit, as when the object turns.
    """
    from scipy.spatial import KDTree

    known, shift = start, np.zeros(3)
    for number, points in enumerate(glimpses):
        if min(len(points), len(known)) < FEWEST:
            return
        search = KDTree(known)
        # The part that is in view changes, so the middle tells the motion only until a speed is known.
        shift = shift * (number + 1) / number if number else np.append((start.mean(0) - points.mean(0))[:2], 0)
        sample = points[:: 1 + len(points) // 500]
        for _ in range(ROUNDS):
            distances, nearest = map(np.asarray, search.query(sample + shift, distance_upper_bound=PAIRED))
            if not (paired := distances < PAIRED).any():
                return
            shift = (known[nearest[paired]] - sample[paired]).mean(0)
        if np.mean(distances < CLOSE) < 0.5:
            return
        known = np.concatenate([known, points + shift])
        yield shift
