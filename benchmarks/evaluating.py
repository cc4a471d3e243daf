"""1-NNA, coverage and MMD under Chamfer distance for 1,000 against 1,000 shapes, beside SciPy's KD-trees."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from benchmarks.inputs import Inputs
from benchmarks.measure import Table, against, duration, peak_bytes, seconds, size
from voxcube.data.clouds import normalised
from voxcube.metrics import compare
from voxcube.metrics.chamfer import Chamfer

SHAPES, POINTS, TIMED_PAIRS = 1000, 2048, 1500


def run(inputs: Inputs) -> str:
    random, clouds = np.random.default_rng(0), []
    for index in range(2 * SHAPES):
        turn = Rotation.from_rotvec([0, 0, np.pi / 2 * random.integers(4)]).as_matrix()
        points = inputs.meshes[index // 2 % len(inputs.meshes)].sample(POINTS, random)
        clouds.append(normalised(points * random.uniform(0.6, 1, 3) @ turn))
    clouds = np.float32(random.permutation(clouds))
    trees = [KDTree(cloud) for cloud in clouds]
    pairs, all_pairs = random.integers(2 * SHAPES, size=(TIMED_PAIRS, 2)), SHAPES * (2 * SHAPES - 1)

    def by_trees(pair: np.ndarray) -> float:
        return sum(np.square(trees[a].query(clouds[b])[0]).mean() for a, b in (pair, pair[::-1]))

    start = time.perf_counter()
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        expected = list(threads.map(by_trees, pairs))
    theirs, chamfer = (time.perf_counter() - start) / TIMED_PAIRS, Chamfer(clouds)
    np.testing.assert_allclose(chamfer(pairs), expected, rtol=1e-4, atol=1e-9)
    a_pair = seconds(lambda: chamfer(pairs)) / TIMED_PAIRS
    compare(clouds[:9], clouds[9:18])
    start = time.perf_counter()
    peak = peak_bytes(lambda: compare(clouds[:SHAPES], clouds[SHAPES:]), torch.device("cpu"))
    whole = time.perf_counter() - start
    table = Table("Work", "voxcube", "KD-trees", "Lead", "Peak memory")
    table.add([f"One pair of {POINTS:,} points", duration(a_pair), duration(theirs), f"{theirs / a_pair:.0f}×", ""])
    scaled = f"{theirs * all_pairs / 60:.0f} min, scaled from {TIMED_PAIRS:,} pairs"
    table.add(
        [f"{SHAPES:,} against {SHAPES:,}", duration(whole), scaled, f"{theirs * all_pairs / whole:.0f}×", size(peak)]
    )
    return f"{table}\n\n{against('The lower lead', min(theirs / a_pair, theirs * all_pairs / whole), 5)}"
