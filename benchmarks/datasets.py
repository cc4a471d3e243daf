"""How preparing and training grow with the number of shapes."""

import tempfile
from pathlib import Path

import trimesh

from benchmarks.commands import timed
from benchmarks.inputs import Inputs
from benchmarks.measure import Table, duration, size

COUNTS, CATEGORIES = (1300, 13_000), 13
COMMANDS = {
    "`prepare`": "prepare meshes -o dataset --workers 1",
    "`prepare` again": "prepare meshes -o dataset",
    "`train`": "train dataset -o model --preset tiny --steps 50 --device cpu",
}


def run(inputs: Inputs) -> str:
    table, mesh = Table("Meshes", *COMMANDS), trimesh.creation.icosphere(3).export(file_type="glb")
    for count in COUNTS:
        with tempfile.TemporaryDirectory() as folder:
            for number in range(count):
                path = Path(folder, "meshes", f"kind-{number % CATEGORIES}", f"{number}.glb")
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(mesh)
            runs = [timed(folder, command) for command in COMMANDS.values()]
        table.add([f"{count:,}", *(f"{duration(took)}, {size(peak)}" for took, peak, _ in runs)])
    return str(table)
