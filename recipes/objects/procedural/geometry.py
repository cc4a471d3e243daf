"""Solid primitives that several categories share. Z is up and the front faces -Y."""

from collections.abc import Sequence

import numpy as np
from manifold3d import CrossSection, Manifold

Vector = Sequence[float] | np.ndarray
Points = Sequence[Vector] | np.ndarray


def make_box(lower: Vector, upper: Vector) -> Manifold:
    return Manifold.cube(np.subtract(upper, lower)).translate(lower)


def make_rounded_box(lower: Vector, upper: Vector, radius: float, segments: int = 12) -> Manifold:
    """`segments=4` gives a chamfer."""
    radius = min(radius, 0.499 * float(np.subtract(upper, lower).min()))
    corners = make_box(np.add(lower, radius), np.subtract(upper, radius)).to_mesh().vert_properties
    sphere = Manifold.sphere(radius, segments).to_mesh().vert_properties
    return Manifold.hull_points((corners[:, None] + sphere).reshape(-1, 3).astype(np.float64))


def make_rod(
    start: Vector, end: Vector, radius: float, end_radius: float | None = None, segments: int = 16
) -> Manifold:
    """A cylinder or cone from `start` to `end`. `segments=4` gives a square section of half-width `radius`."""
    x, y, z = direction = np.subtract(end, start)
    scale, spin = (2**0.5, 45) if segments == 4 else (1, 0)
    end_radius = radius if end_radius is None else end_radius
    rod = Manifold.cylinder(float(np.linalg.norm(direction)), scale * radius, scale * end_radius, segments)
    tilt, azimuth = np.degrees(np.arctan2(np.hypot(x, y), z)), np.degrees(np.arctan2(y, x))
    return rod.rotate((0, 0, spin - azimuth)).rotate((0, tilt, azimuth)).translate(start)


def _make_section(points: Points) -> CrossSection:
    return CrossSection.even_odd([np.asarray(points, np.float64)])


def extrude_profile(points: Points, axis: str, start: float, end: float) -> Manifold:
    """Extrude a polygon along `axis`. Its points are (y, z) for "x", (x, z) for "y" and (x, y) for "z"."""
    prism = _make_section(points).extrude(end - start).translate((0, 0, start))
    return prism.transform(np.eye(3, 4)[{"x": [2, 0, 1], "y": [0, 2, 1], "z": [0, 1, 2]}[axis]])


def revolve_profile(points: Points, segments: int = 32) -> Manifold:
    """Revolve a polygon of (radius, z) points about the Z axis."""
    return _make_section(points).revolve(segments)


def make_ellipsoid(center: Vector, radii: Vector | float, segments: int = 24) -> Manifold:
    return Manifold.sphere(1, segments).scale(np.broadcast_to(radii, 3)).translate(center)


def make_sweep(path: np.ndarray, radii: np.ndarray, widths: np.ndarray | None = None, segments: int = 16) -> Manifold:
    """Sweep an ellipse along `path` of (x, z) points. Its semi-axes are `radii` in the XZ plane and `widths` in Y."""
    tangents = np.gradient(path, axis=0)
    normals = tangents[:, ::-1] * (1, -1) / np.linalg.norm(tangents, axis=1, keepdims=True)
    half_widths = radii if widths is None else widths

    def bend_vertices(vertices: np.ndarray) -> np.ndarray:
        index = np.rint(vertices[:, 2]).astype(int)
        x, z = (path[index] + normals[index] * (vertices[:, 0] * radii[index])[:, None]).T
        return np.stack([x, vertices[:, 1] * half_widths[index], z], axis=1)

    return CrossSection.circle(1, segments).extrude(len(path) - 1, len(path) - 2).warp_batch(bend_vertices)


def make_leaf(length: float, half_width: float, thickness: float, start_angle: float, end_angle: float) -> Manifold:
    outline = np.array([0.25, 0.5, 0.8, 0.97, 1, 0.93, 0.76, 0.5, 0.15])
    radii = thickness * (0.5 + 0.2 * outline)
    return make_sweep(compute_arc(length, start_angle, end_angle), radii, np.maximum(half_width * outline, radii), 8)


def make_teardrop(radius: float, height: float, exponent: float) -> Manifold:
    """A smooth crown on z = 0. `exponent=0` gives an ellipsoid; larger values narrow the top."""
    angles = np.linspace(0, np.pi, 17)
    heights = (1 - np.cos(angles)) / 2
    radii = np.sin(angles).round(9) * (1.15 - heights) ** exponent
    return revolve_profile(np.stack([radius * radii / radii.max(), height * heights], axis=1))


def make_rounded_hull(centers: Points, radius: float) -> Manifold:
    """The convex hull of spheres at `centers` and at their reflections in X."""
    points = np.concatenate([centers, np.array(centers) * (-1, 1, 1)])
    sphere = Manifold.sphere(radius, 12).to_mesh().vert_properties
    return Manifold.hull_points((points[:, None] + sphere).reshape(-1, 3))


def make_column(outline: Points) -> Manifold:
    """Revolve an `outline` of (radius, z) points, closed along the axis."""
    return revolve_profile([(0, outline[0][1]), *outline, (0, outline[-1][1])])


def make_disc(radius: float, bottom: float, top: float) -> Manifold:
    return make_rod((0, 0, bottom), (0, 0, top), radius, segments=32)


def make_block(half_width: float, half_depth: float, bottom: float, top: float, radius: float = 0) -> Manifold:
    """A box centered on the Z axis, with edges rounded by `radius`."""
    lower, upper = (-half_width, -half_depth, bottom), (half_width, half_depth, top)
    return make_rounded_box(lower, upper, radius, 8) if radius else make_box(lower, upper)


def make_panel(width: float, height: float, half_depth: float, is_arched: bool) -> Manifold:
    """A rectangle or an arch that stands on the origin, extruded along Y."""
    radius = width / 2
    arch = [(radius * np.cos(angle), height - radius + radius * np.sin(angle)) for angle in np.linspace(0, np.pi, 13)]
    top = arch if is_arched else [(radius, height), (-radius, height)]
    return extrude_profile([(-radius, 0), (radius, 0), *top], "y", -half_depth, half_depth)


def compute_arc(length: float, start_angle: float, end_angle: float, count: int = 9) -> np.ndarray:
    """Return `count` (x, z) points from the origin. The angles are elevations of the tangent, in degrees."""
    angles = np.radians(np.linspace(start_angle, end_angle, count - 1))
    steps = np.stack([np.cos(angles), np.sin(angles)], axis=1) * length / (count - 1)
    return np.concatenate([[(0, 0)], np.cumsum(steps, axis=0)])
