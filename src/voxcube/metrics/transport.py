"""Earth mover's distances: the exact one, and the soft matching that published tables use."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from voxcube.kernels.jit import thread_count

TEMPERATURES = (*(4.0**power for power in range(7, -2, -1)), 0.0)  # inverse, and for a longest side near 1
QUANTILES = 64


class ExactEmd:
    """The mean distance between the points of the best one-to-one assignment."""

    def __init__(self, clouds: np.ndarray) -> None:
        self.clouds = clouds

    def _between(self, pair: np.ndarray) -> float:
        from scipy.optimize import linear_sum_assignment
        from scipy.spatial.distance import cdist

        costs = cdist(*self.clouds[pair])
        return costs[linear_sum_assignment(costs)].mean()

    def __call__(self, pairs: np.ndarray) -> np.ndarray:
        with ThreadPoolExecutor(thread_count()) as threads:
            return np.fromiter(threads.map(self._between, pairs), np.float64, len(pairs))

    def bounds(self) -> np.ndarray:
        """[S, S], each at most the distance. Along one axis the best assignment is by rank, and three axes combine."""
        from scipy.spatial.distance import pdist, squareform
        from scipy.spatial.transform import Rotation

        count = self.clouds.shape[1]
        starts = np.unique(np.arange(QUANTILES) * count // QUANTILES)
        best = 0.0
        for turn in Rotation.from_rotvec(np.pi / 4 * np.eye(4, 3)).as_matrix():
            ranked = np.add.reduceat(np.sort(self.clouds @ turn, 1), starts, 1) / count
            best = np.maximum(best, sum(pdist(ranked[..., axis], "cityblock") ** 2 for axis in range(3)))
        return squareform(np.sqrt(best)).astype(np.float32)


class SoftEmd(ExactEmd):
    """The mean squared distance under Fan et al.'s approximate matching. It runs on a GPU where there is one."""

    def __call__(self, pairs: np.ndarray) -> np.ndarray:
        import torch

        device, found = "cuda" if torch.cuda.is_available() else "cpu", []
        batch = max(1, (1 << (28 if device == "cuda" else 20)) // self.clouds.shape[1] ** 2)
        for first in range(0, len(pairs), batch):
            a, b = torch.from_numpy(self.clouds[pairs[first : first + batch]]).to(device).unbind(1)
            squared = torch.cdist(a, b).square_()  # [pairs, P, P]
            supply, demand = torch.ones_like(squared[..., :1]), torch.ones_like(squared[:, :1])
            cost, affinity = squared.new_zeros(len(a)), torch.empty_like(squared)
            for sharpness in TEMPERATURES:
                torch.mul(squared, -sharpness, out=affinity).clamp_(min=-60).exp_()  # denormals would be slow
                offered = supply / (affinity @ demand.mT + 1e-9)
                bid = (offered.mT @ affinity) * demand
                accepted = (demand / (bid + 1e-9)).clamp(max=1) * demand
                supply, demand = (supply - offered * (affinity @ accepted.mT)).relu(), (demand - bid).relu()
                cost += (offered.mT @ affinity.mul_(squared) @ accepted.mT).flatten()
            found.append(cost.cpu().numpy() / self.clouds.shape[1])
        return np.concatenate(found)

    def bounds(self) -> np.ndarray:
        """Any full matching costs at least the best one, and a mean square is at least the mean's square."""
        return super().bounds() ** 2
