"""A point cloud in delimited text. This module locates the table and its columns, and `numpy.loadtxt` parses it."""

import csv
import io
import itertools
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from voxcube.geometry.points import Points
from voxcube.io.arrays import build_point_cloud
from voxcube.io.files import Readable
from voxcube.io.ply import CHANNELS, LABELS, vertex_attributes
from voxcube.io.text import read_text_bytes

DELIMITERS = (";", "\t", "|", ",", None)  # None is any whitespace
MAX_PREAMBLE_LINES = 1000
MAX_LINE_LENGTH = 10_000
SAMPLE_LINE_COUNT = 100
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
NUMBER_START = re.compile(r"[-+]?([.,]?\d|nan|inf)", re.IGNORECASE)
MISSING_VALUES = {"", "na", "n/a", "null", "none", "-"}
COMMENTS = ("#", "//", "%")
UNIT = re.compile(r"\s*(\([^)]*\)|\[[^\]]*\])")
ALIASES = {
    "x": r"(pos(ition)?|coord(inate)?s?|point)?x(coord(inate)?|pos(ition)?)?|points0|east(ing)?|e|rechtswert",
    "y": r"(pos(ition)?|coord(inate)?s?|point)?y(coord(inate)?|pos(ition)?)?|points1|north(ing)?|n|hochwert",
    "z": r"(pos(ition)?|coord(inate)?s?|point)?z(coord(inate)?|pos(ition)?)?|points2|elev(ation)?|height|h|alt(itude)?",
    **{f"n{axis}": rf"n(orm(al)?s?)?{axis}|{axis}normal|normals{index}" for index, axis in enumerate("xyz")},
    **{colour: rf"(diffuse|colou?r)?({colour}|{colour[0]})|{colour[0]}f" for colour in CHANNELS["colour"]},
    **{label: label.replace("_", "") for label in LABELS},
    "longitude": r"lon(g(itude)?)?|lng",
    "index": r"|id|index|idx|n[or]|point(id|number)?|unnamed0",
}


class _Table(NamedTuple):
    preamble: list[str]
    header: str | None  # the line of the preamble that names coordinates
    sample_rows: list[list[str]]
    delimiter: str | None
    body: bytes


def _split_cells(line: str, delimiter: str | None) -> list[str]:
    line = line.replace("\0", "") if delimiter else re.sub(r"\s+", " ", line).strip()
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter or " ", skipinitialspace=True), [])]


def _count_numbers(cells: Iterable[str]) -> int:
    return sum(bool(NUMBER.fullmatch(cell)) for cell in cells)


def _normalize_name(cell: str) -> str:
    word = re.sub(r"[^a-z\d]", "", re.sub(r"[\s_/](in )?(m|mm|cm|ft)$", "", UNIT.sub("", cell.lower())))
    return next((name for name, pattern in ALIASES.items() if re.fullmatch(pattern, word)), word)


def _split_header(line: str) -> list[str]:
    line = UNIT.sub("", line).lstrip("#/%")
    return _split_cells(
        line, next((delimiter for delimiter in DELIMITERS if delimiter and line.count(delimiter) >= 2), None)
    )


def _is_header(line: str) -> bool:
    names = set(map(_normalize_name, _split_header(line)))
    return len(names & {"x", "y", "z", "longitude"}) >= 2


def _choose_delimiter(line: str, header: str | None) -> str | None:
    """Return the delimiter that `line` shares with `header`, or else the one that separates the most numbers."""
    for delimiter in filter(None, DELIMITERS):
        if header and min(header.count(delimiter), line.count(delimiter)) >= 2:
            return delimiter
    return max(DELIMITERS, key=lambda delimiter: _count_numbers(_split_cells(line, delimiter)))


def _is_data_row(cells: list[str], has_header: bool) -> bool:
    """Accept invalid numbers too, so that a corrupt first row is reported and not skipped as a title."""
    starts_as_number = [bool(NUMBER_START.match(cell)) for cell in cells if cell]
    if has_header:
        return sum(starts_as_number) >= 3 or (len(cells) >= 3 and _count_numbers(cells) >= 2)
    return len(starts_as_number) >= 3 and starts_as_number[0] and _count_numbers([*filter(None, cells)][:3]) >= 2


def _find_table(text: bytes) -> _Table:
    preamble: list[str] = []
    header = None
    matches = re.finditer(rb"[^\n]+", text)
    for match in itertools.islice(matches, MAX_PREAMBLE_LINES):
        line = match[0][:MAX_LINE_LENGTH].decode("latin-1")
        data = line if header else line.partition(" #")[0]
        delimiter = _choose_delimiter(data, header)
        cells = _split_cells(data, delimiter)
        is_default_header = cells[:4] == ["", "0", "1", "2"] and not preamble  # of pandas, with its index
        if _is_data_row(cells, bool(header)) and not is_default_header and not line.lstrip().startswith(COMMENTS):
            body = text[match.start() :]
            if delimiter == "\t" and not header and ("" in cells or b" " in body):
                delimiter = None  # tabs align the columns, or some lines have spaces instead
            later_lines = (row[0][:MAX_LINE_LENGTH].decode("latin-1") for row in matches)
            sample_lines = [data, *itertools.islice(later_lines, SAMPLE_LINE_COUNT)]
            return _Table(preamble, header, [_split_cells(row, delimiter) for row in sample_lines], delimiter, body)
        preamble += [line] if line.strip() else []
        header = line if _is_header(line) else header
    raise ValueError("it has no line of x, y and z")


def _has_row_index(table: _Table) -> bool:
    cells = [row[0] for row in table.sample_rows if len(row) == len(table.sample_rows[0])]
    if all(cell.isascii() and cell.isdigit() for cell in cells):
        return all(int(first) < int(second) for first, second in itertools.pairwise(cells))
    return not _count_numbers(cells)


def _find_named_columns(table: _Table) -> dict[str, int] | None:
    """Return the index of each known column, or None if no header names the coordinates."""
    if (header := table.header) is None:
        return None
    cells, row = _split_header(header), table.sample_rows[0]
    while len(cells) > len(row) and not cells[-1]:
        cells.pop()
    if len(row) == len(cells) + 1 and row[-1] and _has_row_index(table):  # R leaves its row names without a header
        cells.insert(0, "")
    names = [_normalize_name(cell) for cell in cells]
    if "longitude" in names and not {"x", "y"} <= set(names):
        raise ValueError(f"the header {header[:60]!r} has longitude and latitude; project them to x and y")
    if len(cells) > len(row) and names[:3] != [*"xyz"] and "x y z" in " ".join(names) and "index" not in names:
        return None  # a title, such as "Exported x y z points"
    has_unnamed_cells = any(row[len(cells) :])
    if len(cells) > len(row) or has_unnamed_cells:
        if names[:3] == [*"xyz"] and table.delimiter != "," and not set(names[3:]) & ALIASES.keys():
            return None
        raise ValueError(f"the header {header[:60]!r} names {len(cells)} columns, but a row has {len(row)}")
    # A column named `z` has priority over one named `height`.
    indices = sorted(range(len(names)), key=lambda index: cells[index].lower() == names[index])
    columns = {names[index]: index for index in indices if names[index] in ALIASES}
    for axis in "xyz":
        if axis not in columns or [cell.lower() for cell in cells].count(axis) > 1:
            raise ValueError(f"the header {header[:60]!r} must name exactly one column {axis}")
    return {
        name: index
        for name, index in columns.items()
        if name not in ("index", "longitude") and (name not in LABELS or NUMBER.fullmatch(row[index]))
    }


def _find_unnamed_columns(table: _Table) -> dict[str, int]:
    """Return the numeric columns, without a first one that a header calls an index."""
    row = table.sample_rows[0]
    headers = [cells for line in table.preamble if len(cells := _split_header(line)) == len(row)]
    start = int(len(row) > 3 and any(_normalize_name(cells[0]) == "index" and any(cells) for cells in headers))
    indices = [index for index in range(start, len(row)) if index < start + 3 or NUMBER.fullmatch(row[index])]
    return {f"column{index}": index for index in indices}


def _parse_cell(cell: str) -> float:
    cell = cell.strip().strip('"')
    return np.nan if cell.lower() in MISSING_VALUES else float(cell)


def _load_columns(table: _Table, columns: dict[str, int]) -> dict[str, np.ndarray]:
    body, delimiter = table.body, table.delimiter
    cell_boundary = b'"' if delimiter == "," else rb'[\s;|"]'
    has_decimal_commas = (b'"' if delimiter == "," else b",") in body and any(
        "," in row[index] and NUMBER.fullmatch(row[index])
        for row in _iterate_rows_with_commas(table, cell_boundary)
        for index in columns.values()
        if index < len(row)
    )
    # Swapping the two characters also makes a thousands separator invalid.
    translation = bytes.maketrans(b",.", b".,") if has_decimal_commas else None
    if translation:
        body, delimiter = body.translate(translation), "." if delimiter == "," else delimiter
    dtype = [(f"f{index}", "f8" if index in columns.values() else "U1") for index in range(len(table.sample_rows[0]))]
    options: dict[str, Any] = {"dtype": dtype, "delimiter": delimiter, "quotechar": '"', "ndmin": 1}
    options["comments"] = "#" if all(NUMBER.fullmatch(cell) for cell in table.sample_rows[0] if cell) else None
    try:
        records = np.loadtxt(io.BytesIO(body), encoding="latin-1", **options)
    except ValueError:  # empty cells, comments and repeated headers need a slower pass
        line = b""

        def iterate_rows() -> Iterable[bytes]:
            nonlocal line
            for line in table.body.split(b"\n"):
                stripped = line.decode("latin-1").strip()
                is_comment = stripped.startswith(COMMENTS)
                if re.search(r"\d", stripped) and not is_comment and line.decode("latin-1") not in table.preamble:
                    yield line.translate(translation)

        try:
            converters: dict[int | str, Any] = dict.fromkeys(columns.values(), _parse_cell)
            records = np.loadtxt(iterate_rows(), encoding="latin-1", converters=converters, **options)
        except ValueError:
            raise ValueError(
                f"the line {line.decode(errors='replace')[:80]!r} must have {len(dtype)} columns, with numbers that"
                f" have a decimal {'comma' if has_decimal_commas else 'point'} and no thousands separator"
            ) from None
    return {name: records[f"f{index}"] for name, index in columns.items()}


def _iterate_rows_with_commas(table: _Table, cell_boundary: bytes) -> Iterable[list[str]]:
    """Yield the sample rows, then the first row in which a cell ends as a number with a decimal comma does."""
    yield from table.sample_rows
    if match := re.search(rb",\d+(?=%b|$)" % cell_boundary, table.body):
        line_start = table.body.rfind(b"\n", 0, match.start()) + 1
        line = table.body[line_start : line_start + MAX_LINE_LENGTH].partition(b"\n")[0]
        yield _split_cells(line.decode("latin-1"), table.delimiter)


def _check_last_row(table: _Table) -> None:
    """Reject a spreadsheet's summary row, whose label may be in a column that is not parsed."""
    line = table.body[-MAX_LINE_LENGTH:].rstrip(b"\n\t ,;|").rpartition(b"\n")[2].decode("latin-1")
    cells = _split_cells(line, table.delimiter)
    has_numeric_column = NUMBER.fullmatch(table.sample_rows[0][0])
    if not has_numeric_column or _count_numbers(cells) < 3 or cells[0].lower() in MISSING_VALUES:
        return
    if re.fullmatch(r"[^\d#/%]+", cells[0]) and not NUMBER.fullmatch(cells[0]):
        raise ValueError(f"the last line {line[:80]!r} is a summary and not a point; remove it")


def _select_attributes(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the colours, normals and labels among the named `columns` that are not empty."""
    columns = {name: values for name, values in columns.items() if not np.isnan(values).all()}
    for names in CHANNELS.values():
        if len(missing_names := set(names) - columns.keys()) == 1:
            raise ValueError(f"of the columns {', '.join(names)}, {missing_names.pop()} is missing or empty")
    for name in columns.keys() & LABELS:
        if (columns[name] % 1 != 0).any():
            raise ValueError(f"the column {name!r} must contain an integer for each point")
    return {name: values for name, values in vertex_attributes(columns).items() if name in (*CHANNELS, "semantic")}


def read(path: Readable) -> Points:
    text = read_text_bytes(path).rstrip(b"\x1a\0")
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"#" in text:
        text = text.replace(b"#N/A", b"nan")
    if not text.isascii():
        text = text.replace("\N{MINUS SIGN}".encode(), b"-")
    table = _find_table(text)
    _check_last_row(table)
    named_columns = _find_named_columns(table)
    columns = _load_columns(table, named_columns or _find_unnamed_columns(table))
    if not named_columns:
        return build_point_cloud(np.column_stack([*columns.values()]))
    points = Points(np.column_stack([columns.pop(axis) for axis in "xyz"]), columns).finite()
    return replace(points, attributes=_select_attributes(points.attributes))
