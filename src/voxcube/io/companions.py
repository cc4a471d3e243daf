"""The buffers, materials and textures that a mesh file names, found without reading the mesh."""

import re
from pathlib import Path
from urllib.parse import unquote

from voxcube.io.files import find_companion
from voxcube.io.mtl import parse_map_statement, split_library_names

NAMING = {
    ".obj": r"mtllib[ \t]+([^\r\n]+)",
    ".mtl": r"map_\w+[ \t]+([^\r\n]+)",
    ".gltf": r'"uri"\s*:\s*"([^":]+)"',
    ".ply": r"(?i)comment[ \t]+TextureFile[ \t]+([^\r\n]+)",
}
USUAL = {".obj": ".mtl", ".gltf": ".bin"}  # under the mesh's own name
NAMED_WITHIN = 1 << 16  # bytes from a file's start


def _parse_file_names(path: Path, arguments: str) -> list[str]:
    match path.suffix.lower():
        case ".gltf":
            return [unquote(arguments)]
        case ".obj":
            return split_library_names(path, arguments)
        case ".mtl":
            return [parse_map_statement(arguments)[1]]
    return [arguments]


def _named_in(path: Path) -> set[Path]:
    suffix = path.suffix.lower()
    try:
        with path.open("rb") as file:
            names = re.findall(NAMING[suffix], file.read(NAMED_WITHIN).decode(errors="replace"))
        names = [name for arguments in set(names) for name in _parse_file_names(path, arguments.strip())]
        names += [path.with_suffix(USUAL[suffix]).name] if suffix in USUAL else []
        return {found for name in names if isinstance(found := find_companion(path, name), Path)}
    except (OSError, ValueError):  # it is in an archive, or its reader will say what is wrong
        return set()


def companions_of(path: Path) -> set[Path]:
    named = _named_in(path) if path.suffix.lower() in (*USUAL, ".ply") else set()
    return named.union(*(_named_in(each) for each in named if each.suffix.lower() == ".mtl"))
