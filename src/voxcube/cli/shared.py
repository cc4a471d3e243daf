"""Options and output that several commands have in common."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

SUFFIXES = "Its suffix picks: .glb .obj .ply .stl .las .laz .npz .vox .gox .txt .binvox .vdb .nvdb .png"
Output = Annotated[Path, typer.Option("-o", "--output", help=SUFFIXES)]
Model = Annotated[
    str, typer.Option(help="A bundled model's name, a folder that train wrote, or owner/name on the Hub.")
]
Preset = Annotated[
    str | None,
    typer.Option(help="tiny, small, medium, large, paper-shapenet, paper-objaverse, paper-waymo, or a TOML file."),
]
Device = Annotated[str | None, typer.Option(help="cpu, cuda, cuda:1... The best one present by default.")]
Up = Annotated[
    Literal["x", "y", "z"] | None,
    typer.Option(case_sensitive=False, help="The up axis of files. By default y for glTF, OBJ and binvox, else z."),
]
Faces = Annotated[int | None, typer.Option(help="Simplify the mesh to at most this many triangles.")]
Split = Annotated[Literal["train", "val", "test"] | None, typer.Option(help="Only this split of the real shapes.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def numbered(path: Path, index: int, count: int) -> Path:
    """chair.glb -> chair-007.glb, with enough digits for the names to sort."""
    return path.with_stem(f"{path.stem}-{index:0{max(3, len(str(count - 1)))}}")


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_text(item)}" for key, item in value.items() if item is not None)
    if isinstance(value, list | tuple):
        return (
            "".join(f"\n  {_text(item)}" for item in value)
            if value and isinstance(value[0], dict)
            else " ".join(map(_text, value))
        )
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def report(result: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(result))
        return
    for key, value in result.items():
        if value not in (None, [], (), {}):
            print(f"{key}: {_text(value)}")
