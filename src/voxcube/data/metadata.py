"""What is known of a file, and the tables that say it, as people and spreadsheets save them."""

import csv
import difflib
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from voxcube.data.splits import parse_split
from voxcube.errors import InputError
from voxcube.io import Up
from voxcube.io.files import check_kind, locate, read_text

COLUMNS = {
    **dict.fromkeys(("filename", "filenames", "file", "filepath", "path"), "file_name"),
    **dict.fromkeys(("label", "labels", "category", "categories", "class", "classes"), "label"),
    **dict.fromkeys(("labelname", "categoryname", "classname"), "label"),
    **dict.fromkeys(("caption", "captions", "text", "description", "prompt"), "caption"),
    **dict.fromkeys(("split", "splits", "subset", "partition"), "split"),
}
SPELL_CHECKED_COLUMNS = ("label", "category", "caption", "description", "split", "subset")
CAPTION_COLUMNS = {
    **dict.fromkeys(("uid", "filename", "file", "id", "modelid", "name"), "uid"),
    **dict.fromkeys(("caption", "captions", "text", "description"), "caption"),
}
SEPARATORS = ",;\t|"
BLANKS = {"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"}  # as programs write an empty cell
INVISIBLE = dict.fromkeys([0x00, 0x1A, 0x200B, 0xFEFF])
HEADER_WITHIN = 100  # lines


@dataclass(frozen=True)
class Source:
    path: Path
    name: str  # its path within the folder that was given
    category: str = ""
    split: str = "train"
    caption: str = ""
    uid: str = ""  # what a caption file calls it, where that is not its stem
    up: Up | None = None  # where its data set departs from its format
    turns: int = 0  # quarter turns about the up axis
    paraphrases: tuple[str, ...] = ()  # further captions


@dataclass(frozen=True)
class Row:
    line: int
    file_name: str
    label: str = ""
    caption: str = ""
    split: str = ""


def canonical(name: str) -> str:
    """A name without the differences that people do not mean: letter case, spacing, Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).lower().replace("\0", " ").split())


def _word(cell: str) -> str:
    return re.sub("[^a-z]", "", canonical(cell))


def _columns(cells: list[str], known: dict[str, str]) -> dict[str, int]:
    names = [_word(cell) for cell in cells]
    # Of two names for one column, the earlier in `known` wins.
    return {column: names.index(name) for name, column in reversed(known.items()) if name in names}


def _lines(path: Path) -> list[str]:
    file = locate(path)
    check_kind(file)
    return io.StringIO(read_text(file).translate(INVISIBLE), newline="").readlines()


def _find_header(lines: list[str], known: dict[str, str], needed: set[str]) -> tuple[str, int, list[str]] | None:
    """The separator, last line and cells of the first row that names the `needed` columns; a title may come before."""
    for start in range(min(len(lines), HEADER_WITHIN)):
        rest = [line[:10_000] for line in lines[start : start + 10]]
        readers = [csv.reader(rest, delimiter=separator, skipinitialspace=True) for separator in SEPARATORS]
        reader, cells = max(((each, next(each)) for each in readers), key=lambda pair: len(_columns(pair[1], known)))
        if needed <= _columns(cells, known).keys():
            return reader.dialect.delimiter, start + reader.line_num, cells
    return None


def _records(path: Path, lines: list[str], start: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    """The line number and cells of each row after line `start`."""
    reader, done = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True), start
    try:
        for cells in reader:
            end = start + reader.line_num
            if end > done + 1:  # either a cell of several lines, or a stray quote that swallows the next rows
                next(csv.reader(lines[done:end], delimiter=separator, skipinitialspace=True, strict=True))
            yield done + 1, cells
            done = end
    except csv.Error:
        raise InputError(f"{path}, line {done + 1}: a quotation mark opens a cell, and none closes it") from None


def _text(cell: str) -> str:
    text = " ".join(unicodedata.normalize("NFC", cell).split())
    return "" if text in BLANKS else text


def _find_split_column(header: list[str], records: list[tuple[int, list[str]]], used_indices: set[int]) -> int | None:
    """Return a column, whatever its name, that contains only split names and holds out at least one shape."""
    for index in sorted(set(range(len(header))) - used_indices):
        values = (_text(cells[index]) for _, cells in records if index < len(cells) and cells != header)
        splits = {parse_split(canonical(value)) for value in values if value}
        if "" not in splits and splits - {"train"}:
            return index
    return None


def _validate_columns(path: Path, header: list[str], columns: dict[str, int]) -> None:
    names = [_word(cell) for cell in header]
    for index in columns.values():
        if names[index] in COLUMNS and names.count(names[index]) > 1:
            raise InputError(f"{path}: the column {header[index]!r} occurs more than once; keep one")
    unknown_cells = [cell for index, cell in enumerate(header) if names[index] and index not in columns.values()]
    for cell in unknown_cells:
        close = difflib.get_close_matches(_word(cell), SPELL_CHECKED_COLUMNS, n=1, cutoff=0.75)
        if close and COLUMNS[close[0]] not in columns:
            raise InputError(f"{path}: unknown column {cell!r}. Did you mean {close[0]!r}? Rename or remove it")
    if unknown_cells and len(columns) == 1:
        raise InputError(f"{path}: none of the columns {unknown_cells} is 'label', 'caption' or 'split'; rename them")


def read_metadata(path: Path) -> list[Row]:
    lines = _lines(path)
    if not (found := _find_header(lines, COLUMNS, {"file_name"})):
        raise InputError(f"{path}: no header row with a column 'file_name', set apart by commas, semicolons or tabs")
    separator, start, header = found
    columns, records, rows = _columns(header, COLUMNS), list(_records(path, lines, start, separator)), []
    if "split" not in columns and (index := _find_split_column(header, records, set(columns.values()))) is not None:
        columns["split"] = index
    _validate_columns(path, header, columns)
    at = columns.pop("file_name")
    for line, cells in records:
        name = cells[at].strip() if at < len(cells) else ""
        if not name or cells == header:
            continue
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(f"{path}, line {line}: more cells than the header; quote text that holds {separator!r}")
        values = {column: _text(cells[index]) for column, index in columns.items() if index < len(cells)}
        split = canonical(values.pop("split", ""))
        if split and not parse_split(split):
            raise InputError(f"{path}, line {line}: split {split!r} is not train, val or test")
        rows.append(Row(line, name, split=parse_split(split), **values))
    if not rows:
        raise InputError(f"{path}: no row has a 'file_name'")
    return rows


def read_captions(path: Path) -> dict[str, str]:
    """Rows of an id and a caption, as in Cap3D, or the columns that a header names. The first of an id counts."""
    lines = _lines(path)
    first = Counter(match[0] for line in lines[:HEADER_WITHIN] if (match := re.search(f"[{SEPARATORS}]", line)))
    guess = max(first, key=first.__getitem__, default=","), 0, ["uid", "caption"]
    separator, start, header = _find_header(lines, CAPTION_COLUMNS, {"uid", "caption"}) or guess
    columns = _columns(header, CAPTION_COLUMNS)
    name, text = columns["uid"], columns["caption"]
    # In the last column a caption may hold separators without quotes, and then its spaces must stay.
    last = not "".join(header[text + 1 :])
    captions: dict[str, str] = {}
    for line, cells in _records(path, lines, start, separator):
        if len(cells) <= max(name, text):
            continue
        if last and any(cells[text + 1 :]):
            whole = next(csv.reader(lines[line - 1 : line + 99], delimiter=separator))
            cells = [*cells[:text], separator.join(whole[text:]).strip(f" {separator}")]
        if caption := _text(cells[text]):
            captions.setdefault(canonical(cells[name]), caption)
    captions.pop("", None)
    return captions
