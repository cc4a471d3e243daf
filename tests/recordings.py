"""A known street, and a drive through it in the layout of each dataset. Written from the formats' own descriptions."""

import json
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
from scipy.spatial.transform import Rotation

WORLD = np.array([5200.0, -2400.0, 70.0])  # of the street's middle, at the height of its road
WALL = 9.0  # a building's face, along y from the middle
CAR = np.array([4.0, 1.8, 1.5])
ROAD, BUILDING, MOVING, PARKED = range(4)
FRAMES, PERIOD = 6, 0.1
START = 315966265259836001  # nanoseconds, which float64 would round


def pose(angles, place):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_euler("xyz", angles).as_matrix(), place
    return matrix


def apply(matrix, points):
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def wxyz(matrix):
    return Rotation.from_matrix(matrix[:3, :3]).as_quat()[[3, 0, 1, 2]].tolist()


def vehicle(time):
    return pose([0.02, -0.01, 0.3 + 0.2 * time], WORLD + np.array([10 * time, 0, 0]))


def cars(time):
    return {
        MOVING: pose([0, 0, 0], WORLD + np.array([14 - 12 * time, -4, CAR[2] / 2 + 0.05])),
        PARKED: pose([0, 0, 0.5], WORLD + np.array([-6, 5, CAR[2] / 2 + 0.05])),
    }


MOUNT = pose([0.01, 0.02, 2.5], [1.4, 0.1, 2.0])
INCLINATIONS, COLUMNS = np.radians(-28 + 33 * np.linspace(0, 1, 40) ** 0.8), 480


def cast(origins, directions, time):
    """The distance to the nearest thing along each ray, 0 past 40 m, and which thing it is."""
    with np.errstate(all="ignore"):
        reach = [((WORLD + np.array([0, WALL, 0]) - origins) / directions)[..., axis] for axis in (2, 1)]
        for box in cars(time).values():
            start, along = apply(np.linalg.inv(box), origins), directions @ box[:3, :3]
            ends = np.stack([(side * CAR / 2 - start) / along for side in (-0.99, 0.99)])
            enter, leave = ends.min(0).max(-1), ends.max(0).min(-1)
            reach.append(np.where(enter < leave, enter, -1))
    reach = np.where(np.stack(reach) > 0, reach, np.inf)
    return np.where(reach.min(0) < 40, reach.min(0), 0), reach.argmin(0)


def rays(inclinations, azimuths):
    up, around = np.meshgrid(inclinations, azimuths, indexing="ij")
    return np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], -1)


class Sweep(NamedTuple):
    sensor: np.ndarray  # [4, 4]
    world: np.ndarray
    things: np.ndarray

    def rows(self, frame, *more):
        """float32 in `frame`, with an intensity and `more` columns."""
        columns = [0.1 + 0.2 * self.things, *more]
        return np.column_stack([apply(np.linalg.inv(frame), self.world), *columns]).astype("<f4")


def sweep(frame):
    sensor = vehicle(frame * PERIOD) @ MOUNT
    directions = rays(INCLINATIONS, np.arange(COLUMNS) * 2 * np.pi / COLUMNS).reshape(-1, 3) @ sensor[:3, :3].T
    ranges, things = cast(sensor[:3, 3], directions, frame * PERIOD)
    return Sweep(sensor, (sensor[:3, 3] + ranges[:, None] * directions)[ranges > 0], things[ranges > 0])


def made(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_kitti(folder, labelled=True, skipped=3):
    """The first `skipped` frames have poses and no scans."""
    to_camera = pose([1.2, -1.5, 0.3], [0.01, -0.05, -0.3])
    poses = [np.eye(4)] * skipped
    for frame in range(FRAMES):
        scan, name = sweep(frame), f"{frame + skipped:06}"
        poses.append(to_camera @ scan.sensor @ np.linalg.inv(to_camera))
        scan.rows(scan.sensor).tofile(made(folder / "velodyne" / f"{name}.bin"))
        if labelled:
            labels = np.array([44, 50, 7 << 16 | 252, 300 << 16 | 10], "<u4")[scan.things]
            np.where(np.arange(len(labels)) % 9, labels, labels * (scan.things == MOVING)).tofile(
                made(folder / "labels" / f"{name}.label")
            )
    np.savetxt(folder / "poses.txt", np.array(poses)[:, :3].reshape(-1, 12), "%.12e")
    (folder / "calib.txt").write_text(f"P0: {'1 ' * 12}\nTr: {' '.join(map(str, to_camera[:3].ravel()))}\n")
    return folder


def _placed(matrix):
    return dict(zip(("qw", "qx", "qy", "qz", "tx_m", "ty_m", "tz_m"), [*wxyz(matrix), *matrix[:3, 3]], strict=True))


def write_argoverse(folder):
    poses, boxes = [], []
    for frame in range(FRAMES):
        stamp, car = START + frame * 100_000_000, vehicle(frame * PERIOD)
        poses += [{"timestamp_ns": stamp + 1, **_placed(np.eye(4))}, {"timestamp_ns": stamp, **_placed(car)}]
        x, y, z, _ = sweep(frame).rows(car).astype(np.float16).T
        table = pa.table({"x": x, "y": y, "z": z, "intensity": np.full(len(x), 9, np.uint8)})
        pa.feather.write_feather(table, made(folder / "sensors" / "lidar" / f"{stamp}.feather"))
        for thing, box in cars(frame * PERIOD).items():
            row = {"timestamp_ns": stamp, "track_uuid": f"car{thing}", "category": "REGULAR_VEHICLE"}
            sizes = dict(zip(("length_m", "width_m", "height_m"), CAR, strict=True))
            boxes.append(row | sizes | _placed(np.linalg.inv(car) @ box))
    mounts = [{"sensor_name": "down_lidar", **_placed(np.eye(4))}, {"sensor_name": "up_lidar", **_placed(MOUNT)}]
    for name, rows in (
        ("city_SE3_egovehicle", poses),
        ("annotations", boxes),
        ("calibration/egovehicle_SE3_sensor", mounts),
    ):
        pa.feather.write_feather(pa.Table.from_pylist(rows), made(folder / f"{name}.feather"))
    return folder


def write_nuscenes(folder):
    """Frames 1 and 4 are key frames, with boxes and labels."""

    def placed(token, matrix):
        return {"token": token, "rotation": wxyz(matrix), "translation": matrix[:3, 3].tolist()}

    kinds = {"flat.driveable_surface": 24, "static.manmade": 28, "vehicle.car": 17}
    tables = {
        "sensor": [{"token": "top", "modality": "lidar"}, {"token": "front", "modality": "camera"}],
        "calibrated_sensor": [placed(name, MOUNT) | {"sensor_token": name} for name in ("top", "front")],
        "scene": [{"token": "scene", "name": "scene-0001"}],
        "category": [{"token": name, "name": name, "index": index} for name, index in kinds.items()],
        "instance": [{"token": f"car{thing}", "category_token": "vehicle.car"} for thing in (MOVING, PARKED)],
        **{name: [] for name in ("sample", "sample_data", "ego_pose", "sample_annotation", "lidarseg")},
    }
    for frame in reversed(range(FRAMES)):
        scan, stamp, sample = sweep(frame), START // 1000 + frame * 100_000, f"sample{1 if frame < 2 else 4}"
        name = f"{'samples' if frame in (1, 4) else 'sweeps'}/LIDAR_TOP/{frame}.pcd.bin"
        scan.rows(scan.sensor, np.arange(len(scan.world)) % 32).tofile(made(folder / name))
        tables["ego_pose"].append(placed(f"pose{frame}", vehicle(frame * PERIOD)))
        for sensor, file in (("top", name), ("front", "samples/CAM_FRONT/0.jpg")):
            row = {"token": f"{sensor}{frame}", "sample_token": sample, "timestamp": stamp, "filename": file}
            tables["sample_data"].append(row | {"ego_pose_token": f"pose{frame}", "calibrated_sensor_token": sensor})
        if frame in (1, 4):
            tables["sample"].append({"token": sample, "timestamp": stamp, "scene_token": "scene"})
            np.array([24, 28, 17, 17], np.uint8)[scan.things].tofile(made(folder / f"lidarseg/{frame}.bin"))
            tables["lidarseg"].append(
                {"token": f"s{frame}", "sample_data_token": f"top{frame}", "filename": f"lidarseg/{frame}.bin"}
            )
            for thing, box in cars(frame * PERIOD).items():
                row = {"sample_token": sample, "instance_token": f"car{thing}", "size": CAR[[1, 0, 2]].tolist()}
                tables["sample_annotation"].append(placed(f"box{frame}{thing}", box) | row)
    for name, rows in tables.items():
        made(folder / "v1.0-mini" / f"{name}.json").write_text(json.dumps(rows))
    return folder


def _image(component, number, values):
    name = f"[{component}Component].range_image_return{number}"
    return {f"{name}.values": values.ravel(), f"{name}.shape": np.array(values.shape, np.int32)}


def write_waymo(folder, columns=COLUMNS):
    """The top LiDAR turns while the car drives. Only frames 1 and 4 have labels, and every table is shuffled.

    Returns the true points by frame, LiDAR and return.
    """
    side, truth = pose([0, 0.2, -1.5], [3.0, -1.0, 1.0]), {}
    lasers = {1: (MOUNT, INCLINATIONS), 4: (side, -0.6 + (np.arange(8) + 0.5) / 8 * 0.7)}
    tables = {
        name: []
        for name in ("lidar", "lidar_pose", "lidar_segmentation", "lidar_calibration", "vehicle_pose", "lidar_box")
    }
    for laser, (mount, inclinations) in lasers.items():
        row = {"extrinsic.transform": mount.ravel().astype(np.float32), "beam_inclination.min": -0.6}
        row |= {"beam_inclination.max": 0.1, "beam_inclination.values": inclinations if laser == 1 else None}
        tables["lidar_calibration"].append(
            {"key.laser_name": laser} | {f"[LiDARCalibrationComponent].{k}": v for k, v in row.items()}
        )
    for frame in range(FRAMES):
        time, key = frame * PERIOD, {"key.frame_timestamp_micros": START // 1000 + frame * 100_000}
        tables["vehicle_pose"].append(
            key | {"[VehiclePoseComponent].world_from_vehicle.transform": vehicle(time).ravel()}
        )
        for thing, box in cars(time).items():
            local = np.linalg.inv(vehicle(time)) @ box
            row = {"type": 1, "box.heading": np.arctan2(local[1, 0], local[0, 0])}
            for part, values in (("center", local[:3, 3]), ("size", CAR)):
                row |= {f"box.{part}.{axis}": value for axis, value in zip("xyz", values, strict=True)}
            tables["lidar_box"].append(
                key | {"key.laser_object_id": f"car{thing}"} | {f"[LiDARBoxComponent].{k}": v for k, v in row.items()}
            )
        for laser, (mount, inclinations) in lasers.items():
            # The first column looks backwards from the vehicle, and the sweep goes clockwise.
            azimuths = np.pi - (np.arange(columns) + 0.5) * 2 * np.pi / columns - np.arctan2(mount[1, 0], mount[0, 0])
            moments = time + (np.arange(columns) / columns - 0.5) * PERIOD * (laser == 1)
            vehicles = np.array([vehicle(moment) for moment in moments])
            sensors = vehicles @ mount
            directions = np.einsum("cij,rcj->rci", sensors[:, :3, :3], rays(inclinations[::-1], azimuths))
            ranges, things = cast(sensors[:, :3, 3], directions, time)
            second = np.arange(columns) % 7 == 3  # these pixels have only a second return
            keyed = key | {"key.laser_name": laser}
            row, labels = dict(keyed), dict(keyed)
            for number, mask in ((1, ~second), (2, second)):
                image = np.full((*ranges.shape, 4), -1, np.float32)
                image[..., 0] = np.where(mask & (ranges > 0), ranges, -1)
                row |= _image("LiDAR", number, image)
                labels |= _image(
                    "LiDARSegmentationLabel",
                    number,
                    np.stack([things + 5, np.array([18, 14, 1, 1])[things]], -1).astype(np.int32),
                )
                truth[frame, laser, number] = (sensors[:, :3, 3] + ranges[..., None] * directions)[image[..., 0] > 0]
            tables["lidar"].append(row)
            if laser == 1:
                six = np.column_stack([Rotation.from_matrix(vehicles[:, :3, :3]).as_euler("xyz"), vehicles[:, :3, 3]])
                tables["lidar_pose"].append(
                    keyed | _image("LiDARPose", 1, np.tile(six, (len(ranges), 1, 1)).astype(np.float32))
                )
                tables["lidar_segmentation"] += [labels] * (frame in (1, 4))
    random = np.random.default_rng(0)
    for name, rows in tables.items():
        table = pa.Table.from_pylist([{"key.segment_context_name": "segment"} | row for row in rows])
        pa.parquet.write_table(
            table.take(random.permutation(len(rows))), made(folder / name / "segment.parquet"), row_group_size=4
        )
    return truth
