"""Hydrants, cones, bins, mailboxes, bollards, barriers, traffic lights, signs, fences and barrels."""

from collections.abc import Sequence

import numpy as np
from manifold3d import CrossSection

from procedural.assembly import Assembly
from procedural.colors import PALETTE, TIRE, TRIM, Color, sample_color
from procedural.geometry import (
    extrude_profile,
    make_block,
    make_box,
    make_column,
    make_disc,
    make_ellipsoid,
    make_panel,
    make_rod,
)
from procedural.sampling import choose

WHITE, METAL = PALETTE["white"], PALETTE["metal"]


def _start_assembly(rng: np.random.Generator, nouns: list[str], color_names: Sequence[str]) -> tuple[Assembly, Color]:
    name, color = sample_color(rng, color_names)
    return Assembly(nouns, name), color


def _build_hydrant(rng: np.random.Generator) -> Assembly:
    names = ("red",) * 4 + ("yellow", "blue", "green")
    assembly, color = _start_assembly(rng, ["fire hydrant", "hydrant", "fireplug"], names)
    radius, height, cap_color = rng.uniform(0.12, 0.16), rng.uniform(0.55, 0.7), choose(rng, (color, WHITE, METAL))
    assembly.add(make_column([(radius + 0.06, 0), (radius + 0.06, 0.06), (radius, 0.08), (radius, height)]), color)
    assembly.add(make_disc(radius + 0.04, height - 0.03, height + 0.03), color)
    assembly.add(make_ellipsoid((0, 0, height + 0.02), (radius - 0.005, radius - 0.005, 0.14), 32), cap_color)
    assembly.add(make_rod((0, 0, height), (0, 0, height + 0.21), 0.035), cap_color)
    has_front = rng.random() < 0.75
    for angle, size in [(0, 0.06), (180, 0.06), *([(-90, 0.075)] if has_front else [])]:
        parts = (
            (0, 0.06, size, color),
            (radius + 0.04, 0.085, size + 0.018, cap_color),
            (radius, 0.125, 0.03, cap_color),
        )
        for start, end, part_radius, part_color in parts:
            outlet = make_rod((start, 0, 0.68 * height), (radius + end, 0, 0.68 * height), part_radius, segments=20)
            assembly.add(outlet.rotate((0, 0, angle)), part_color)
    assembly.features += ["three outlets" if has_front else "two outlets", "a domed cap"]
    return assembly


def _build_cone(rng: np.random.Generator) -> Assembly:
    nouns = ["traffic cone", "cone", "road cone", "safety cone"]
    assembly, color = _start_assembly(rng, nouns, ("orange",) * 5 + ("red", "yellow", "green"))
    radius, top, height = rng.uniform(0.16, 0.22), rng.uniform(0.03, 0.05), rng.uniform(0.6, 0.8)
    assembly.add(make_block(radius + 0.07, radius + 0.07, 0, 0.05, 0.02), choose(rng, (color, TIRE)))
    assembly.add(make_column([(radius, 0.02), (top, height)]), color)
    stripes = choose(rng, (((0.45, 0.68),), ((0.28, 0.43), (0.58, 0.73))))
    for stripe in stripes:
        outline = [(radius + t * (top - radius) + 0.011, 0.02 + t * (height - 0.02)) for t in stripe]
        assembly.add(make_column(outline), WHITE)
    assembly.features += ["a white stripe" if len(stripes) == 1 else "two white stripes", "a square base"]
    return assembly


def _build_bin(rng: np.random.Generator) -> Assembly:
    nouns = ["trash can", "bin", "garbage can", "waste bin", "dustbin"]
    assembly, color = _start_assembly(rng, nouns, ("green", "green", "gray", "metal", "blue", "black", "red", "yellow"))
    radius, height, style = rng.uniform(0.25, 0.33), rng.uniform(0.7, 0.9), choose(rng, ("open", "lid", "wheels"))
    if style == "wheels":
        base = make_block(0.78 * radius, 0.8 * radius, 0.02, 0.1, 0.03)
        assembly.add((base + make_block(radius, radius, height - 0.1, height, 0.03)).hull(), color)
        lid = make_block(radius + 0.03, radius + 0.04, height - 0.03, height + 0.05, 0.025)
        assembly.add(lid, choose(rng, (color, TRIM)))
        assembly.add(make_block(0.7 * radius, 0.05, -0.02, 0.03).translate((0, radius + 0.06, height)), TRIM)
        start, end = (0.6 * radius, 0.75 * radius, 0.11), (radius + 0.03, 0.75 * radius, 0.11)
        assembly.add(make_rod(start, end, 0.11, segments=24), TIRE, mirror=True)
        assembly.add(make_rod(start, np.add(end, (0.02, 0, 0)), 0.055), METAL, mirror=True)
        assembly.features += ["wheels", "a lid"]
        return assembly
    taper = rng.uniform(0.75, 0.95)
    assembly.add(make_column([(taper * radius, 0.01), (radius, height - 0.01)]), color)
    for t in (0.0, *choose(rng, ((), (0.33, 0.63))), 0.95):
        assembly.add(make_disc(radius * (taper + t * (1 - taper)) + 0.022, t * height, (t + 0.05) * height), color)
    if style == "open":
        assembly.subtract(make_column([(taper * radius - 0.035, 0.08), (radius - 0.03, height + 0.01)]), TRIM)
        assembly.features.append("an open top")
    else:
        lid = make_column([(radius + 0.035, -0.02), (radius + 0.035, 0.02), (0.4 * radius, 0.09)])
        assembly.add(lid.translate((0, 0, height)), color)
        handle = make_block(0.1, 0.022, height, height + 0.17) - make_box((-0.065, -1, 0), (0.065, 1, height + 0.135))
        assembly.add(handle, TRIM)
        assembly.add(make_block(radius + 0.05, 0.07, 0.76 * height, 0.76 * height + 0.04), TRIM)
        assembly.features += ["a lid", "handles"]
    assembly.adjectives.append("round")
    return assembly


def _build_mailbox(rng: np.random.Generator) -> Assembly:
    names = ("red", "red", "blue", "blue", "green", "yellow", "black", "white")
    assembly, color = _start_assembly(rng, ["mailbox", "postbox", "letterbox"], names)
    has_post = rng.random() < 0.5
    x, bottom, top = (0.15, 0.65, 0.82) if has_post else (0.27, 0.16, rng.uniform(0.75, 0.95))
    x, y = np.multiply((x, 0.27), rng.uniform(0.85, 1.15, 2))
    assembly.add(make_panel(2 * x, top + x - bottom, y, True).translate((0, 0, bottom)), color)
    if has_post:
        door = make_panel(2 * x + 0.04, top + x - bottom + 0.04, 0.025, True)
        assembly.add(door.translate((0, 0.005 - y, bottom - 0.02)), color)
        assembly.add(make_ellipsoid((0, -y - 0.025, top + 0.04), 0.03), METAL)
        assembly.add(make_block(0.045, 0.045, 0, bottom + 0.03), PALETTE["wooden"])
        assembly.add(make_block(0.11, 0.2, bottom - 0.045, bottom + 0.02), PALETTE["wooden"])
        flag = [(-0.02, -0.06), (0.02, -0.06), (0.02, 0.16), (0.15, 0.16), (0.15, 0.26), (-0.02, 0.26)]
        flag_color = PALETTE["yellow" if assembly.color_name == "red" else "red"]
        assembly.add(extrude_profile(np.add(flag, (0, top)), "x", x - 0.01, x + 0.028), flag_color)
        assembly.features += ["a flag", "a wooden post"]
    else:
        leg = make_block(0.035, 0.035, 0, bottom + 0.03)
        for leg_y in (0.045 - y, y - 0.045):
            assembly.add(leg.translate((x - 0.045, leg_y, 0)), color, mirror=True)
        assembly.subtract(make_box((-0.7 * x, -1, top - 0.02), (0.7 * x, 0.05 - y, top + 0.08)), TIRE)
        assembly.add(make_block(0.55 * x, 0.025, 0.4, 0.65).translate((0, -y, 0)), WHITE)
        assembly.features += ["a mail slot", "four legs"]
    return assembly


def _build_bollard(rng: np.random.Generator) -> Assembly:
    names = ("black", "gray", "yellow", "red", "metal", "green")
    assembly, color = _start_assembly(rng, ["bollard", "post", "street post"], names)
    radius, has_ball = rng.uniform(0.085, 0.13), rng.random() < 0.5
    top = radius * (0.75 if has_ball else 1)
    assembly.add(make_column([(radius + 0.05, 0), (radius + 0.05, 0.06), (radius, 0.13), (top, 0.8)]), color)
    assembly.add(make_ellipsoid((0, 0, 0.86 if has_ball else 0.79), radius * (1 if has_ball else 0.99), 32), color)
    assembly.add(make_disc(top + 0.022, 0.64, 0.72), color if has_ball else WHITE)
    assembly.features.append("a ball on top" if has_ball else "a white band")
    return assembly


def _build_barrier(rng: np.random.Generator) -> Assembly:
    nouns, x = ["barrier", "road barrier", "roadblock", "barricade"], rng.uniform(0.7, 1.0)
    if rng.random() < 0.4:
        assembly, color = _start_assembly(rng, nouns, ("gray", "gray", "white", "red", "orange", "yellow"))
        half = np.array([(0.3, 0), (0.3, 0.12), (0.14, 0.32), (0.09, rng.uniform(0.7, 0.9))])
        assembly.add(extrude_profile([*half, *half[::-1] * (-1, 1)], "x", -x, x), color)
        assembly.subtract(make_box((0.35 * x, -1, -1), (0.65 * x, 1, 0.08)), color, mirror=True)
        assembly.features.append("a wide base")
        return assembly
    assembly, color = _start_assembly(rng, nouns, ("red", "orange", "yellow"))
    heights, stripe_color = choose(rng, ((0.7,), (0.36, 0.74))), TIRE if assembly.color_name == "yellow" else WHITE
    for solid in (make_block(0.04, 0.035, 0.02, 1.05), make_block(0.07, 0.28, 0, 0.08)):
        assembly.add(solid.translate((0.75 * x, 0.04, 0)), TRIM, mirror=True)
    for z in heights:
        assembly.add(make_box((-x, -0.025, z), (x, 0.025, z + 0.24)), color)
        for center in np.linspace(-0.62 * x, 0.62 * x, 3):
            stripe = np.array([(-0.22, -0.008), (0.08, -0.008), (0.22, 0.248), (-0.08, 0.248)]) * (x, 1) + (center, z)
            assembly.add(extrude_profile(stripe, "y", -0.04, 0.04), stripe_color)
    if rng.random() < 0.5:
        lamp = make_rod((0.75 * x, -0.01, 1.12), (0.75 * x, 0.09, 1.12), 0.1, segments=24)
        assembly.add(lamp, PALETTE["yellow"], mirror=True)
        assembly.features.append("warning lights")
    assembly.adjectives.append("striped")
    return assembly


def _add_pole(assembly: Assembly, height: float, color: Color) -> None:
    assembly.add(make_column([(0.22, 0), (0.22, 0.08), (0.1, 0.14), (0.055, 0.35), (0.055, height)]), color)


def _build_traffic_light(rng: np.random.Generator) -> Assembly:
    nouns = ["traffic light", "traffic signal", "stoplight"]
    assembly, color = _start_assembly(rng, nouns, ("black", "black", "yellow", "gray"))
    bottom, x, has_visors = rng.uniform(0.8, 1.4), rng.uniform(0.24, 0.28), rng.random() < 0.5
    _add_pole(assembly, bottom + 0.1, choose(rng, (color, TRIM)))
    assembly.add(make_block(x, 0.16, bottom, bottom + 1.2, rng.uniform(0.03, 0.08)), color)
    for index, lamp_color in enumerate(((0.15, 0.75, 0.3), (1.0, 0.72, 0.1), (0.92, 0.13, 0.1))):
        z = bottom + 0.23 + 0.36 * index
        if has_visors:
            tube = (make_disc(0.185, 0.1, 0.26) - make_disc(0.13, 0, 1)).rotate((90, 0, 0))
            assembly.add(tube.trim_by_plane((0, 0, 1), 0.02).translate((0, 0, z)), color)
        assembly.add(make_ellipsoid((0, -0.15, z), (0.14, 0.08, 0.14)), lamp_color)
    assembly.features += ["three lights", "visors" if has_visors else "a pole"]
    return assembly


def _build_sign(rng: np.random.Generator) -> Assembly:
    shape, side_count, angle, names = choose(
        rng,
        (
            ("octagonal", 8, 22.5, ("red",)),
            ("round", 32, 0, ("red", "blue")),
            ("triangular", 3, 90, ("yellow", "red")),
            ("diamond-shaped", 4, 0, ("yellow", "orange")),
            ("square", 4, 45, ("blue", "green")),
        ),
    )
    assembly, color = _start_assembly(rng, ["road sign", "sign", "traffic sign", "street sign"], names)
    radius, z = rng.uniform(0.4, 0.5) * (1.25 if side_count < 8 else 1), rng.uniform(1.3, 1.7)
    ink = TIRE if assembly.color_name in ("yellow", "orange") else WHITE
    _add_pole(assembly, z + 0.1, METAL)
    outline = CrossSection.circle(radius, side_count).rotate(angle)
    assembly.add(outline.extrude(0.13).rotate((90, 0, 0)).translate((0, -0.005, z)), ink)
    assembly.subtract(outline.offset(-0.055).extrude(1).rotate((90, 0, 0)).translate((0, -0.095, z)), color)
    if side_count == 8 or (shape, assembly.color_name) == ("round", "red"):
        symbol, feature = np.array([(-0.27, -0.065), (0.27, -0.065), (0.27, 0.065), (-0.27, 0.065)]), "a white bar"
    else:
        half = np.array([(0.06, -0.24), (0.06, 0.04), (0.18, 0.04)])
        arrow = np.array([*half, (0, 0.26), *half[::-1] * (-1, 1)])
        symbol, feature = arrow * 0.75 if side_count == 3 else choose(rng, (arrow, arrow[:, ::-1])), "an arrow"
    assembly.add(extrude_profile(np.add(symbol, (0, z)), "y", -0.133, -0.06), ink)
    assembly.adjectives.append(shape)
    assembly.features += [feature, "a pole"]
    return assembly


def _build_fence(rng: np.random.Generator) -> Assembly:
    has_pickets, x, height = rng.random() < 0.6, rng.uniform(0.8, 1.0), rng.uniform(0.8, 1.1)
    nouns = ["fence", "picket fence" if has_pickets else "rail fence", "garden fence", "fence section"]
    assembly, color = _start_assembly(rng, nouns, ("white", "white", "wooden", "wooden", "brown", "green", "black"))
    rail_count, post_top = 2 if has_pickets else int(rng.integers(2, 4)), choose(rng, ("ball", "cap"))
    assembly.add(make_block(0.07, 0.07, 0, height + 0.04).translate((x, 0, 0)), color, mirror=True)
    cap = make_ellipsoid((0, 0, 0.09), 0.085) if post_top == "ball" else make_block(0.095, 0.095, 0, 0.06)
    assembly.add(cap.translate((x, 0, height)), color, mirror=True)
    for z in np.linspace(0.25, 0.72, rail_count) * height:
        assembly.add(make_block(x, 0.03, z - 0.06, z + 0.06), color)
    picket = np.array([(-0.065, 0.05), (0.065, 0.05), (0.065, height - 0.1), (0, height), (-0.065, height - 0.1)])
    for center in np.linspace(-x, x, rng.integers(7, 9))[1:-1] if has_pickets else ():
        assembly.add(extrude_profile(np.add(picket, (center, 0)), "y", -0.065, -0.01), color)
    rails = "two rails" if rail_count == 2 else "three rails"
    assembly.features += ["pointed pickets" if has_pickets else rails, "two posts"]
    return assembly


def _build_barrel(rng: np.random.Generator) -> Assembly:
    is_wooden, radius = rng.random() < 0.5, rng.uniform(0.28, 0.35)
    nouns = ["barrel", "cask", "keg"] if is_wooden else ["barrel", "oil drum", "metal drum", "oil barrel"]
    names = ("wooden", "wooden", "brown") if is_wooden else ("blue", "red", "green", "yellow", "black", "orange")
    assembly, color = _start_assembly(rng, nouns, names)
    bulge, heights = rng.uniform(0.06, 0.1) if is_wooden else 0, np.linspace(0, 0.9, 11)
    radii = radius - bulge * (heights / 0.45 - 1) ** 2 + 0.4 * bulge
    assembly.add(make_column(list(zip(radii, heights, strict=False))), color)
    hoops = choose(rng, ((0.18, 0.72), (0.08, 0.28, 0.62, 0.82))) if is_wooden else (0.02, 0.31, 0.59, 0.88)
    for z in hoops:
        edges = np.add(z, (-0.03, 0.03) if is_wooden else (-0.022, 0.022))
        hoop = make_column(list(zip(np.interp(edges, heights, radii) + 0.016, edges, strict=False)))
        assembly.add(hoop, TRIM if is_wooden else color)
    assembly.subtract(make_disc(radii[-1] - 0.03, 0.865, 1), tuple(np.multiply(color, 0.88)))
    if not is_wooden:
        assembly.add(make_disc(0.045, 0.85, 0.895).translate((0, -0.55 * radius, 0)), METAL)
    assembly.features.append("metal hoops" if is_wooden else "ridges")
    return assembly


def generate_street_furniture(rng: np.random.Generator) -> Assembly:
    kinds = (
        _build_hydrant,
        _build_cone,
        _build_bin,
        _build_mailbox,
        _build_bollard,
        _build_barrier,
        _build_traffic_light,
        _build_sign,
        _build_fence,
        _build_barrel,
    )
    return choose(rng, kinds, (3, 2, 3, 2, 1, 2, 2, 2, 2, 2))(rng)
