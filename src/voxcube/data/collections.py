"""Public data sets as they lie on a disk: ShapeNetCore, its PointFlow and 3D-R2N2 versions, and Objaverse."""

import gzip
import json
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from voxcube.data.metadata import Source, canonical
from voxcube.errors import InputError
from voxcube.io.files import read_text

# The classes of 3D-R2N2, whose folders come without ShapeNet's taxonomy.json.
SYNSETS = {
    **{"02691156": "airplane", "02828884": "bench", "02933112": "cabinet", "02958343": "car", "03001627": "chair"},
    **{"03211117": "display", "03636649": "lamp", "03691459": "loudspeaker", "04090263": "rifle", "04256520": "sofa"},
    **{"04379243": "table", "04401088": "telephone", "04530566": "vessel"},
}
SYNSET = r"/(?P<synset>\d{8})(?:\.zip)?/"
# Best first, each with the quarter turns that bring its front to ShapeNetCore v2's.
SHAPENET = [
    (re.compile(SYNSET + r"(?P<id>[^/]+)/models/model_normalized\.obj$"), 0),
    (re.compile(SYNSET + r"(?P<id>[^/]+)/model\.obj$"), 1),
    (re.compile(SYNSET + r"(?P<split>train|val|test)/(?P<id>[^/]+)\.npy$"), 0),
    (re.compile(SYNSET + r"(?P<id>[^/]+)/model\.binvox$"), 1),
]
OBJAVERSE = re.compile(r"/glbs/\d{3}-\d{3}/[^/]+\.glb$")
SPLIT_NAMES = ("train", "val", "test")


def _nearby(folders: list[Path], pattern: str) -> Path | None:
    return next((path for folder in folders for path in sorted(folder.glob(pattern))), None)


def _read_json(path: Path) -> Any:
    try:
        return json.loads(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())
    except (ValueError, EOFError, gzip.BadGzipFile) as error:
        raise InputError(f"{path}: not valid JSON ({error})") from None


def _by_rule(ids: list[str]) -> dict[str, str]:
    """3D-R2N2's: of the sorted ids, the first four fifths train."""
    return {name: "train" if place < int(0.8 * len(ids)) else "test" for place, name in enumerate(sorted(ids))}


def _listed(folder: Path) -> dict[str, str]:
    """A synset's split as train.lst and its like give it, or as PointFlow's folders do."""
    lists = {split: read_text(path).split() for split in SPLIT_NAMES if (path := folder / f"{split}.lst").is_file()}
    lists = lists or {split: [path.stem for path in folder.glob(f"{split}/*.npy")] for split in SPLIT_NAMES}
    return {name: split for split, names in lists.items() for name in names}


def shapenet(root: Path, files: list[Source], splits: Path | None) -> list[Source]:
    """One file for each model. With `splits`, only the models that lie in that folder, split as they are there."""
    synsets: dict[str, dict[str, Source]] = defaultdict(dict)
    folders = {}
    for pattern, turns in SHAPENET:
        for source in files:
            if match := pattern.search(path := source.path.absolute().as_posix()):
                folders[match["synset"]] = Path(path[: match.end("synset")])
                synsets[match["synset"]].setdefault(match["id"], replace(source, up="y", turns=turns, uid=match["id"]))
    names = dict(SYNSETS)
    if synsets and (
        taxonomy := _nearby([root, root.absolute().parent, *(f.parent for f in folders.values())], "taxonomy.json")
    ):
        names = {entry["synsetId"]: canonical(entry["name"].split(",")[0]) for entry in _read_json(taxonomy)} | names
    found = []
    for synset, models in sorted(synsets.items()):
        split = _listed(splits / synset if splits else folders[synset])
        if not splits and any(source.split != "train" for source in models.values()):
            split = split or {name: source.split for name, source in models.items()}
        split = split or _by_rule([path.name for path in splits.glob(f"{synset}/*/")] if splits else list(models))
        category = names.get(synset, synset)
        found += [
            replace(s, category=category, split=split[name]) for name, s in sorted(models.items()) if name in split
        ]
    if synsets and not found:
        raise InputError(f"{splits or root}: its splits list none of the models in {root}")
    return found


def objaverse(files: list[Source]) -> tuple[list[Source], Path | None]:
    """The GLB files with their LVIS categories, and the Cap3D captions that lie beside them, if any."""
    found = [source for source in files if OBJAVERSE.search(source.path.absolute().as_posix())]
    if not found:
        return [], None
    folders = list(found[0].path.absolute().parents[2:4])
    lvis = _nearby(folders, "lvis-annotations.json*")
    categories = {uid: canonical(name) for name, uids in (_read_json(lvis) if lvis else {}).items() for uid in uids}
    found = [replace(source, category=categories.get(source.path.stem, "")) for source in found]
    return found, _nearby(folders, "[Cc]ap3[Dd]*.csv")
