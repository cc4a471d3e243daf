"""Shaded pictures of meshes, drawn by a small rasteriser that needs no display or GPU."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from voxcube.geometry.classes import class_colours, is_labelled, is_street
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.perspective import projected, view_axes
from voxcube.geometry.roads import roads_of
from voxcube.kernels.jit import compiled

CLAY = np.array([0.55, 0.68, 0.89], np.float32)
LIGHT = np.array([-0.45, 0.62, 0.64])  # to the right, up and towards the viewer
SUPERSAMPLING = 2
OCCLUSION_TAPS = 12
# The view from the street.
EYE, LOOKING_UP, FOCAL = 1.8, math.radians(9), 0.7  # metres above the road, an angle, and a share of the width
CREASES_AT, HAZE = 6.0, 300.0  # metres: where creases are as dark as in `draw`, and where colours are half lost
SUN = np.array([-0.55, 0.76, 0.35])
SKY, HORIZON = np.array([188, 214, 244], np.float32), np.array([244, 247, 251], np.float32)


@compiled
def _rasterise(points: np.ndarray, faces: np.ndarray, depth: np.ndarray, shade: np.ndarray, seen: np.ndarray) -> None:
    """Keep the nearest face at each pixel. `points` are in pixels: right, up and towards the viewer."""
    size = len(depth)
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        ax, ay, az = points[a, 0], points[a, 1], points[a, 2]
        ux, uy, uz = points[b, 0] - ax, points[b, 1] - ay, points[b, 2] - az
        vx, vy, vz = points[c, 0] - ax, points[c, 1] - ay, points[c, 2] - az
        nx, ny, nz = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
        if nz == 0:
            continue
        unit = math.copysign(1 / math.sqrt(nx * nx + ny * ny + nz * nz), nz)  # both sides are lit alike
        light = 0.36 + 0.14 * nz * unit + 0.62 * max((nx * LIGHT[0] + ny * LIGHT[1] + nz * LIGHT[2]) * unit, 0.0)
        for y in range(max(math.ceil(ay + min(0.0, uy, vy)), 0), min(math.floor(ay + max(0.0, uy, vy)) + 1, size)):
            for x in range(max(math.ceil(ax + min(0.0, ux, vx)), 0), min(math.floor(ax + max(0.0, ux, vx)) + 1, size)):
                s, t = ((x - ax) * vy - (y - ay) * vx) / nz, ((y - ay) * ux - (x - ax) * uy) / nz
                z = az + s * uz + t * vz
                if min(s, t, 1 - s - t) >= -1e-9 and z > depth[y, x]:
                    depth[y, x], shade[y, x], seen[y, x] = z, light, face


@compiled
def darken_creases(depth: np.ndarray, shade: np.ndarray) -> None:
    """Ambient occlusion: darken a pixel that lies behind the midpoint of two opposite ones near it."""
    size = len(depth)
    for tap in range(OCCLUSION_TAPS):
        radius = size * 0.03 * (tap + 1) / OCCLUSION_TAPS
        dx, dy = round(radius * math.cos(2.4 * tap)), round(radius * math.sin(2.4 * tap))
        for y in range(abs(dy), size - abs(dy)):
            for x in range(abs(dx), size - abs(dx)):
                if shade[y, x] > 0:
                    behind = (depth[y + dy, x + dx] + depth[y - dy, x - dx]) / 2 - depth[y, x]
                    shade[y, x] *= 1 - min(max(behind / radius, 0.0), 1.0) * 0.7 / OCCLUSION_TAPS


@compiled
def _relight(points: np.ndarray, faces: np.ndarray, seen: np.ndarray, shade: np.ndarray) -> None:
    """Shade the `seen` faces by their true normals, which perspective hides from `_rasterise`. The eye is at 0."""
    for pixel in range(len(seen)):
        a, b, c = faces[seen[pixel], 0], faces[seen[pixel], 1], faces[seen[pixel], 2]
        ux, uy, uz = points[b, 0] - points[a, 0], points[b, 1] - points[a, 1], points[b, 2] - points[a, 2]
        vx, vy, vz = points[c, 0] - points[a, 0], points[c, 1] - points[a, 1], points[c, 2] - points[a, 2]
        nx, ny, nz = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
        away = nx * points[a, 0] + ny * points[a, 1] + nz * points[a, 2]
        unit = math.copysign(1 / math.sqrt(nx * nx + ny * ny + nz * nz), -away)
        shade[pixel] = 0.72 + 0.36 * (nx * SUN[0] + ny * SUN[1] + nz * SUN[2]) * unit


def rasterised(points: np.ndarray, faces: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each [side, side], the lowest row first: depths, shades (0 where there is nothing), and faces."""
    depth, shade = np.full((side, side), -np.inf, np.float32), np.zeros((side, side), np.float32)
    seen = np.empty((side, side), np.int32)
    _rasterise(points, np.ascontiguousarray(faces, np.int32), depth, shade, seen)
    return depth, shade, seen


def _colours(mesh: Mesh, faces: np.ndarray, points: np.ndarray) -> np.ndarray:
    """At `points` [N, 3] on `faces` [N]: the mesh's own, or else those of its classes, or else clay."""
    if "colour" in mesh.attribute_names:
        return 0.88 * mesh.keeping({"colour"}).attributes_at(faces, points)["colour"]
    if is_labelled(mesh):
        return class_colours(mesh.keeping({"semantic"}).attributes_at(faces, points)["semantic"], mesh.classes)
    return CLAY


def draw(mesh: Mesh, size: int = 768, azimuth: float = 32.0, elevation: float = 24.0) -> Image.Image:
    """An orthographic view on white, fitted to the mesh. At an azimuth of 0 the viewer looks along +Y."""
    view = Mesh(mesh.in_unit_box().vertices @ view_axes(math.radians(azimuth), math.radians(elevation)), mesh.faces)
    side = size * SUPERSAMPLING
    points = (view.vertices - view.bounds.mean(0)) * (0.88 * side / view.extents[:2].max()) + (side - 1) / 2
    depth, shade, seen = rasterised(points, mesh.faces, side)
    darken_creases(depth, shade)
    y, x = np.nonzero(shade)
    colours = _colours(replace(mesh, vertices=points), seen[y, x], np.stack([x, y, depth[y, x]], 1))
    pixels = np.full((side, side, 3), 255, np.uint8)
    pixels[side - 1 - y, x] = 255 * np.minimum(colours * shade[y, x, None] ** 0.8, 1)
    return Image.fromarray(pixels).reduce(SUPERSAMPLING)


def from_above(mesh: Mesh, size: int = 768) -> Image.Image:
    """Steep enough to show the roads, but not so steep as to hide the walls."""
    return draw(mesh, size, azimuth=12.0, elevation=58.0)


def from_street(mesh: Mesh, size: int = 768, standing: tuple[np.ndarray, float] | None = None) -> Image.Image:
    """In perspective, along the longest clear road of a scene in metres.

    `standing` is another place [3] on the ground, and a heading in radians from +X towards +Y.
    """
    place, heading = standing or roads_of(mesh).outlook()
    side, focal = size * SUPERSAMPLING, FOCAL * size * SUPERSAMPLING
    points = (mesh.vertices - np.add(place, [0, 0, EYE])) @ view_axes(heading - math.pi / 2, -LOOKING_UP)
    screen, faces, sources = projected(points, mesh.faces, focal, side)
    nearness, shade, seen = rasterised(screen, faces, side)
    drawn = np.flatnonzero(shade)
    shown, lights = sources.take(seen.take(drawn)), np.empty(len(drawn), np.float32)
    _relight(points, np.ascontiguousarray(mesh.faces, np.int32), shown, lights)
    shade.put(drawn, lights)
    darken_creases(nearness * (CREASES_AT * focal), shade)
    (y, x), distances = np.divmod(drawn, side), 1 / nearness.take(drawn)
    struck = np.stack([*((each - (side - 1) / 2) * distances / focal for each in (x, y)), -distances], 1)
    haze = (distances / (distances + HAZE))[:, None]
    colours = _colours(replace(mesh, vertices=points), shown, struck) * shade.take(drawn)[:, None]
    pixels = np.linspace(2 * HORIZON - SKY, SKY, side).clip(0, HORIZON).astype(np.uint8)[:, None].repeat(side, 1)
    pixels.reshape(-1, 3)[drawn] = 255 * np.minimum(colours, 1) * (1 - haze) + HORIZON * haze
    return Image.fromarray(pixels[::-1]).reduce(SUPERSAMPLING)


def contact_sheet(pictures: Sequence[Image.Image], columns: int) -> Image.Image:
    """Pictures of one size, row by row."""
    width, height = pictures[0].size
    sheet = Image.new("RGB", (width * min(columns, len(pictures)), height * -(-len(pictures) // columns)), "white")
    for index, picture in enumerate(pictures):
        sheet.paste(picture, (index % columns * width, index // columns * height))
    return sheet


def picture(mesh: Mesh, size: int = 768) -> Image.Image:
    """What a `.png` of the mesh shows. A street scene's is twice as wide: from above, and from the street."""
    return contact_sheet([from_above(mesh, size), from_street(mesh, size)], 2) if is_street(mesh) else draw(mesh, size)
