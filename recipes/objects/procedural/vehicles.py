"""Cars, vans, buses and trucks. The front is at y = 0 and the wheels stand on z = 0."""

from dataclasses import dataclass, replace

import numpy as np
from manifold3d import Manifold

from procedural.assembly import Assembly
from procedural.colors import GLASS, PAINT_NAMES, PALETTE, TIRE, TRIM, Color, sample_color
from procedural.geometry import make_box, make_rod, make_rounded_box, make_rounded_hull, revolve_profile
from procedural.sampling import choose

LIGHT: Color = (1.0, 0.95, 0.70)


@dataclass(frozen=True)
class Body:
    length: float
    half_width: float
    wheel_radius: float
    belt_height: float  # of the lower edge of the cabin
    cabin_height: float
    cabin_range: tuple[float, ...]  # windshield base, roof front, roof rear, rear window base; fractions of length
    window_count: int  # per side

    @property
    def unit(self) -> float:
        """The minimum thickness of a part."""
        return 0.02 * self.length

    @property
    def floor_height(self) -> float:
        return 0.72 * self.wheel_radius

    @property
    def roof_height(self) -> float:
        return self.belt_height + self.cabin_height


BODIES = {
    "sedan": Body(4.3, 0.95, 0.41, 1.06, 0.62, (0.28, 0.41, 0.69, 0.81), 2),
    "hatchback": Body(3.7, 0.92, 0.40, 1.04, 0.66, (0.27, 0.42, 0.81, 0.93), 2),
    "sports car": Body(4.3, 1.0, 0.39, 0.92, 0.48, (0.31, 0.48, 0.66, 0.86), 1),
    "SUV": Body(4.4, 1.0, 0.50, 1.30, 0.68, (0.29, 0.37, 0.89, 0.94), 3),
    "pickup truck": Body(4.9, 1.02, 0.50, 1.30, 0.70, (0.26, 0.34, 0.55, 0.57), 1),
    "van": Body(4.7, 1.02, 0.44, 1.20, 0.92, (0.14, 0.25, 0.94, 0.955), 3),
    "bus": Body(8.0, 1.3, 0.60, 1.62, 1.35, (0.035, 0.055, 0.96, 0.965), 5),
    "truck": Body(6.4, 1.2, 0.57, 1.50, 1.10, (0.04, 0.08, 0.27, 0.275), 1),
}
NOUNS = {
    "sedan": ["car", "sedan", "automobile", "family car", "saloon car"],
    "hatchback": ["car", "hatchback", "compact car", "city car", "automobile"],
    "sports car": ["sports car", "car", "race car", "coupe", "supercar"],
    "SUV": ["SUV", "car", "jeep", "off-road vehicle", "four-wheel drive"],
    "pickup truck": ["pickup truck", "pickup", "truck", "vehicle"],
    "van": ["van", "minivan", "vehicle"],
    "bus": ["bus", "coach", "passenger bus", "vehicle"],
    "truck": ["truck", "heavy truck", "vehicle"],
}


def _sample_body(rng: np.random.Generator, kind: str) -> Body:
    body = BODIES[kind]
    lift = rng.uniform(0.94, 1.12)
    cabin_range = np.add(body.cabin_range, rng.uniform(-0.025, 0.025) * np.less(body.cabin_range, 0.9))
    if kind in ("bus", "truck"):
        hood = choose(rng, (0.0, 0.13))
        cabin_range = np.add(body.cabin_range, hood * np.less(body.cabin_range, 0.9))
    extra_windows = int(rng.integers(2)) if kind in ("bus", "pickup truck") else 0
    return replace(
        body,
        length=body.length * rng.uniform(0.92, 1.08),
        half_width=body.half_width * rng.uniform(0.96, 1.05),
        wheel_radius=body.wheel_radius * lift,
        belt_height=body.belt_height * lift,
        cabin_height=body.cabin_height * rng.uniform(0.92, 1.12),
        cabin_range=tuple(cabin_range),
        window_count=body.window_count + extra_windows,
    )


def _make_shell(body: Body, radius: float, nose_height: float, taper: float) -> Manifold:
    x, bottom, top = body.half_width - radius, body.floor_height + radius, body.belt_height - radius
    tail_drop = 0.06 if 0.7 < body.cabin_range[3] < 0.9 else 0.0
    sections = [
        (x * taper, radius, nose_height - radius),
        (x, 0.11 * body.length, top - 0.4 * (body.belt_height - nose_height)),
        (x, body.cabin_range[0] * body.length + 0.05, top),
        (x, 0.88 * body.length, top),
        (x * (1 + taper) / 2, body.length - radius, top - tail_drop),
    ]
    return make_rounded_hull([(x, y, z) for x, y, height in sections for z in (bottom, max(height, bottom))], radius)


def _make_window(quad: np.ndarray, start: float, end: float, offset: float) -> Manifold:
    """A cutter from `offset` outside `quad` (lower pair, then upper pair), over the fractions `start` to `end`."""
    normal = np.cross(quad[1] - quad[0], quad[2] - quad[0])
    normal /= np.linalg.norm(normal)
    corners = np.concatenate([quad[::2] + fraction * (quad[1::2] - quad[::2]) for fraction in (start, end)])
    outward = normal * (1, 1, 0) / np.linalg.norm(normal[:2]) ** 2
    return Manifold.hull_points(np.concatenate([corners + offset * outward, corners + (offset + 0.3) * outward]))


def _add_cabin(assembly: Assembly, body: Body, color: Color, taper: float, glazed_count: int) -> None:
    radius = 1.25 * body.unit
    base_front, roof_front, roof_rear, base_rear = np.multiply(body.cabin_range, body.length)
    x, bottom, top = body.half_width - radius - 0.07, body.belt_height - 0.1, body.roof_height - radius
    lower = np.array([(x, base_front, bottom), (x, base_rear, bottom)])
    upper = np.array([(x - taper, roof_front, top), (x - taper, roof_rear, top)])
    assembly.add(make_rounded_hull([*lower, *upper], radius), color)
    span = upper - lower
    side = np.concatenate([lower + span * 0.17 / (top - bottom), upper - span * 0.02 / (top - bottom)])
    offset, pillar = radius - 0.75 * body.unit, body.unit / (roof_rear - roof_front)
    step = (1 + 0.4 * pillar) / body.window_count
    for index in range(glazed_count):
        start = 0.3 * pillar + index * step
        assembly.subtract(_make_window(side, start, start + step - pillar, offset), GLASS, mirror=True)
    mirrored = side * (-1, 1, 1)
    assembly.subtract(_make_window(np.array([mirrored[0], side[0], mirrored[2], side[2]]), 0.03, 0.97, offset), GLASS)
    rear = np.array([side[1], mirrored[1], side[3], mirrored[3]])
    assembly.subtract(_make_window(rear, 0.05, 0.95, offset), GLASS)


def _make_arch(body: Body, y: float, radius: float, inner: float, outer: float) -> Manifold:
    """A cylinder around the axle at `y`. `inner` and `outer` are offsets from the side of the body."""
    start, end = ((body.half_width + offset, y, body.wheel_radius) for offset in (inner, outer))
    return make_rod(start, end, radius, segments=20)


def _add_fenders(assembly: Assembly, body: Body, axles: list[float], color: Color) -> None:
    for y in axles:
        fender = _make_arch(body, y, body.wheel_radius + 2 * body.unit, 0.07 - 0.95 * body.wheel_radius, 0.06)
        assembly.add(fender.trim_by_plane((0, 0, 1), body.floor_height + 0.03), color, mirror=True)


def _add_wheels(assembly: Assembly, rng: np.random.Generator, body: Body, axles: list[float]) -> None:
    radius, outer, width = body.wheel_radius, body.half_width + 0.07, 0.95 * body.wheel_radius
    rim, bevel, depth = radius * rng.uniform(0.52, 0.66), 0.16 * radius, 0.75 * body.unit
    tire = revolve_profile(
        [
            (0, -width),
            (radius, -width),
            (radius, -bevel),
            (radius - bevel, 0),
            (rim, 0),
            (rim - 0.02, -depth),
            (0, -depth),
        ],
        20,
    )
    hub = revolve_profile(
        [
            (0, -2 * depth),
            (rim + 0.02, -2 * depth),
            (rim + 0.02, 0.01 - depth),
            (0.5 * rim, 0.01 - depth),
            (0.36 * rim, 0),
            (0, 0),
        ],
        20,
    )
    hub_color = PALETTE[choose(rng, ("metal", "white"), (3, 1))]
    for y in axles:
        for solid, color in ((tire, TIRE), (hub, hub_color)):
            assembly.add(solid.rotate((0, 90, 0)).translate((outer, y, radius)), color, mirror=True)


def _add_fascia(assembly: Assembly, rng: np.random.Generator, body: Body, nose_height: float, taper: float) -> None:
    """Add the bumpers, grille and lights."""
    unit, x, rear = body.unit, body.half_width * taper, body.length
    bumper_top, bumper_color = body.floor_height + 2.1 * unit, choose(rng, (TRIM, PALETTE["metal"]))
    z = max(nose_height - 2.5 * unit, bumper_top + 0.8 * unit)
    assembly.subtract(make_box((-0.36 * x, -1, z - 0.9 * unit), (0.36 * x, 0.8 * unit, z + 0.8 * unit)), TIRE)
    for start, end in ((-0.9 * unit, 3.2 * unit), (rear - 3.2 * unit, rear + 0.9 * unit)):
        bumper = make_rounded_box((-x - 0.02, start, body.floor_height - 0.02), (x + 0.02, end, bumper_top), unit, 8)
        assembly.add(bumper, bumper_color)
    if rng.random() < 0.45:
        assembly.add(make_rod((0.68 * x, -0.5 * unit, z), (0.68 * x, 3 * unit, z), 1.35 * unit), LIGHT, mirror=True)
        assembly.features.append("round headlights")
    else:
        light = make_rounded_box((0.46 * x, -0.4 * unit, z - 0.8 * unit), (0.9 * x, 3 * unit, z + unit), 0.04, 4)
        assembly.add(light, LIGHT, mirror=True)
    z = body.belt_height - 3 * unit
    tail_light = make_box((0.5 * x, rear - 3 * unit, z - 0.7 * unit), (0.9 * x, rear + 0.4 * unit, z + 0.8 * unit))
    assembly.add(tail_light, (0.62, 0.06, 0.06), mirror=True)


def _add_spoiler(assembly: Assembly, body: Body, color: Color) -> None:
    x, y, z = 0.9 * body.half_width, body.length - 0.25, body.belt_height + 0.2
    assembly.add(make_box((0.5 * x, y - 0.12, z - 0.5), (0.5 * x + 0.13, y + 0.08, z + 0.03)), TRIM, mirror=True)
    assembly.add(make_rounded_box((-x, y - 0.2, z), (x, y + 0.24, z + 1.1 * body.unit), 0.04, 4), color)
    assembly.features.append("a spoiler")


def _add_roof_part(assembly: Assembly, body: Body, feature: str, half_width: float) -> None:
    front, rear = body.cabin_range[1] * body.length + 0.1, body.cabin_range[2] * body.length - 0.1
    unit, z, middle = body.unit, body.roof_height, (front + rear) / 2
    if feature == "a roof rack":
        rail = make_box((half_width - 1.3 * unit, front, z - 0.03), (half_width, rear, z + 1.2 * unit))
        assembly.add(rail, TRIM, mirror=True)
        for y in np.linspace(front + 0.2, rear - 0.2, 3 if rear - front > 1.7 else 2):
            x = half_width + 0.02
            assembly.add(make_box((-x, y - 0.6 * unit, z - 0.02), (x, y + 0.6 * unit, z + 1.8 * unit)), TRIM)
    elif feature == "a sunroof":
        x = 0.75 * half_width
        assembly.subtract(make_box((-x, front + 0.08, z - 0.75 * unit), (x, front + 0.6, z + 1)), GLASS)
    elif feature == "a light bar":
        for sign, name in ((1, "red"), (-1, "blue")):
            lamp = make_rounded_box((-0.04, front + 0.1, z - 0.06), (0.9 * half_width, front + 0.42, z + 0.18), 0.05, 4)
            assembly.add(lamp.scale((sign, 1, 1)), PALETTE[name])
    else:
        x, y = (0.3, 0.15) if feature == "a taxi sign" else (0.8 * half_width, 0.25 * (rear - front))
        box = make_rounded_box((-x, middle - y, z - 0.12), (x, middle + y, z + 2.3 * unit), unit, 8)
        assembly.add(box, LIGHT if feature == "a taxi sign" else PALETTE["metal"])
    assembly.features.append(feature)


def _add_cargo(assembly: Assembly, rng: np.random.Generator, body: Body) -> None:
    front, rear = (body.cabin_range[3] + 0.045) * body.length, body.length + 0.05
    x, bottom, top = body.half_width + 0.06, body.belt_height - 0.12, body.roof_height + rng.uniform(0.2, 0.7)
    color = PALETTE[choose(rng, ("white", "metal", assembly.color_name), (2, 1, 2))]
    kind = choose(rng, ("box truck", "tanker truck", "dump truck"), (3, 1, 1))
    if kind == "box truck":
        assembly.add(make_rounded_box((-x, front, bottom), (x, rear, top), 0.1, 8), color)
        assembly.nouns.append("delivery truck")
    elif kind == "tanker truck":
        radius, length = 0.8 * x, rear - front
        tank = revolve_profile(
            [
                (0, 0),
                (0.7 * radius, 0.08),
                (radius, 0.35),
                (radius, length - 0.35),
                (0.7 * radius, length - 0.08),
                (0, length),
            ],
            24,
        )
        assembly.add(tank.rotate((-90, 0, 0)).translate((0, front, bottom + 0.8 * radius)), color)
        for y in (front + 0.3 * length, front + 0.7 * length):
            assembly.add(make_rod((0, y, bottom + radius), (0, y, bottom + 1.8 * radius + 0.15), 0.3), TRIM)
    else:
        top = body.roof_height - 0.1
        assembly.add(make_rounded_box((-x, front, bottom), (x, rear, top), 0.08, 4), color)
        assembly.subtract(make_box((0.2 - x, front + 0.2, bottom + 0.3), (x - 0.2, rear - 0.2, top + 1)), TRIM)
    assembly.nouns.insert(1, kind)
    assembly.features.append({"box truck": "a cargo box", "tanker truck": "a tank", "dump truck": "an open bed"}[kind])


def _add_equipment(assembly: Assembly, rng: np.random.Generator, kind: str, body: Body, color: Color) -> None:
    if kind == "truck":
        _add_cargo(assembly, rng, body)
    elif kind == "pickup truck":
        x, front, rear = body.half_width - 0.06, body.cabin_range[3] * body.length + 0.06, body.length - 0.05
        top, floor = body.belt_height + 0.17, 2 * body.wheel_radius + 2.1 * body.unit
        assembly.add(make_rounded_box((-x, front, floor - 0.05), (x, rear, top), 0.04, 4), color)
        assembly.subtract(make_box((0.17 - x, front + 0.2, floor), (x - 0.17, rear - 0.17, top + 1)), TRIM)
        assembly.features.append("an open cargo bed")
    elif kind == "SUV" and rng.random() < 0.5:
        z = body.belt_height - 0.25
        assembly.add(make_rod((0, body.length - 0.3, z), (0, body.length + 0.26, z), 0.4, segments=24), TIRE)
        assembly.add(make_rod((0, body.length, z), (0, body.length + 0.3, z), 0.2), PALETTE["metal"])
        assembly.features.append("a spare tire")
    elif rng.random() < {"sports car": 0.7, "sedan": 0.15}.get(kind, 0):
        _add_spoiler(assembly, body, choose(rng, (color, TRIM)))


def generate_vehicle(rng: np.random.Generator) -> Assembly:
    kind = choose(rng, list(BODIES), (5, 3, 4, 3, 3, 2, 2, 3))
    body, is_heavy = _sample_body(rng, kind), kind in ("bus", "truck")
    color_name, color = sample_color(rng, PAINT_NAMES)
    adjectives = {"hatchback": ["small"], "sports car": ["low", "sleek"], "bus": ["long"], "truck": ["big"]}
    assembly = Assembly(list(NOUNS[kind]), color_name, adjectives.get(kind, []))
    roundness, taper = rng.random(), rng.uniform(0.95, 0.99) if is_heavy else rng.uniform(0.84, 0.96)
    nose_height = body.belt_height * (1 - min(body.cabin_range[0], 0.3) * rng.uniform(0.2, 0.6))
    if abs(roundness - 0.5) > 0.25 and kind != "sports car":
        assembly.adjectives.append("rounded" if roundness > 0.5 else "boxy")
    assembly.add(_make_shell(body, 0.09 + 0.13 * roundness, nose_height, taper), color)
    overhang = body.wheel_radius + body.length * rng.uniform(0.085, 0.105)
    axles = [overhang, body.length - overhang]
    if kind == "truck" and rng.random() < 0.5:
        axles.append(axles[1] - 2 * body.wheel_radius - 1.2 * body.unit)
        assembly.features.append("six wheels")
    elif body.wheel_radius > 0.115 * body.length:
        assembly.features.append("big wheels")
    if kind == "sports car" or rng.random() < 0.5:
        _add_fenders(assembly, body, axles, color if kind in ("sports car", "sedan") else choose(rng, (color, TRIM)))
    has_white_roof = color_name not in ("white", "beige") and kind != "truck" and rng.random() < 0.18
    assembly.features += ["a white roof"] if has_white_roof else []
    is_panel_van = kind == "van" and rng.random() < 0.45
    assembly.nouns += ["delivery van", "cargo van"] if is_panel_van else ["minibus"] if kind == "van" else []
    cabin_taper = body.half_width * (0.05 if is_heavy else rng.uniform(0.08, 0.2))
    cabin_color = PALETTE["white"] if has_white_roof else color
    _add_cabin(assembly, body, cabin_color, cabin_taper, 1 if is_panel_van else body.window_count)
    for y in axles:
        arch = _make_arch(body, y, body.wheel_radius + body.unit, 0.12 - 0.95 * body.wheel_radius, 0.3)
        assembly.subtract(arch, TIRE, mirror=True)
    _add_fascia(assembly, rng, body, nose_height, taper)
    _add_equipment(assembly, rng, kind, body, color)
    roof_parts = {
        "sedan": ["a sunroof", "a taxi sign", "a light bar"],
        "SUV": ["a roof rack"],
        "bus": ["a roof box"],
        "hatchback": ["a sunroof", "a roof rack"],
        "van": ["a roof rack", "a roof box", "a light bar"],
    }
    if kind in roof_parts and rng.random() < 0.45:
        roof_half_width = body.half_width - cabin_taper - 1.25 * body.unit - 0.07
        _add_roof_part(assembly, body, choose(rng, roof_parts[kind]), roof_half_width)
    _add_wheels(assembly, rng, body, axles)
    return assembly
