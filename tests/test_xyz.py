"""Point clouds in delimited text, as scripts and spreadsheets save them."""

import numpy as np
import pytest

from voxcube import InputError, io

POSITIONS = [[500100, 5400200, 312.45], [500101.5, 5400203, 311]]
ROWS = "500100,5400200,312.45\n500101.5,5400203,311\n"


@pytest.fixture
def read_xyz(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "a.xyz").write_bytes(text.encode(encoding))
        return io.read(tmp_path / "a.xyz")

    return read


@pytest.mark.parametrize(
    "text",
    [
        "id,x,y,z\n1,500100,5400200,312.45\n2,500101.5,5400203,311\n",
        ",x,y,z\n0,500100,5400200,312.45\n1,500101.5,5400203,311\n",
        ",0,1,2\n0,500100,5400200,312.45\n1,500101.5,5400203,311\n",
        '"x" "y" "z"\n"1" 500100 5400200 312.45\n"2" 500101.5 5400203 311\n',
        "# Z [m] X [m] Y [m]\n312.45 500100 5400200\n311 500101.5 5400203\n",
        "Survey of 2024\n\nPoint ID\tNorthing\tEasting\tElevation\tNote\n"
        "P1\t5400200\t500100\t312.45\tgate post\nP2\t5400203\t500101.5\t311\t\n",
        'name,z,y,x\n"gate, east",312.45,5400200,500100\nwall #2,311,5400203,500101.5\n',
        "500100;5400200;312,45\n500101,5;5400203;311\n",
        "500100 5400200 312,45\r500101,5 5400203 311\r",
        '"500100","5400200","312.45"\n"500101.5","5400203","311"\n',
        'x,y,z\n500100,5400200,"312,45"\n"500101,5",5400203,311\n',
        "1,2,nan\n" + ROWS + "nan,2,3\n1,NaN,3\n",
        "x,y,z\n1,2,\n" + ROWS + ",,\n1,NA,3\n1,2,#N/A\nx,y,z\n",
    ],
)
def test_table_layouts_give_the_same_points(read_xyz, text):
    points = read_xyz(text)
    assert (points.positions.tolist(), points.attributes) == (POSITIONS, {})


def test_first_decimal_comma_may_come_late(read_xyz):
    points = read_xyz("1;2;3\n" * 500 + "4;5;6,5\n", "utf-16")
    assert points.positions[-1].tolist() == [4, 5, 6.5]


@pytest.mark.parametrize(
    ("header", "extra_cells"),
    [
        ("//X Y Z Intensity R G B", "900 200 100 50"),
        ("x y z intensity blue green red", "9 50 100 200"),
        ("", "900 200 100 50"),
        ("", "-900 200 100 50"),
        ("", "200 100 50 255"),
    ],
)
def test_colour_columns_are_identified(read_xyz, header, extra_cells):
    points = read_xyz(f"{header}\n0 0 0 {extra_cells}\n1 2 3 {extra_cells}\n")
    np.testing.assert_allclose(255 * points.attributes["colour"], [[200, 100, 50]] * 2, atol=1e-4)


def test_named_normals_and_labels(read_xyz):
    points = read_xyz("label,nx,ny,nz,x,y,z\n4,0,0,1,0,0,0\n7,0,0,1,1,2,3\n")
    attributes = {name: values.tolist() for name, values in points.attributes.items()}
    assert attributes == {"normal": [[0, 0, 1]] * 2, "semantic": [4, 7]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x;y;z\n1;2;3\n500,100;5,400;312.45\n", "500,100;5,400;312.45"),
        ("x,y,z\n500100,5,5400200,25,312,45\n500101,5,5400203,5,311,5\n", "names 3 columns"),
        ("id,x,y,time\n1,2,3,4\n2,3,4,5\n", "one column z"),
        ("lon,lat,height\n8.1,48.2,312\n8.2,48.3,311\n", "project"),
        ("id;x;y;z\n1;1.100,5;2.200,5;3\n2;4;5;6\n3;7;8;9\n", "1.100,5"),
        ("id,x,y,z\n1,1,2,3\n2,4,5,6\nTotal,5,7,9\n", "summary"),
        ("x,y,z,r,g,b\n1,2,3,9,9,\n4,5,6,9,9,\n", "blue is missing or empty"),
        ("1 2 3x\n4 5 6\n7 8 9\n", "1 2 3x"),
        ("1 2 3\n4 x 6\n7 8 9\n", "4 x 6"),
    ],
)
def test_ambiguous_or_invalid_tables_are_rejected(read_xyz, text, message):
    with pytest.raises(InputError, match=message):
        read_xyz(text)
