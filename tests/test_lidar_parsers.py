"""The hand-written LiDAR parsers, on re-saved and on mutated files."""

import re
import struct

import lzf
import numpy as np
import pytest
from recordings import pose

from voxcube import io
from voxcube.errors import InputError
from voxcube.io.lidar.drives import recordings_at

POINT_COUNT, POSE_COUNT, MUTATION_COUNT = 48, 4, 150
POSITIONS = np.random.default_rng(0).integers(-160, 160, (POINT_COUNT, 3)) / 8 + [0, 60, 0]
POSES = np.array([pose([0.1, 0.2, index / 3], [index * 1.5, 0.25, -2.5]) for index in range(POSE_COUNT)])


def format_rows(rows, pattern="{:.4f}"):
    return "".join(" ".join(map(pattern.format, row)) + "\n" for row in rows)


def format_pcd(encoding):
    header = "# .PCD v0.7\nVERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\n"
    header += f"WIDTH {POINT_COUNT}\nHEIGHT 1\nPOINTS {POINT_COUNT}\nDATA {encoding}\n"
    by_field = POSITIONS.T.astype("<f4").tobytes()
    compressed = lzf.compress(by_field, 2 * len(by_field))
    bodies = {
        "ascii": format_rows(POSITIONS).encode(),
        "binary": POSITIONS.astype("<f4").tobytes(),
        "binary_compressed": struct.pack("<II", len(compressed), len(by_field)) + compressed,
    }
    return header.encode() + bodies[encoding]


def format_poses():
    return format_rows(POSES[:, :3].reshape(-1, 12), "{:.6e}").encode()


def write_sequence(directory):
    (directory / "velodyne").mkdir()
    for frame in range(POSE_COUNT):
        (directory / "velodyne" / f"{frame:06}.bin").touch()
    (directory / "calib.txt").write_text("Tr: 1 0 0 0 0 1 0 0 0 0 1 0\n")


def read_positions(path):
    return recordings_at(path.parent)[0].open()[0].sensors if path.name == "poses.txt" else io.read(path).positions


@pytest.mark.parametrize(
    ("type_code", "tokens", "expected"),
    [
        ("F", ["4.2108e+06"] * 2, [[128, 128, 224]] * 2),
        ("F", ["4210800", "4808000"], [[128, 128, 224], [146, 186, 128]]),
        ("F", ["4210800.0", "16711680.0"], [[128, 128, 224], [127, 0, 0]]),
        ("F", ["2.34180515e-38", "0"], [[255, 0, 0], [0, 0, 0]]),
        ("F", ["16711680", "255"], [[255, 0, 0], [0, 0, 255]]),
        ("F", ["4294901760", "4278190335"], [[255, 0, 0], [0, 0, 255]]),
        ("U", ["4210800", "4.2108e+06"], [[64, 64, 112]] * 2),
        ("I", ["-65536", "-16776961"], [[255, 0, 0], [0, 0, 255]]),
    ],
)
def test_packed_colour_in_text_has_the_bits_of_its_type(tmp_path, type_code, tokens, expected):
    header = f"FIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F {type_code}\nPOINTS 2\nDATA ascii\n"
    (tmp_path / "a.pcd").write_text(header + "0 0 1 {}\n1 2 3 {}\n".format(*tokens))
    np.testing.assert_allclose(io.read(tmp_path / "a.pcd").attributes["colour"] * 255, expected, atol=1e-3)


TEXT_VARIANTS = {
    "utf8_bom": lambda text: text.encode("utf-8-sig"),
    "utf16": lambda text: text.encode("utf-16"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "tabs_and_decimal_commas": lambda text: text.replace(" ", "\t").replace(".", ",").encode(),
    "indented": lambda text: text.replace("\n", "\n  ").encode(),
}
TABLE_VARIANTS = {
    "commas": lambda text: text.replace(" ", ", ").encode(),
    "semicolons": lambda text: text.replace(" ", ";").replace(".", ",").encode(),
    "quoted": lambda text: re.sub(r"\S+", r'"\g<0>"', text).replace(" ", ",").encode(),
}


@pytest.mark.parametrize("variant", TEXT_VARIANTS)
def test_resaved_pcd_has_the_same_points(tmp_path, variant):
    (tmp_path / "a.pcd").write_bytes(TEXT_VARIANTS[variant](format_pcd("ascii").decode()))
    np.testing.assert_array_equal(read_positions(tmp_path / "a.pcd"), POSITIONS)


@pytest.mark.parametrize("variant", TEXT_VARIANTS | TABLE_VARIANTS)
def test_resaved_poses_have_the_same_positions(tmp_path, variant):
    write_sequence(tmp_path)
    (tmp_path / "poses.txt").write_bytes((TEXT_VARIANTS | TABLE_VARIANTS)[variant](format_poses().decode()))
    np.testing.assert_allclose(read_positions(tmp_path / "poses.txt"), POSES[:, :3, 3])


def test_column_major_poses_are_rejected(tmp_path):
    write_sequence(tmp_path)
    (tmp_path / "poses.txt").write_text(format_rows(POSES.mT.reshape(-1, 16)))
    with pytest.raises(InputError, match="pose 1"):
        read_positions(tmp_path / "poses.txt")


def truncate_file(data, rng):
    return data[: rng.integers(len(data))]


def change_header_count(data, rng):
    matches = list(re.finditer(rb"(?m)^(?:WIDTH|HEIGHT|POINTS|COUNT|SIZE) (\d+)", data))
    start, stop = matches[rng.integers(len(matches))].span(1)
    return data[:start] + b"%d" % rng.choice([-1, 0, 2, 8, POINT_COUNT - 1, POINT_COUNT + 1, 2**40]) + data[stop:]


def change_point_count(data, rng):
    return re.sub(rb"(WIDTH|POINTS) \d+", rb"\1 %d" % rng.integers(2 * POINT_COUNT), data)


def change_line_endings(data, rng):
    """In the text only: a binary body has no lines."""
    size = match.end() if (match := re.search(rb"DATA binary\w*\n", data)) else len(data)
    return re.sub(rb"\n", lambda _: [b"\n", b"\r\n", b"\r"][rng.integers(3)], data[:size]) + data[size:]


def insert_values(data, rng):
    """Into one line, or into every line of numbers."""
    if rng.random() < 0.3:
        return re.sub(rb"(?m)^-?\d.*\d$", rb"\g<0>" + b" 7.5" * rng.integers(1, 5), data)
    offset = rng.choice([match.start() for match in re.finditer(rb"[ \n]", data)])
    return data[:offset] + b" 7.5" * rng.integers(1, 5) + data[offset:]


def move_value(data, rng):
    """Removes the last value of one line and appends it to another, so the total is unchanged."""
    lines = data.splitlines()
    source, target = len(lines) - 1 - rng.choice(POSE_COUNT, 2, replace=False)
    lines[source], value = lines[source].rsplit(b" ", 1)
    lines[target] += b" " + value
    return b"\n".join(lines)


COMMON_MUTATIONS = (truncate_file, change_line_endings, insert_values)
PCD_MUTATIONS = (*COMMON_MUTATIONS, change_header_count, change_point_count)


@pytest.mark.parametrize(
    ("name", "mutations"),
    [
        ("ascii.pcd", (*PCD_MUTATIONS, move_value)),
        ("binary.pcd", PCD_MUTATIONS),
        ("binary_compressed.pcd", PCD_MUTATIONS),
        ("poses.txt", (*COMMON_MUTATIONS, move_value)),
        ("scan.bin", (truncate_file,)),
        ("scan.pcd.bin", (truncate_file,)),
        ("tile.las", (truncate_file,)),
        ("tile.laz", (truncate_file,)),
    ],
)
def test_mutated_file_gives_the_right_geometry_or_an_input_error(tmp_path, name, mutations):
    path, expected, rng = tmp_path / name, POSITIONS, np.random.default_rng(0)
    if name == "poses.txt":
        write_sequence(tmp_path)
        path.write_bytes(format_poses())
        expected = POSES[:, :3, 3]
    elif path.suffix == ".pcd":
        path.write_bytes(format_pcd(path.stem))
    elif path.suffix == ".bin":
        np.pad(POSITIONS, [(0, 0), (0, len(path.suffixes))]).astype("<f4").tofile(path)
    else:
        io.write(io.Points(POSITIONS), path)
    np.testing.assert_allclose(read_positions(path), expected, atol=1e-6)
    original, rejection_count = path.read_bytes(), 0
    for index in range(MUTATION_COUNT):
        mutate = mutations[index % len(mutations)]
        path.write_bytes(mutate(original, rng))
        try:
            actual = read_positions(path)
        except InputError:
            rejection_count += 1
            continue
        # A scan without a header is a valid shorter scan when it is truncated between two points.
        point_count = len(actual) if path.suffix == ".bin" else len(expected)
        np.testing.assert_allclose(actual, expected[:point_count], atol=1e-6, err_msg=f"{mutate.__name__} {index}")
    assert rejection_count
