"""Applying the rows of `metadata.csv` tables to the shapes that they name."""

import bisect
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from voxcube.data.discovery import TABLES
from voxcube.data.metadata import Row, Source, canonical, read_metadata
from voxcube.errors import InputError

log = logging.getLogger(__name__)


def _match_rows(table: Path, names: dict[int, str], is_optional: bool) -> list[tuple[int, Row]]:
    """Pair each row with an index of `names`, which are paths relative to the directory of `table`."""
    aliases: dict[str, list[int]] = defaultdict(list)
    directory_name = canonical(table.absolute().parent.name)
    for index, name in names.items():
        path = PurePosixPath(canonical(name))
        for alias in {str(path), str(path.with_suffix("")), path.name, path.stem}:
            aliases[alias].append(index)
    exact_matches = {name: [index] for index, name in names.items()}
    matches, unmatched_rows = [], []
    for row in read_metadata(table):
        path = PurePosixPath(row.file_name.replace("\\", "/"))
        # A row may include directories above the table.
        tails = [canonical("/".join(path.parts[start:])) for start in range(max(1, len(path.parts) - 1))]
        tails.append(tails[-1].removeprefix(f"{directory_name}/"))
        indices = exact_matches.get(str(path)) or next((aliases[tail] for tail in tails if tail in aliases), [])
        if len(indices) > 1:
            raise InputError(f"{table}, line {row.line}: {row.file_name!r} could be any of {len(indices)} files")
        if indices:
            matches.append((indices[0], row))
        else:
            unmatched_rows.append(row)
    if unmatched_rows and not is_optional:
        _report_unmatched_rows(table, unmatched_rows, names, {index for index, _ in matches})
    return matches


def _report_unmatched_rows(table: Path, rows: list[Row], names: dict[int, str], matched_indices: set[int]) -> None:
    if not matched_indices:
        raise InputError(f"{table}: none of its rows names a mesh in the folder, such as {rows[0].file_name!r}")
    held_out_row = next((row for row in rows if row.split in ("val", "test")), None)
    unlisted_name = next((name for index, name in names.items() if index not in matched_indices), None)
    if held_out_row and unlisted_name:  # a misspelled row would move its shape into the training split
        raise InputError(
            f"{table}, line {held_out_row.line}: the {held_out_row.split} shape {held_out_row.file_name!r} does not "
            f"exist, while {unlisted_name!r} has no row; correct or remove that line"
        )
    log.warning("%s: %d rows name no mesh in the folder, such as %r", table, len(rows), rows[0].file_name)


def _merge_rows(source: Source, rows: list[tuple[Path, Row]]) -> Source:
    """A shape may have several rows with one caption each. Their labels and splits must not conflict."""
    values = {}
    for column in ("label", "split"):
        cells = {canonical(getattr(row, column)): (table, row) for table, row in rows if getattr(row, column)}
        if len(cells) > 1:
            (table, row), (other_table, other_row), *_ = cells.values()
            lines = f"lines {row.line} and" if table == other_table else f"line {row.line}, and {other_table}, line"
            raise InputError(f"{table}, {lines} {other_row.line}: they disagree on the {column} of {row.file_name!r}")
        values[column] = next(iter(cells), "")
    caption, *paraphrases = dict.fromkeys(row.caption for _, row in rows if row.caption) or [source.caption]
    category, split = values["label"] or source.category, values["split"] or source.split
    return replace(source, category=category, split=split, caption=caption, paraphrases=tuple(paraphrases))


def apply_tables(tables: Sequence[Path], sources: Sequence[Source], parent_tables: Sequence[Path] = ()) -> list[Source]:
    """Each table describes the shapes below its directory. `parent_tables` may also list shapes outside `sources`."""
    if not tables and not parent_tables:
        return list(sources)
    csv_directories = {table.parent for table in tables if table.name.lower() in TABLES}
    paths = sorted((source.path.absolute().as_posix(), index) for index, source in enumerate(sources))
    rows: dict[int, list[tuple[Path, Row]]] = defaultdict(list)
    for table in [*parent_tables, *tables]:
        prefix = table.absolute().parent.as_posix().rstrip("/") + "/"
        start, end = (bisect.bisect_left(paths, (bound,)) for bound in (prefix, prefix + "\U0010ffff"))
        names = {index: path.removeprefix(prefix) for path, index in paths[start:end]}
        if table.name.lower() not in TABLES:
            if names and table.parent not in csv_directories:
                raise InputError(f"{table}: this table format is not supported; save it as metadata.csv")
            continue
        # A table in a directory without shapes, such as `annotations/`, describes those of its parent.
        if not names:
            prefix = table.absolute().parent.parent.as_posix().rstrip("/") + "/"
            names = {index: path.removeprefix(prefix) for path, index in paths if path.startswith(prefix)}
        for index, row in _match_rows(table, names, table in parent_tables) if names else ():
            rows[index].append((table, row))
    return [_merge_rows(source, rows[index]) if index in rows else source for index, source in enumerate(sources)]
