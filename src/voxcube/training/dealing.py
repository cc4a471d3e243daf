"""Splitting a batch among ranks and micro-batches, so that none waits long for another."""

import heapq

import numpy as np


def dealt(costs: np.ndarray, parts: int) -> list[np.ndarray]:
    """The places in `costs` that fall to each part. The dearest go first, each to the lightest part that has room."""
    room, hands = -(-len(costs) // parts), [list[int]() for _ in range(parts)]
    lightest = [(0.0, 0, part) for part in range(parts)]  # a heap of (cost, examples, part)
    for place in np.argsort(-costs, kind="stable").tolist():
        cost, count, part = heapq.heappop(lightest)
        hands[part].append(place)
        if count + 1 < room:
            heapq.heappush(lightest, (cost + float(costs[place]), count + 1, part))
    return [np.sort(np.array(hand, int)) for hand in hands]
