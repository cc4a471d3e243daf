"""What `info` says about each kind of thing."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from voxcube import io
from voxcube.data.dataset import Dataset, summarise
from voxcube.data.metadata import Source
from voxcube.data.reading import report_faults
from voxcube.data.recorded import are_scenes, is_drive, open_drives, open_tiles
from voxcube.data.sources import ARCHIVES, find_sources
from voxcube.errors import InputError
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.points import Points
from voxcube.io.files import holder
from voxcube.models.config import ModelConfig
from voxcube.models.presets import PRESETS, load_preset
from voxcube.models.settings import to_dict

MOST_SCANS = 200


def describe_shape(shape: io.Geometry) -> dict[str, Any]:
    """Lengths are in the file's units, or for LiDAR in metres, with Z up."""
    extents = shape.extents.tolist()
    if isinstance(shape, Mesh):
        return {
            "faces": len(shape.faces),
            "vertices": len(shape.vertices),
            "extents": extents,
            "attributes": shape.attribute_names,
        }
    if isinstance(shape, Points):
        return {"points": len(shape.positions), "extents": extents, "attributes": [*shape.attributes]}
    return {"voxels": len(shape), "voxel_size": shape.voxel_size, "extents": extents, "attributes": [*shape.attributes]}


def _describe_drives(sources: Sequence[Source], faults: list[str]) -> dict[str, Any]:
    """Points and extents are for a few scans only, since all must be read."""
    drives = open_drives(sources, faults)
    rows = [
        {
            "name": source.name,
            "dataset": drive.dataset,
            "split": source.split,
            "scans": len(drive.times),
            "metres": round(drive.length, 1),
            "labelled": drive.labelled,
            "boxes": len(drive.tracks or ()),
        }
        for source, drive in drives
    ]
    found: dict[str, Any] = {"drives": rows, "scans": sum(len(drive.times) for _, drive in drives)} if rows else {}
    if len(drives) == 1 and found["scans"] <= MOST_SCANS:
        try:
            scans = (scan.points for _, scan in drives[0][1].sweeps(range(found["scans"])))
            found |= _totals([(len(points), points.bounds) for points in scans if len(points)])
        except InputError as error:
            faults.append(str(error))
    return found


def _totals(parts: Sequence[tuple[int, np.ndarray]]) -> dict[str, Any]:
    """From the count and the bounds of each part."""
    corners = np.concatenate([bounds for _, bounds in parts] or [np.zeros((1, 3))])
    return {"points": sum(count for count, _ in parts), "extents": np.ptp(corners, axis=0).tolist()}


def _describe_sources(path: Path) -> dict[str, Any]:
    sources = find_sources([path])
    if not are_scenes(sources):
        return summarise(sources)
    faults: list[str] = []
    found = _describe_drives([*filter(is_drive, sources)], faults)
    if surveys := [survey for _, survey in open_tiles(sources, faults)]:
        found = found or _totals([survey[:2] for survey in surveys])
        found["tiles"] = len(surveys)
    report_faults(faults, bool(found))
    return found


def _describe_networks(config: ModelConfig) -> dict[str, Any]:
    import torch

    from voxcube.models.hierarchy import Hierarchy

    with torch.device("meta"):  # shapes without memory
        model = Hierarchy(config)
    levels = [
        {
            "resolution": level.config.resolution,
            "latent_channels": level.config.vae.latent_channels,
            "attributes": level.config.attributes,
            **{f"{kind}_parameters": sum(p.numel() for p in net.parameters()) for kind, net in level.named_children()},
        }
        for level in model.levels
    ]
    return {"categories": config.categories, "classes": config.classes, "text": config.takes_text, "levels": levels}


def describe(subject: str, up: io.Up | None, with_settings: bool) -> dict[str, Any]:
    path = Path(subject).expanduser()
    if path.suffix.lower() == ".toml" or (subject in PRESETS and not path.exists()):
        config = load_preset(subject)
    elif path.suffix.lower() in (*ARCHIVES, ".parquet"):
        return _describe_sources(path)
    elif holder(path).is_file():
        return describe_shape(io.read(path, up))
    elif Dataset.is_at(path):
        return summarise(Dataset.open(path).entries)
    else:
        from voxcube.models.folder import BUNDLED_PREFIX, bundled_names, find_model, is_model_folder, read_config
        from voxcube.models.hub import is_on_hub

        if (
            subject.removeprefix(BUNDLED_PREFIX) not in bundled_names()
            and not is_model_folder(path)
            and (path.suffix.lower() in io.INPUTS or not is_on_hub(subject))
        ):
            if path.is_dir():
                return _describe_sources(path)
            names = ", ".join([*bundled_names(), *PRESETS])
            raise InputError(f"{subject}: no such file or folder, and not a bundled model or a preset ({names})")
        config = read_config(find_model(subject))
    return _describe_networks(config) | ({"settings": to_dict(config)} if with_settings else {})
