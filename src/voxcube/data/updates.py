"""Checking that preparing a dataset again does not discard the shapes of other sources."""

from pathlib import Path

from voxcube.data.dataset import Dataset, Entry
from voxcube.data.digests import compute_shape_digest
from voxcube.errors import InputError


def _has_same_sources(previous: Dataset, updated: Dataset) -> bool:
    """Return whether each previous source is part of this update, or was deleted while others remain."""
    roots = set(updated.sources)
    omitted = [path for path in map(Path, previous.sources) if roots.isdisjoint(map(str, (path, *path.parents)))]
    return len(omitted) < len(previous.sources) and not any(path.exists() for path in omitted)


def _find_lost_entries(previous: Dataset, updated: Dataset) -> list[Entry]:
    keys, previous_keys = ({entry.key for entry in dataset.entries} for dataset in (updated, previous))
    removed = [entry for entry in previous.entries if entry.key not in keys and previous.path(entry).exists()]
    if not previous.sources:
        # Older manifests list no sources. A key includes the path, so an unchanged key identifies a category's source.
        categories = {entry.category for entry in previous.entries if entry.key in keys}
        removed = [entry for entry in removed if entry.category not in categories]
    added = (entry for entry in updated.entries if removed and entry.key not in previous_keys)
    digests = {compute_shape_digest(updated.path(entry)) for entry in added}  # of sources that were moved or copied
    return [entry for entry in removed if compute_shape_digest(previous.path(entry)) not in digests]


def validate_update(previous: Dataset, updated: Dataset) -> None:
    if not _has_same_sources(previous, updated) and (lost := _find_lost_entries(previous, updated)):
        origin = f" from {', '.join(previous.sources[:3])}" if previous.sources else ""
        raise InputError(
            f"{previous.folder}: contains other meshes{origin}, and {len(lost)} of them would be deleted, such as "
            f"{lost[0].name!r}; give all the sources together, or use an empty directory"
        )
