"""A connected network of streets."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

REACH = 100.0  # streets run this far from the middle, past the town's corners
PACE = 4.0  # metres between a street's points


@dataclass(frozen=True)
class Side:
    """From the lane outwards: a strip for parking bays or a verge, perhaps of no depth, and then the sidewalk."""

    strip: str  # "none", "verge", or bays "along" or "across" the street
    depth: float
    walk: float


@dataclass(frozen=True, eq=False)
class Street:
    points: np.ndarray  # [N, 2], evenly spaced
    half: float  # of the carriageway's width
    sides: dict[int, Side]  # 1 is the left, and -1 the right

    @cached_property
    def stations(self) -> np.ndarray:
        return np.cumsum(np.linalg.norm(np.diff(self.points, axis=0, prepend=self.points[:1]), axis=1))

    @cached_property
    def headings(self) -> np.ndarray:
        return np.unwrap(np.arctan2(*np.gradient(self.points, axis=0).T[::-1]))

    def edge(self, side: int) -> float:
        """From the middle to the back of the sidewalk."""
        return self.half + self.sides[side].depth + self.sides[side].walk

    def heading(self, station: float | np.ndarray) -> np.ndarray:
        return np.interp(station, self.stations, self.headings)

    def at(self, station: float | np.ndarray, left: float | np.ndarray = 0.0) -> np.ndarray:
        """[..., 2]: so far along it, and so far to its left."""
        x, y = (np.interp(station, self.stations, column) for column in self.points.T)
        heading = self.heading(station)
        return np.array([x - left * np.sin(heading), y + left * np.cos(heading)]).T

    def band(self, inner: float, outer: float, start: float = 0.0, end: float = np.inf) -> np.ndarray:
        """[N, 4, 2]: quadrilaterals that cover it between two offsets to the left."""
        end = min(end, self.stations[-1])
        stations = np.r_[start, self.stations[(self.stations > start + 0.01) & (self.stations < end - 0.01)], end]
        if np.ptp(self.headings) < 1e-9:
            stations = np.linspace(start, end, 2 + int((end - start) / 24))
        a, b = self.at(stations, inner), self.at(stations, outer)
        return np.stack([a[:-1], a[1:], b[1:], b[:-1]], 1)

    def nearest(self, place: np.ndarray) -> tuple[float, float]:
        """The distance from `place` to its nearest point, and that point's station."""
        distances = np.hypot(*(self.points - place).T)
        return distances.min(), self.stations[distances.argmin()]


def _offsets(first: float, spacing: tuple[float, float], rng: np.random.Generator) -> np.ndarray:
    offsets = first + np.r_[-np.cumsum(rng.uniform(*spacing, 4))[::-1], 0, np.cumsum(rng.uniform(*spacing, 4))]
    return offsets[abs(offsets) < 0.85 * REACH]


def centre_lines(spacing: tuple[float, float], rng: np.random.Generator) -> list[np.ndarray]:
    """Through streets, the one nearest the middle first, and then the streets that join them."""
    square = rng.random() < 0.6
    turn = (rng.normal(0, 0.04) * (rng.random() < 0.65)) if square else rng.uniform(-np.pi / 4, np.pi / 4)
    bend = rng.choice([-1, 1]) / rng.uniform(170, 500) if not square and rng.random() < 0.5 else 0.0
    first = np.clip(rng.normal(0, 4.5), -9.5, 9.5) if rng.random() < 0.85 else rng.choice([-1, 1]) * rng.uniform(12, 30)
    through = _offsets(first, spacing, rng)
    ends = [((-REACH, v), (REACH, v)) for v in sorted(through, key=lambda v: abs(v - first))]
    bounds = np.r_[-REACH - 10, through, REACH + 10]
    crossings = _offsets(rng.uniform(-45, 45), (1.1 * spacing[0], 1.35 * spacing[1]), rng)
    links = rng.random((len(crossings), len(bounds) - 1)) < 0.55
    # Within the town, each through street is joined to the next.
    links[rng.choice(np.flatnonzero(abs(crossings) <= 45), len(through) - 1), np.arange(1, len(through))] = True
    for u, built in zip(crossings, links, strict=True):
        skew = 0.0 if rng.random() < (0.85 if square else 0.5) else rng.normal(0, 0.13)
        for low, high in bounds[np.flatnonzero(np.diff(built, prepend=False, append=False))].reshape(-1, 2):
            ends.append(((u + skew * low, low), (u + skew * high, high)))
    lines = []
    for start, end in ends:
        u, v = np.linspace(start, end, 2 + int(np.linalg.norm(np.subtract(end, start)) / PACE)).T
        # Bending takes through streets to concentric arcs.
        places = u + 1j * v if not bend else 1j / bend - 1j * (1 / bend - v) * np.exp(1j * bend * u)
        lines.append((places * np.exp(1j * turn)).view(float).reshape(-1, 2))
    return lines


def corners(a: Street, b: Street, radius: float) -> list[np.ndarray]:
    """Quadrilaterals [N, 4, 2] that round the kerbs where street `b` meets or crosses street `a`."""
    gaps = np.linalg.norm(a.points[:, None] - b.points, axis=2)
    i, j = np.unravel_index(gaps.argmin(), gaps.shape)
    if gaps.min() > PACE:
        return []
    along = np.array([[np.cos(turn), np.sin(turn)] for turn in (a.headings[i], b.headings[j])])
    left = along[:, ::-1] * [-1, 1]
    offsets, found = (left * [a.points[i], b.points[j]]).sum(1), []
    for signs in np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]]):
        inner, centre = (np.linalg.solve(left, offsets + signs * np.add([a.half, b.half], r)) for r in (-1, radius))
        touching = centre - (radius + 0.1) * signs[:, None] * left
        if b.nearest(touching[1])[0] < b.half + PACE / 2 and 0 < b.nearest(touching[1])[1] < b.stations[-1]:
            spokes = np.linspace(*(touching - centre), 7)
            arc = centre + spokes * (radius + 0.1) / np.linalg.norm(spokes, axis=1, keepdims=True)
            found.append(np.stack([np.tile(inner, (6, 1)), arc[:-1], (arc[:-1] + arc[1:]) / 2, arc[1:]], 1))
    return found
