"""Lays out one town: streets, then buildings and their yards, and then what stands by the kerb and in the gardens."""

import itertools
import math
import tomllib
from pathlib import Path

import numpy as np
import shapes
from ground import HALF, Ground, rolling
from kit import Part
from plot import Plot, Spot, Taken
from scipy.spatial import KDTree
from streets import Side, Street, centre_lines, corners

from voxcube.geometry.mesh import Mesh

STYLES = tomllib.loads(Path(__file__).with_name("styles.toml").read_text("utf-8"))
STRIP_DEPTHS = {"none": (0.0, 0.0), "verge": (1.4, 3.0), "along": (2.0, 2.3), "across": (4.4, 5.2)}
HECTARES = (2 * HALF) ** 2 / 1e4
SOLID = Taken.BUILDING | Taken.THING
ANYTHING = SOLID | Taken.STREETS | Taken.DRIVE | Taken.LANE


class Town:
    def __init__(self, kit: dict[str, list[Part]], number: int) -> None:
        self.kit, self.rng = kit, np.random.default_rng([number, 1024])
        self.style = STYLES[self.pick({name: style["share"] for name, style in STYLES.items()})]
        self.plot = Plot(Ground(rolling(self.rng), self.rng.uniform(0.12, 0.18)))
        self.density, self.parked = self.rng.beta(1.0, 0.6), self.draw("parked")
        self.built, self.green = self.by_density("built"), self.by_density("green")
        self.streets = [self.street(line) for line in centre_lines(self.style["spacing"], self.rng)]

    def mesh(self) -> Mesh:
        self.pave()
        sides = [(street, side) for street in self.streets for side in (1, -1)]
        for step, (street, side) in itertools.product((self.frontage, self.kerbside), sides):
            step(street, side)
        self.infill()
        self.gardens()
        return self.plot.mesh()

    def pick(self, weights: dict[str, float]) -> str:
        running = np.cumsum(list(weights.values()))
        return list(weights)[np.searchsorted(running, self.rng.random() * running[-1])]

    def draw(self, name: str) -> float:
        return self.rng.uniform(*self.style[name])

    def by_density(self, name: str) -> float:
        """Mostly set by the town's density, so that towns differ widely in how much they hold."""
        return float(np.interp(self.density + self.rng.normal(0, 0.15), [0, 1], self.style[name]))

    def chance(self, share: float) -> bool:
        return self.rng.random() < share

    def part(self, role: str, scale: float | list[float] = 1.0, spread: float = 0.0) -> Part:
        """One of the kit's, perhaps mirrored, and stretched by up to `spread` along each axis."""
        scales = np.multiply(scale, self.rng.uniform(1 - spread, 1 + spread, 3)) * [self.rng.choice([-1, 1]), 1, 1]
        return shapes.stretched(self.kit[role][self.rng.integers(len(self.kit[role]))], scales)

    def street(self, line: np.ndarray) -> Street:
        strips = [self.pick(self.style["strips"]) for _ in range(2)]
        left, right = (Side(strip, self.rng.uniform(*STRIP_DEPTHS[strip]), self.draw("walk")) for strip in strips)
        return Street(line, self.draw("width") / 2, {1: left, -1: right})

    def others(self, street: Street) -> int:
        """The plan's bits for all streets but this one."""
        return Taken.STREETS & ~(Taken.FIRST_STREET << self.streets.index(street))

    def beside(self, street: Street, side: int, station: float, offset: float) -> Spot:
        """With its −Y towards the street."""
        return Spot(street.at(station, side * offset), float(street.heading(station)) + math.pi * (side < 0))

    def span(self, street: Street) -> tuple[float, float]:
        """The stations between which it is in or near the town."""
        near = street.stations[abs(street.points).max(1) < HALF + 18]
        return (near[0], near[-1]) if len(near) else (0.0, 0.0)

    def pave(self) -> None:
        for index, street in enumerate(self.streets):
            lanes, whole = street.band(-street.half, street.half), street.band(-street.edge(-1), street.edge(1))
            self.plot.ground.paint("road", lanes)
            self.plot.ground.paint("walk", whole)
            self.plot.take(lanes, Taken.LANE)
            self.plot.take(whole, Taken.FIRST_STREET << index)
        for a, b in itertools.combinations(self.streets, 2):
            room = min(street.edge(side) - street.half for street in (a, b) for side in (1, -1))
            for quads in corners(a, b, min(self.rng.uniform(3, 6), 2.2 * room)):
                self.plot.ground.paint("road", quads)
                self.plot.take(quads, Taken.LANE)

    def building(self, kind: str, longest: float) -> Part:
        rng, storeys = self.rng, round(self.by_density("storeys") + self.rng.uniform(-0.45, 0.45))
        if kind in ("row", "slab"):
            return shapes.house(min(rng.uniform(18, 60), longest), rng.uniform(9.5, 13), storeys, kind == "row", rng)
        if kind == "plain":
            return shapes.house(rng.uniform(8.5, 16), rng.uniform(8, 12), min(storeys, 3), self.chance(0.9), rng)
        if kind == "shed":
            return shapes.house(rng.uniform(3.2, 9), rng.uniform(5, 6.5), 1, self.chance(0.4), rng)
        if kind == "block":
            part = self.part(kind, 1.05, 0.06)
            part = shapes.stretched(part, np.array([1.1, max(1, rng.uniform(9.5, 12) / part.mesh.extents[1]), 1]))
            return shapes.terrace(part, max(1, min(int(rng.integers(2, 5)), int(longest / part.mesh.extents[0]))))
        return self.part(kind, [1.4, 1.3, 1.0] if kind == "works" else [1.0, 1.0, 0.95], 0.1)

    def erect(self, part: Part, spot: Spot, room: float) -> bool:
        """Build it if it keeps off the streets, and `room` from other buildings."""
        length, depth = 2 * abs(part.mesh.bounds[:, :2]).max(0)
        fits = self.plot.free(spot.box(length - 1.5, depth - 1.5), ANYTHING)
        if not fits or not self.plot.free(spot.box(length + 2 * room, depth + 2 * room), Taken.BUILDING):
            return False
        self.plot.put(part, spot, "building")
        self.plot.take(spot.box(length, depth), Taken.BUILDING)
        return True

    def room_ahead(self, street: Street, side: int, station: float, setback: float) -> float:
        """How long a building from here on may be."""
        for length in range(2, 62, 2):
            spot = self.beside(street, side, station + length - 1, street.edge(side) + setback + 6)
            if not self.plot.free(spot.box(2.2, 10), ANYTHING):
                return length - 2.0
        return 60.0 if np.ptp(street.headings) < 1e-9 else 26.0

    def frontage(self, street: Street, side: int) -> None:
        """Lot after lot. Neighbours mostly agree on their kind and on how far back they stand."""
        (station, end), paved, kind = self.span(street), self.chance(self.style["paved"]), ""
        while station < end:
            if not kind or self.chance(0.3):
                kind, setback = self.pick(self.style["buildings"]), float(self.rng.choice(self.style["setbacks"]))
            longest = self.room_ahead(street, side, station, setback)
            if longest < 8:
                station += 1.5
                continue
            if kind == "lot" or self.chance(0.025):
                station += self.car_park(street, side, station, longest) + 2
                kind = ""
                continue
            part = self.building(kind, longest)
            part = part if part.mesh.extents[0] < longest + 1 else self.building("row", longest)
            (length, depth, _), gap = part.mesh.extents, self.rng.uniform(0.75, 1.25) * self.by_density("gap")
            front = -part.floors[..., 1].min() if kind in ("row", "slab", "plain") else depth / 2
            bulge = abs(street.heading(station + length) - street.heading(station)) * length / 8
            line = self.beside(street, side, station + length / 2, street.edge(side))
            if self.chance(self.built):
                self.erect(part, line.moved(0, setback + front + bulge), 0.4)
            if paved or setback < 1:
                self.plot.ground.paint("paving", line.moved(0, setback / 2).box(length + 2 * gap, setback + 4))
            if setback >= 1:
                self.boundary(line, length, setback)
            self.passage(self.beside(street, side, station + length + gap / 2, street.edge(side)), gap, setback + depth)
            station += length + gap

    def boundary(self, line: Spot, length: float, setback: float) -> None:
        """What parts a front yard from the sidewalk, and what grows in it."""
        kind, rng = self.pick(self.style["fronts"]), self.rng
        if not self.chance(0.3 + self.green):
            return
        if kind == "bushes":
            for x in rng.uniform(-length / 2, length / 2, int(length / 2.5)):
                self.bush(line.moved(x, rng.uniform(0.7, max(setback - 0.7, 0.8))), ANYTHING)
        elif kind != "none":
            self.barrier(kind, line, length, setback - 0.3)
            if kind == "wall" and setback > 2 and self.chance(0.5):
                self.barrier("hedge", line.moved(0, 0.7), length, setback - 1)
        if setback >= 3:
            for x in rng.uniform(-length / 2, length / 2, rng.poisson(length / 14)):
                self.bush(line.moved(x, rng.uniform(1.5, setback - 0.8)), ANYTHING)
            if self.chance(0.6 * self.green):
                self.tree(line.moved(rng.uniform(-0.5, 0.5) * length, 0.45 * setback), ANYTHING, 0.7)

    def barrier(self, kind: str, line: Spot, length: float, widest: float) -> None:
        """A hedge, a bed of shrubs, a wall or a fence, on the +Y side of a line."""
        rng = self.rng
        if kind == "hedge":
            part = shapes.hedge(
                length, min(rng.uniform(0.7, 1.6), widest), rng.uniform(0.9, 2.4), rng.random() ** 2, rng
            )
        elif kind == "bed":
            part = shapes.hedge(
                length, min(rng.uniform(1.2, 3), widest), rng.uniform(0.35, 1.0), rng.uniform(0.5, 1), rng
            )
        else:
            part = shapes.wall(
                length, *((0.3, rng.uniform(0.5, 1.3)) if kind == "wall" else (0.16, rng.uniform(1, 1.9)))
            )
        width = part.mesh.extents[1]
        spot = line.moved(0, width / 2 + 0.05)
        if self.plot.free(spot.box(length - 0.5, max(width - 0.6, 0.1)), ANYTHING):
            self.plot.put(part, spot, "vegetation" if kind in ("hedge", "bed") else "fence")
            self.plot.take(spot.box(length, max(width, 0.3)), Taken.THING)

    def passage(self, line: Spot, gap: float, depth: float) -> None:
        """Between two lots: a driveway, perhaps with a car, or a hedge or a fence."""
        drive = line.moved(0, depth / 2 + 0.3).box(min(gap - 0.8, 3.4), depth)
        if gap > 3.2 and self.chance(0.65) and self.plot.free(drive, ANYTHING):
            self.plot.ground.paint("paving", line.moved(0, depth / 2 - 0.2).box(min(gap, 4.2), depth + 1))
            self.plot.take(drive, Taken.DRIVE)
            self.plot.take(line.moved(0, -3).box(3, 6), Taken.DRIVE)
            if self.chance(0.55):
                self.car(line.moved(0, self.rng.uniform(3, max(3, depth - 4)), math.pi * self.rng.integers(2)), False)
        elif self.chance(0.7 * self.green):
            length = depth + self.rng.uniform(0, 8)
            self.barrier(
                self.pick({"hedge": 3, "fence": 1}), line.moved(0.5, length / 2 + 0.4, math.pi / 2), length, 1.2
            )

    def car_park(self, street: Street, side: int, station: float, longest: float) -> float:
        """Two rows of bays about an aisle that leaves the street. Returns its length along the street."""
        depth, verge = self.rng.uniform(13, 24), street.edge(side) - street.half + 1.5
        line = self.beside(street, side, station + 8, street.edge(side) + 1.5)
        area = line.moved(0, depth / 2).box(16, depth)
        if longest < 16 or not self.plot.free(area, ANYTHING):
            return 0.0
        for quads in (area, line.moved(0, -verge / 2).box(5.5, verge + 1)):
            self.plot.ground.paint("road", quads)
            self.plot.take(quads, Taken.DRIVE)
        self.plot.take(line.moved(0, depth / 2).box(17.5, depth + 1.5), Taken.DRIVE)
        for y, x in itertools.product(np.arange(1.5, depth - 1.2, 2.6), (-5.4, 5.4)):
            if self.chance(self.parked):
                self.car(line.moved(x, y, self.rng.choice([-0.5, 0.5]) * math.pi), True)
        return 16.0

    def car(self, spot: Spot, on_road: bool, avoid: int = 0, lorries: float = 0.0) -> None:
        part = self.part(self.pick({"car": 9, "van": 1, "lorry": lorries}), 1.0, 0.05)
        spot, (width, length, _) = spot.moved(0, 0, self.rng.normal(0, 0.02)), part.mesh.extents
        if self.plot.free(spot.box(width, length + 0.4), SOLID | avoid):
            self.plot.put(part, spot, "vehicle", on_road)
            self.plot.take(spot.box(width, length), Taken.THING)

    def bush(self, spot: Spot, avoid: int) -> None:
        part = self.part("bush", math.exp(self.rng.uniform(-0.6, 0.65)), 0.3)
        if self.plot.free(area := spot.box(*0.7 * part.mesh.extents[:2]), avoid):
            self.plot.put(part, spot, "vegetation")
            self.plot.take(area, Taken.THING)

    def tree(self, spot: Spot, avoid: int, scale: float = 1.0, conifers: float = 0.2) -> None:
        """As large as the room for its crown allows."""
        role, scale = (
            self.pick({"tree": 1 - conifers, "conifer": conifers}),
            scale * self.rng.uniform(0.75, 1.1 + 0.35 * self.density),
        )
        if not self.plot.free(spot.box(0.6, 0.6), avoid):
            return
        spot, grown = spot.moved(0, 0, self.rng.uniform(0, math.tau)), self.part(role, scale, 0.12)
        if role == "tree":  # those by the street are pruned so that people and cars pass beneath
            grown = shapes.high_crowned(grown, self.rng.uniform(0, 1.2) + 1.0 * (not conifers))
        for shrunk in ([1.0, 1.0, 1.0], [0.7, 0.7, 0.85], [0.5, 0.5, 0.7]):
            part = shapes.stretched(grown, np.array(shrunk))
            crown = spot.moved(*part.mesh.bounds.mean(0)[:2]).box(*0.72 * part.mesh.extents[:2])
            if self.plot.free(crown, Taken.BUILDING | Taken.CROWN | (avoid if role == "conifer" else 0)):
                self.plot.put(part, spot, "vegetation")
                self.plot.take(crown, Taken.CROWN | (Taken.THING if role == "conifer" else 0))
                self.plot.take(spot.box(0.8, 0.8), Taken.THING)
                return

    def strip(self, street: Street, side: int) -> None:
        """Bays of parked cars between planted islands, or a grass verge with trees."""
        own, (station, end), rng = street.sides[side], self.span(street), self.rng
        inner, outer, planted = street.half, street.half + own.depth, self.chance(0.2 + 0.8 * self.green)
        pitch, spaces = {"along": (5.6, (1, 5)), "across": (2.55, (2, 7)), "verge": (8.0, (1, 3))}[own.strip]
        while station < end:
            count, island = int(rng.integers(*spaces)), rng.uniform(1.8, 4.0) * (own.strip != "verge")
            stop = station + count * pitch
            near = street.band(side * inner, side * outer, max(station - 2, 0), stop + island + 2)
            drives = street.band(side * inner, side * outer, station, stop + island)
            blocked = not self.plot.free(drives, Taken.DRIVE) and self.chance(0.7)
            if stop + island > street.stations[-1] or not self.plot.free(near, self.others(street)) or blocked:
                station += 1.0
                continue
            if own.strip == "verge":
                self.plot.ground.paint("verge", street.band(side * (inner - 0.5), side * outer, station, stop))
            else:
                self.plot.ground.paint("road", bays := street.band(side * (inner - 0.5), side * outer, station, stop))
                self.plot.take(bays, Taken.LANE)
            for at in station + pitch * (np.arange(count) + 0.5):
                spot = self.beside(
                    street, side, at + rng.normal(0, 0.03 * pitch), (inner + outer) / 2 + rng.normal(0, 0.1)
                )
                if own.strip == "verge" and planted:
                    self.tree(spot, SOLID | Taken.DRIVE, conifers=0)
                elif own.strip != "verge" and self.chance(self.parked + 0.1):
                    self.car(spot.moved(0, 0, math.pi * (-0.5 if own.strip == "along" else rng.integers(2))), True)
            if island and planted:
                self.island(self.beside(street, side, stop + island / 2, (inner + outer) / 2), island, own.depth)
            station = stop + island

    def island(self, spot: Spot, length: float, depth: float) -> None:
        self.plot.ground.paint("verge", spot.box(length, depth))
        if self.chance(0.75):
            self.tree(spot, Taken.BUILDING, conifers=0)
        if self.chance(0.75):
            bed = shapes.hedge(
                length - 0.2, depth - 0.2, self.rng.uniform(0.3, 1.0), self.rng.uniform(0.5, 1), self.rng
            )
            self.plot.put(bed, spot, "vegetation")
            self.plot.take(spot.box(length - 0.6, depth - 0.4), Taken.THING)

    def kerbside(self, street: Street, side: int) -> None:
        own, (start, end), others, rng = street.sides[side], self.span(street), self.others(street), self.rng
        if own.depth:
            self.strip(street, side)
        parking = own.strip in ("none", "verge") and street.half > 2.6 and (side < 0 or street.half > 3.5)
        for station in np.arange(start + 3, end - 3, rng.uniform(5.4, 6.2)):
            if parking and self.chance(self.parked):
                spot = self.beside(street, side, station + rng.normal(0, 0.25), street.half - rng.uniform(1.05, 1.3))
                self.car(spot.moved(0, 0, -math.pi / 2), True, others | Taken.DRIVE)
            if self.chance(0.012 * street.half):
                spot = self.beside(street, side, station, max(1.2, (street.half - 2.2 * parking) / 2))
                self.car(spot.moved(0, 0, -math.pi / 2), True, lorries=1.0)
        kerb = street.half + (own.depth if own.strip != "verge" else 0) + 0.45
        if own.strip == "none" and own.walk > 2.2 and self.chance(0.6 * self.green):
            for station in np.arange(start, end, rng.uniform(9, 15)):
                self.tree(self.beside(street, side, station, kerb + 0.3), SOLID | others | Taken.LANE, conifers=0)
        lamps = np.arange(start + rng.uniform(0, 25), end, rng.uniform(22, 34)) if side > 0 or street.half > 4 else []
        signs, bins = (rng.uniform(start, end, rng.poisson((end - start) / every)) for every in (45, 130))
        for role, stations, offset in (
            ("lamp", lamps, kerb),
            ("sign", signs, kerb),
            ("clutter", bins, street.edge(side) - 0.4),
        ):
            for station in stations:
                spot, part = self.beside(street, side, station, offset), self.part(role, 1.0, 0.1)
                area = spot.box(*(part.mesh.extents[:2] if role == "clutter" else (0.5, 0.5)))
                if self.plot.free(area, SOLID | Taken.LANE | Taken.DRIVE | (Taken.CROWN if role == "lamp" else 0)):
                    self.plot.put(part, spot, "other" if role == "clutter" else "pole")
                    self.plot.take(area, Taken.THING)

    def anywhere(self, each_hectare: float) -> list[Spot]:
        """Random places off the streets, each square to the nearest street."""
        places = self.rng.uniform(-HALF - 4, HALF + 4, (round(each_hectare * HECTARES), 2))
        places = places[self.plot.taken_at(places) & ANYTHING == 0]
        nearest = KDTree(np.concatenate([street.points for street in self.streets])).query(places)[1]
        return list(map(Spot, places, np.concatenate([street.headings for street in self.streets])[nearest]))

    def infill(self) -> None:
        """Buildings and sheds inside the blocks."""
        kinds = {kind: weight for kind, weight in self.style["buildings"].items() if kind != "lot"}
        for spot in self.anywhere(2 * self.by_density("infill")):
            if self.plot.free(spot.box(12, 12), ANYTHING):
                part = self.building("shed" if self.chance(0.15) else self.pick(kinds), 22.0)
                spot = spot.moved(0, 0, self.rng.integers(4) * math.pi / 2)
                if self.erect(part, spot, 2.5) and self.chance(self.style["paved"]):
                    self.plot.ground.paint("paving", spot.box(*part.mesh.extents[:2] + 8))

    def gardens(self) -> None:
        tries = self.by_density("trees")
        for spot in self.anywhere(tries):
            self.tree(spot, ANYTHING, 1.2)
        for spot in self.anywhere(tries / 5):
            line = spot.moved(0, 0, self.rng.integers(2) * math.pi / 2)
            self.barrier("hedge", line, self.rng.uniform(6, 18), 2.0)
        for spot in self.anywhere(tries / 2):
            self.bush(spot, ANYTHING)
