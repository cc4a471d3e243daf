"""Figures that compare a generated set with a reference set."""

import numpy as np

from voxcube.metrics.nearest import Pool


def compare(generated: np.ndarray, reference: np.ndarray, metric: str = "cd", seed: int = 0) -> dict[str, float]:
    """1-NNA (equation 10), coverage and minimum matching distance, for clouds [S, P, 3].

    1-NNA is 0.5 for sets that cannot be told apart only if they are equally large, so it takes a random
    part of the larger.
    """
    pool, count = Pool(np.concatenate([generated, reference]), metric), len(generated)
    ours, theirs = np.arange(count), count + np.arange(len(reference))
    matches, distances = pool.nearest(ours, theirs)[0], pool.nearest(theirs, ours)[1]
    random, fewer = np.random.default_rng(seed), min(len(ours), len(theirs))
    both = np.concatenate([np.sort(random.choice(each, fewer, replace=False)) for each in (ours, theirs)])
    same_set = (pool.nearest(both, both)[0][:, 0] < count) == (both < count)
    return {
        "1nna": float(same_set.mean()),
        "cov": len(np.unique(matches)) / len(theirs),
        "mmd": float(distances.mean()),
    }
