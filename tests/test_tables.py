"""Tables of labels and captions, as spreadsheets, scripts and people leave them."""

import io
import zipfile

import numpy as np
import pytest

from voxcube import InputError
from voxcube.data.metadata import read_captions, read_metadata

CLEAN = 'file_name,label,caption,split\na.glb,chair,"a café chair, ""small""",test\nb.glb,,a table,\n'
ROWS = [("a.glb", "chair", 'a café chair, "small"', "test"), ("b.glb", "", "a table", "")]
CAPTIONS = {"a": 'a café chair, "small"', "b": "a table"}


def saved(folder, table):
    (folder / "t.csv").write_bytes(table if isinstance(table, bytes) else table.encode())
    return folder / "t.csv"


@pytest.mark.parametrize(
    "table",
    [
        "sep=;\r\n" + CLEAN.replace(",", ";").replace("chair; ", "chair, "),
        '"My shapes,\nall of them"\n\n' + CLEAN.replace("file_name", '"File\nname"'),
        CLEAN.replace("café chair", "cafe\u0301\r\nchair").replace("a table", "a\xa0 table "),
        CLEAN.replace("b.glb,,a table,", "\ufeffb.glb,#N/A,a table,NA") + "\x1a",
        CLEAN.replace("label,caption", 'Labels, "Captions"'),
        CLEAN + CLEAN.splitlines()[0],
        CLEAN.encode("utf-32"),
        CLEAN.encode("utf-16-le"),
        CLEAN.encode("cp1252"),
    ],
)
def test_metadata_gives_the_rows_of_a_clean_table(tmp_path, table):
    assert [(r.file_name, r.label, r.caption, r.split) for r in read_metadata(saved(tmp_path, table))] == ROWS


@pytest.mark.parametrize(
    "table",
    [
        'a,"a café chair, ""small"""\nb,a table\nb,another\n',
        'sep=,\nA, a café chair, "small"\n,\nb, "a table",,\n',
        ',Caption,UID,rating\n0,"a café chair,\n""small""",a,5\n1,a\xa0table,b,4\n',
        'Captions\n\nid;category;text\na;chair;a café chair, "small"\nb;table;a table\n',
    ],
)
def test_captions_are_found_with_or_without_a_header(tmp_path, table):
    assert CAPTIONS.items() <= read_captions(saved(tmp_path, table)).items()


def workbook():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("xl/workbook.xml", "")
    return file.getvalue()


@pytest.mark.parametrize("read", [read_metadata, read_captions])
@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("", "is empty"),
        (workbook(), "workbook"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ('file_name,caption\na.glb,"tall\nb.glb,short\n', "line 2: a quotation mark"),
        ('file_name,caption\na.glb,"tall\nb.glb,"short"\nc.glb,wide', "line 2: a quotation mark"),
    ],
)
def test_a_table_that_cannot_be_read_gets_its_cause(tmp_path, read, table, cause):
    with pytest.raises(InputError, match=cause):
        read(saved(tmp_path, table))


def test_a_misspelt_column_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"unknown column 'lable'\. Did you mean 'label'"):
        read_metadata(saved(tmp_path, CLEAN.replace("label", "lable")))


@pytest.mark.parametrize("read", [read_metadata, read_captions])
def test_damaged_tables_give_rows_or_a_message(tmp_path, read):
    random, results = np.random.default_rng(0), 0
    for _ in range(200):
        damaged = np.frombuffer(CLEAN.encode(), np.uint8).copy()
        damaged[random.integers(len(damaged), size=3)] = random.choice([*b'",;\r\n\0a'], 3)
        try:
            results += bool(read(saved(tmp_path, damaged[: random.integers(30, 120)].tobytes())))
        except InputError as error:
            assert "t.csv" in str(error)
    assert 20 < results < 200
