"""Finding the shapes in a user's folders, each with its category and split."""

import logging
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from voxcube.data import collections
from voxcube.data.dataset import Dataset
from voxcube.data.discovery import ARCHIVES, SHAPES, TABLES, Listing, list_files
from voxcube.data.metadata import Source, canonical, read_captions
from voxcube.data.splits import PathLabels, count_common_parents, label_paths, parse_directories
from voxcube.data.tables import apply_tables
from voxcube.errors import InputError
from voxcube.io.files import holder

log = logging.getLogger(__name__)


def _is_container(root: Path) -> bool:
    return root.is_dir() or root.suffix.lower() in ARCHIVES


def _label_roots(roots: Sequence[Path]) -> list[PathLabels]:
    """The directories in which several absolute `roots` differ name their splits and categories."""
    if len(roots) == 1:
        return [PathLabels("", ())]
    depth = count_common_parents(roots)
    paths = []
    for root in roots:
        parents = [name for name in root.parent.parts[depth:] if name != "dev"]  # above a source, it is no split
        name = [root.name if root.is_dir() else root.stem] if _is_container(root) else []
        paths.append([canonical(part) for part in (*parents, *name)])
    return label_paths(paths)


def _combine_splits(outer: str, inner: str) -> str:
    return outer if outer in ("val", "test") else inner or outer


def _drive(root: Path, path: Path, root_labels: PathLabels) -> Source:
    """Its split stays empty, for its dataset to say, unless a folder on the way names one."""
    parts = path.relative_to(root).parts or (root.resolve().name,)
    split = parse_directories([canonical(part) for part in parts]).split
    return Source(path, "/".join(parts), split=_combine_splits(root_labels.split, split))


def _from_layout(root: Path, files: list[Path], root_labels: PathLabels) -> list[Source]:
    """Read chair/a.glb, chair/test/a.glb and test/chair/a.glb."""
    paths = [[canonical(part) for part in path.relative_to(root).parent.parts] for path in files]
    # Inside a root that is a split, a directory named `train` is a category.
    labels = [
        PathLabels("", path) if root_labels.split and label.split == "train" else label
        for path, label in zip(paths, label_paths(paths), strict=True)
    ]
    sources = []
    for path, (split, directories) in zip(files, labels, strict=True):
        category = next(iter(directories or root_labels.directories[-1:]), "")
        category, split = collections.SYNSETS.get(category, category), _combine_splits(root_labels.split, split)
        sources.append(Source(path, path.relative_to(root).as_posix(), category, split or "train"))
    return sources


def _with_captions(table: Path, sources: list[Source]) -> list[Source]:
    captions = read_captions(table)
    captions = {name.partition("_")[2]: text for name, text in captions.items() if re.match(r"\d{8}_", name)} | captions
    spellings = ([canonical(name) for name in (s.name, s.path.name, s.uid or s.path.stem)] for s in sources)
    found = [next((captions[name] for name in names if name in captions), "") for names in spellings]
    if not any(found):
        raise InputError(f"{table}: none of its rows names a shape, such as {sources[0].uid or sources[0].path.stem!r}")
    return [replace(source, caption=caption or source.caption) for source, caption in zip(sources, found, strict=True)]


def _list_root(root: Path) -> Listing:
    listing = list_files(root)
    if listing.shapes or listing.drives or listing.errors:
        return listing
    if Dataset.is_unfinished_at(root):
        raise InputError(f"{root}: `voxcube prepare` has not finished this dataset; run the same command again")
    raise InputError(f"{root}: holds no meshes or other shapes ({' '.join(SHAPES)}), and no drive with its poses")


def _in_folder(
    root: Path, listing: Listing, root_labels: PathLabels, splits: Path | None, own_captions: bool
) -> list[Source]:
    sources = _from_layout(root, listing.shapes, root_labels)
    objaverse, captions = collections.objaverse(sources)
    shapenet = collections.shapenet(root, sources, splits)
    if splits and not shapenet:
        raise InputError(f"{root}: is not laid out as ShapeNet is, so the splits of {splits} cannot apply")
    sources = [*(shapenet + objaverse or sources), *(_drive(root, path, root_labels) for path in listing.drives)]
    return _with_captions(captions, sources) if captions and not own_captions else sources


def _find_parent_tables(roots: Sequence[Path]) -> list[Path]:
    """Return the tables next to several `roots`, as in `data/train data/test`."""
    parents = {root.absolute().parent for root in roots} if len(roots) > 1 else set()
    return sorted(path for parent in parents for path in parent.glob("*") if path.name.lower() in TABLES)


def discover_sources(
    roots: Sequence[Path], captions: Path | None = None, splits: Path | None = None
) -> tuple[list[Source], list[str]]:
    """Return what `find_sources` does, and an error message for each file in an unsupported format."""
    for path in filter(None, (*roots, captions, splits)):
        if not holder(path).exists():
            raise InputError(f"{path}: no such file or folder")
    sources_by_path: dict[Path, Source] = {}
    tables, errors = [], []
    absolute_roots = [Path(os.path.normpath(root.absolute())) for root in roots]  # a link keeps its own name
    for root, labels in zip(roots, _label_roots(absolute_roots), strict=True):
        sources = [Source(root, root.name, split=labels.split or "train")]
        if _is_container(root):
            listing = _list_root(root)
            sources = _in_folder(root, listing, labels, splits, bool(captions))
            tables += listing.tables
            errors += listing.errors
        sources_by_path |= {source.path.absolute(): source for source in sources}
    if not sources_by_path:
        raise InputError(errors[0] if len(errors) == 1 else f"none of the {len(errors)} files is usable: {errors[0]}")
    sources = apply_tables(tables, list(sources_by_path.values()), _find_parent_tables(roots))
    return _with_captions(captions, sources) if captions else sources, errors


def find_sources(roots: Sequence[Path], captions: Path | None = None, splits: Path | None = None) -> list[Source]:
    """The shapes in each folder or archive, and each file given by itself. Of several folders, each names a category.

    `captions` is a table of ids and captions. `splits` is a folder whose split of ShapeNet applies.
    """
    sources, errors = discover_sources(roots, captions, splits)
    for error in errors:
        log.warning("Skipped %s", error)
    return sources
