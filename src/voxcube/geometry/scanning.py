"""A simulated spinning LiDAR, with the faults of a real one.

Its rays share an origin and form a grid of beams and columns. So each triangle is tested against only the
rays within its range of angles, and the time is that of the faces plus that of the rays.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from voxcube.geometry.classes import is_labelled, vertices_in
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.points import Points
from voxcube.geometry.roads import roads_of
from voxcube.geometry.scans import Scan
from voxcube.kernels.jit import compiled, inlined

SOLID, FOLIAGE, VEHICLE = LAYERS = range(3)  # a ray may pass through the last two, so each has its own hits
NEAREST = 0.5  # metres


@dataclass(frozen=True)
class Sensor:
    elevations: tuple[float, ...]  # of the beams, in degrees
    columns: int
    height: float  # metres above the ground
    max_range: float
    noise: float = 0.02  # standard deviation of a range, in metres
    dropout: float = 0.02  # share of returns lost at random
    tilt: tuple[float, float] = (0.0, 0.0)  # roll and pitch, in degrees
    realism: float = 1.0  # scales what foliage, glass, dark paint and grazing angles do; 0 for exact surfaces

    def rotation(self, heading: float) -> np.ndarray:
        """[3, 3]: from its own frame (x ahead, z up) to the scene's. `heading` is in radians from +X towards +Y."""
        roll, pitch = np.radians(self.tilt)
        (cr, cp, ch), (sr, sp, sh) = np.cos([roll, pitch, heading]), np.sin([roll, pitch, heading])
        turned = np.array([[ch, -sh, 0], [sh, ch, 0], [0, 0, 1]])
        return turned @ [[cp, 0, sp], [0, 1, 0], [-sp, 0, cp]] @ [[1, 0, 0], [0, cr, -sr], [0, sr, cr]]


def _beams(count: int, *angles: float) -> tuple[float, ...]:
    """Equally many beams between each angle and the next."""
    return tuple(np.interp(np.linspace(0, len(angles) - 1, count), range(len(angles)), angles).tolist())


# Close to the sensors of those datasets, whose exact angles differ from unit to unit.
SENSORS = {
    "kitti": Sensor(_beams(64, -24.3, -8.6, 2.4), 2048, 1.73, 80.0, noise=0.025),
    "nuscenes": Sensor(_beams(32, -30.67, 10.67), 1084, 1.84, 80.0),
    "waymo": Sensor(_beams(64, -17.6, -9.6, -4.0, -0.5, 2.4), 2650, 2.18, 75.0, noise=0.01),
    "argoverse": Sensor(_beams(64, -25.0, -8.0, -3.7, -1.3, 1.3, 5.0, 15.0), 1800, 1.95, 200.0),
    "dense": Sensor(_beams(128, -22.5, 22.5), 2048, 1.9, 120.0, noise=0.015),
}


def random_sensor(rng: np.random.Generator) -> Sensor:
    """Half are close to KITTI's. The rest are variants of the others, or have a pattern of their own."""
    kind = rng.random()
    if kind < 0.5:
        sensor, height = SENSORS["kitti"], rng.uniform(1.65, 1.85)
    elif kind < 0.85:
        sensor, height = list(SENSORS.values())[rng.integers(1, len(SENSORS))], rng.uniform(1.5, 2.4)
    else:
        beams = _beams(rng.choice([16, 32, 40, 64, 96]), rng.uniform(-32, -15), rng.uniform(-8, -2), rng.uniform(2, 20))
        sensor, height = Sensor(beams, 1600, 0.0, rng.uniform(50, 120)), rng.uniform(1.5, 2.4)
    angles = np.array(sensor.elevations)
    angles += rng.normal(0, 0.3) + rng.normal(0, 0.15, len(angles)) * np.gradient(angles)
    return replace(
        sensor,
        elevations=tuple(angles.tolist()),
        columns=round(sensor.columns * rng.uniform(0.88, 1.08)),
        height=height,
        noise=sensor.noise * rng.uniform(0.5, 1.5),
        dropout=0.15 * rng.random() ** 3,
        tilt=(rng.normal(0, 0.7), rng.normal(0, 0.7)),
        realism=rng.uniform(0.5, 1.3),
    )


@inlined
def _cross(points: np.ndarray, a: int, b: int) -> tuple[float, float, float]:
    ax, ay, az, bx, by, bz = points[a, 0], points[a, 1], points[a, 2], points[b, 0], points[b, 1], points[b, 2]
    return ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx


@inlined
def _squared_gap(points: np.ndarray, a: int, b: int) -> float:
    """From the sensor's axis to an edge."""
    x, y, dx, dy = points[a, 0], points[a, 1], points[b, 0] - points[a, 0], points[b, 1] - points[a, 1]
    along = min(max(-(x * dx + y * dy) / (dx * dx + dy * dy + 1e-30), 0.0), 1.0)
    return (x + along * dx) ** 2 + (y + along * dy) ** 2


@compiled
def _cast(
    points: np.ndarray,  # [V, 3] in the sensor's frame
    azimuths: np.ndarray,  # [V] in columns
    faces: np.ndarray,
    layers: np.ndarray,  # [V]
    slopes: np.ndarray,  # [beams], rising
    bearings: np.ndarray,  # [columns, 2]
    reach: float,
    ranges: np.ndarray,  # [2, layers, rays]: of the two nearest hits
    struck: np.ndarray,  # [layers, rays]: the nearest face
    facing: np.ndarray,  # [2, layers, rays]: how much of its normal lies along the ray, and how much upwards
) -> None:
    columns = len(bearings)
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        near = math.sqrt(min(_squared_gap(points, a, b), _squared_gap(points, b, c), _squared_gap(points, c, a)))
        to_b, to_c = azimuths[b] - azimuths[a], azimuths[c] - azimuths[a]
        to_b, to_c = to_b - columns * np.rint(to_b / columns), to_c - columns * np.rint(to_c / columns)
        first = math.ceil(azimuths[a] + min(0.0, to_b, to_c) - 1e-6)
        last = math.floor(azimuths[a] + max(0.0, to_b, to_c) + 1e-6)
        if last - first >= columns // 2 - 1 or near < 1e-9:  # it surrounds the axis
            first, last, near = 0, columns - 1, 1e-9
        if first > last or near > reach:
            continue
        far = math.sqrt(max(_squared_gap(points, a, a), _squared_gap(points, b, b), _squared_gap(points, c, c)))
        low, high = min(points[a, 2], points[b, 2], points[c, 2]), max(points[a, 2], points[b, 2], points[c, 2])
        beam, top = np.searchsorted(slopes, min(low / near, low / far) - 1e-9), max(high / near, high / far) + 1e-9
        u, v, w, layer = _cross(points, b, c), _cross(points, c, a), _cross(points, a, b), layers[a]
        volume = u[0] * points[a, 0] + u[1] * points[a, 1] + u[2] * points[a, 2]
        area = math.sqrt((u[0] + v[0] + w[0]) ** 2 + (u[1] + v[1] + w[1]) ** 2 + (u[2] + v[2] + w[2]) ** 2)
        side = math.copysign(1.0, volume)
        while beam < len(slopes) and slopes[beam] <= top:
            secant = math.sqrt(1 + slopes[beam] ** 2)
            for turn in range(first, last + 1):
                column = turn + columns if turn < 0 else turn - columns if turn >= columns else turn
                x, y, z = side * bearings[column, 0], side * bearings[column, 1], side * slopes[beam]
                r, s, t = u[0] * x + u[1] * y + u[2] * z, v[0] * x + v[1] * y + v[2] * z, w[0] * x + w[1] * y + w[2] * z
                if min(r, s, t) < 0 or not r + s + t > 0:
                    continue
                ray, distance = beam * columns + column, abs(volume) * secant / (r + s + t)
                ranges[1, layer, ray] = min(ranges[1, layer, ray], max(ranges[0, layer, ray], distance))
                if distance < ranges[0, layer, ray]:
                    ranges[0, layer, ray], struck[layer, ray] = distance, face
                    facing[0, layer, ray] = (r + s + t) / (area * secant)
                    facing[1, layer, ray] = abs(u[2] + v[2] + w[2]) / area
            beam += 1


def _patches(places: np.ndarray, size: float, rng: np.random.Generator) -> np.ndarray:
    """[N] from 0 to 1: one random number for each box of a lattice."""
    cells = np.floor(places / size + rng.random(places.shape[1])).astype(np.int64)
    return rng.random(4093)[cells @ [1, 67, 1291][: places.shape[1]] % 4093]


def _through_foliage(entry: np.ndarray, leaving: np.ndarray, realism: float, rng: np.random.Generator) -> np.ndarray:
    """Ranges. The thicker the growth, the deeper a ray gets: centimetres in a trunk, and a metre in a crown."""
    thickness = (leaving - entry).clip(0, 6)
    depth = rng.exponential(realism * rng.uniform(0.03, 0.12), len(entry)) * thickness
    passes = rng.random(len(entry)) < realism * rng.uniform(0.0, 0.15) * (thickness > 0.7)
    return np.where(passes, np.inf, entry + np.minimum(depth, thickness))


def _through_vehicles(
    ends: np.ndarray, struck: np.ndarray, realism: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Ranges, and which rays are lost. Glass loses a ray, or lets it reach the seats or the far side of the street."""
    (entry, leaving, square_on, level), (chance, fate, depth) = struck, rng.random((3, len(ends)))
    pane = (ends[:, 2] > 0.95) & (ends[:, 2] < 1.4) & (level < 0.9) & (_patches(ends, 0.3, rng) < 0.85)
    glass = pane & (chance < 0.85 * realism)
    beyond = np.where(fate < 0.8, entry + depth * np.minimum(leaving - entry, 2.0), np.inf)
    darkness = np.interp(_patches(ends[:, :2], 6.0, rng), [0, 0.5, 1], [0.05, 0.3, 1.0]) * (1.2 - square_on)
    lost = np.where(glass, fate < 0.6, 0.5 * (fate + _patches(ends, 0.25, rng)) < realism * darkness)
    return np.where(glass & ~lost, beyond, entry), lost


def _above_ground(ends: np.ndarray, flat: np.ndarray) -> np.ndarray:
    """`ends` [N, 3] with z measured from the plane that best fits the low points of `flat`."""
    ground = flat[abs(flat[:, 2]) < 3]
    plane = np.linalg.lstsq(np.column_stack([ground[:, :2], np.ones(len(ground))]), ground[:, 2])[0]
    return np.column_stack([ends[:, :2], ends[:, 2] - ends[:, :2] @ plane[:2] - plane[2]])


def _faded(ranges: np.ndarray, square_on: np.ndarray, realism: float, rng: np.random.Generator) -> np.ndarray:
    """Echoes are lost with range, and sooner at grazing angles."""
    faintness = np.minimum(ranges / np.sqrt(square_on + 1e-6) / rng.uniform(200, 450), 1.2)
    return rng.random(len(ranges), np.float32) < realism * faintness * np.square(faintness)


def _in_windows(ends: np.ndarray, realism: float, rng: np.random.Generator) -> np.ndarray:
    """Some panes, at the height of each storey's windows, give no echo."""
    dark = _patches(ends[:, :2], 1.3, rng) < realism * rng.uniform(0, 0.2)
    return dark & ((ends[:, 2] - 1.0) % 2.9 < 1.3) & (rng.random(len(ends)) < 0.9)


def _hits(mesh: Mesh, origin: np.ndarray, rotation: np.ndarray, sensor: Sensor) -> tuple[np.ndarray, ...]:
    """The rays [R, 3] and, for each layer, their two nearest ranges, a corner of the face struck, and its facing."""
    points, faces = (mesh.vertices - origin) @ rotation, np.ascontiguousarray(mesh.faces, np.int32)
    elevations, turns = np.radians(np.sort(sensor.elevations)), np.arange(sensor.columns) * (math.tau / sensor.columns)
    slopes, bearings = np.tan(elevations), np.stack([np.cos(turns), np.sin(turns)], 1)
    layers = np.uint8(FOLIAGE) * vertices_in(mesh, "vegetation") + np.uint8(VEHICLE) * vertices_in(mesh, "vehicle")
    shape = (len(LAYERS), len(slopes) * sensor.columns)
    ranges = np.full((2, *shape), np.inf, np.float32)
    struck, facing = np.zeros(shape, np.int32), np.zeros((2, *shape), np.float32)
    azimuths = np.arctan2(points[:, 1], points[:, 0]) * (sensor.columns / math.tau)
    _cast(points, azimuths, faces, layers, slopes, bearings, float(sensor.max_range), ranges, struck, facing)
    rays = np.cos(elevations)[:, None, None] * (bearings @ rotation.T[:2] + slopes[:, None, None] * rotation[:, 2])
    return rays.reshape(-1, 3), ranges, faces[:, 0].take(struck), facing


def simulate(mesh: Mesh, position: np.ndarray, sensor: Sensor, rng: np.random.Generator, heading: float = 0.0) -> Scan:
    """One sweep from a car that stands at `position` [3] on the ground, in the mesh's frame and with its classes."""
    mast, realism = np.array([0, 0, sensor.height]), sensor.realism
    rays, (ranges, exits), corners, (square_on, level) = _hits(mesh, position + mast, sensor.rotation(heading), sensor)
    lost = np.zeros(ranges.shape, bool)

    rows = np.flatnonzero(vertices_in(mesh, "building").take(corners[SOLID]) & (level[SOLID] < 0.3))
    rows = rows[ranges[SOLID, rows] < np.inf]
    lost[SOLID] = _faded(ranges[SOLID], square_on[SOLID], realism, rng)
    lost[SOLID, rows] |= _in_windows(rays[rows] * ranges[SOLID, rows, None] + mast, realism, rng)

    rows = np.flatnonzero(ranges[FOLIAGE] < ranges[SOLID])
    leaving = np.minimum(exits[FOLIAGE, rows], ranges[SOLID, rows])
    ranges[FOLIAGE, rows] = _through_foliage(ranges[FOLIAGE, rows], leaving, realism, rng)

    rows, flat = np.flatnonzero(ranges[VEHICLE] < ranges[SOLID]), np.flatnonzero(level[SOLID] > 0.97)[::16]
    ends = _above_ground(rays[rows] * ranges[VEHICLE, rows, None] + mast, rays[flat] * ranges[SOLID, flat, None] + mast)
    struck = (each[VEHICLE, rows] for each in (ranges, exits, square_on, level))
    ranges[VEHICLE, rows], lost[VEHICLE, rows] = _through_vehicles(ends, np.stack(list(struck)), realism, rng)

    # Each laser is off by an amount of its own, beside the noise of each return.
    beams = len(sensor.elevations)
    error = 0.6 * rng.standard_normal((beams, 1)) + 0.8 * rng.standard_normal((beams, sensor.columns), np.float32)
    nearest = ranges.min(0)
    first = np.select(list(ranges == nearest), LAYERS) * len(rays) + np.arange(len(rays))
    measured = nearest + sensor.noise * error.ravel()
    kept = (measured > NEAREST) & (measured < sensor.max_range) & ~lost.take(first)
    kept &= rng.random(len(rays)) >= sensor.dropout
    labels = {"semantic": mesh.attributes["semantic"][corners.take(first[kept])]} if is_labelled(mesh) else {}
    points = rays.compress(kept, 0) * measured[kept, None] + (position + mast)
    return Scan(Points(points, labels, mesh.classes), position + mast)


def places(
    mesh: Mesh, count: int, rng: np.random.Generator, middle: np.ndarray | tuple[float, float], radius: float
) -> np.ndarray:
    """[count, 3] on free road: within `radius` of `middle` (x and y), or else as near as the roads allow."""
    roads = roads_of(mesh)
    cells = roads.roomy()
    distances = np.linalg.norm(roads.positions(cells)[:, :2] - np.asarray(middle)[:2], axis=1)
    cells = cells[distances <= (radius if distances.min() <= radius else distances.min() + 2)]
    weights = np.minimum(roads.clearance[*cells.T], 3.0) ** 2  # lanes before parking bays
    return roads.positions(rng.choice(cells, count, p=weights / weights.sum()))
