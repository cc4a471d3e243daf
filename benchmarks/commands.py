"""Whole commands, start-up included."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.inputs import Inputs
from benchmarks.measure import Table, duration, size
from voxcube import io
from voxcube.geometry.surface import extract_mesh


def timed(folder: str, command: str, **environment: str) -> tuple[float, int, str]:
    """Seconds, peak memory and standard output."""
    # A process's own high-water mark, unlike the one that its parent is told, leaves out what it inherited.
    code = "import sys, voxcube.cli; s = voxcube.cli.main(); print(open('/proc/self/status').read()); sys.exit(s)"
    start = time.perf_counter()
    arguments = [sys.executable, "-c", code, *command.split()]
    out = subprocess.run(
        arguments, cwd=folder, env=os.environ | environment, check=True, capture_output=True, text=True
    ).stdout
    return time.perf_counter() - start, 1024 * int(out.split("VmHWM:")[1].split()[0]), out


def run(inputs: Inputs) -> str:
    table = Table("Command", "Time", "Peak memory", "On the reference back end")
    device = f"--device {inputs.device}"
    one, many = "generate --category chair --seed 0 -o a.glb", "generate --category chair --seed 0 -n 4 -o a.npz"
    with tempfile.TemporaryDirectory() as folder:
        _write_meshes(inputs, folder)
        cache = {"NUMBA_CACHE_DIR": str(Path(folder, "cache"))}
        took, peak, _ = timed(folder, f"{one} {device}", **cache)
        table.add([f"`{one}`, the first time ever", duration(took), size(peak), ""])
        took, peak, out = timed(folder, f"{one} {device}", NUMBA_DEBUG_CACHE="1", **cache)
        assert "data loaded from" in out and "data saved to" not in out, "the second run compiled something"
        table.add(["The same again, compiling nothing", duration(took), size(peak), ""])
        took, peak, _ = min(timed(folder, "--help") for _ in range(3))
        table.add(["`--help`", duration(took), size(peak), ""])
        runs = [timed(folder, f"{many} {device} --json", VOXCUBE_BACKEND=name) for name in ("", "reference")]
        fine = [sum(json.loads(out.splitlines()[0])["seconds"][1:]) for *_, out in runs]
        for name, (own, other) in ((f"`{many}`", [run[0] for run in runs]), ("Of that, the fine levels", fine)):
            table.add([name, duration(own), size(runs[0][1]), f"{duration(other)}, {other / own:.1f}×"])
        training = "train meshes --preset medium --level 512 --steps 40 --json"
        runs = [
            timed(folder, f"{training} {device} -o {i}", VOXCUBE_BACKEND=name)
            for i, name in enumerate(("", "reference"))
        ]
        own, other = (
            sum(n["seconds"] for n in json.loads(out.splitlines()[0])["networks"].values()) for *_, out in runs
        )
        name = f"`{training}`, the steps alone"
        table.add([name, duration(own), size(runs[0][1]), f"{duration(other)}, {other / own:.1f}×"])
    return str(table)


SMALL_AND_LARGE = (
    ("info meshes/0.glb", "info large.ply"),
    ("convert meshes/0.glb a.npz", "convert large.ply b.npz --resolution 1024"),
    ("convert a.npz a.png", "convert scene.npz a.png"),
    ("generate --resolution 32 --seed 0 -o a.vox", "generate --category building --seed 0 -n 4 -o a.glb"),
    (
        "generate --category sofa --seed 0 --texture -o a.glb",
        "generate --category building --seed 0 --texture -o a.glb",
    ),
    ("edit a.vox -o a.glb", "edit scene.npz --model city --region 0,0,-5,20,20,20 -o b.npz"),
    ("reconstruct meshes/0.glb", "reconstruct large.ply"),
    ("prepare meshes -o few-data", "prepare many -o many-data"),
    ("train few-data -o few-model --preset tiny", "train many-data -o many-model --preset medium --steps 10"),
    ("evaluate meshes few-data", "evaluate many many-data"),
    ("scan scene.npz -o drives -n 1", "scan scene.npz -o drives -n 100"),
)
MANY = 500


def run_sizes(inputs: Inputs) -> str:
    table, random = Table("Small", "Time", "Peak memory", "Large", "Time", "Peak memory"), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        _write_meshes(inputs, folder)
        for index in range(MANY):
            mesh = inputs.meshes[index % len(inputs.meshes)].transformed(np.diag(random.uniform(0.6, 1, 3)))
            io.write(mesh, Path(folder, "many", f"{index}.glb"))
        io.write(large := extract_mesh(inputs.surface(1_500_000)), Path(folder, "large.ply"))
        timed(folder, "generate --model city --seed 0 --voxels 3000000 -o scene.npz")
        for pair in SMALL_AND_LARGE:
            timed(folder, pair[0].replace("few-", "first-") if "-o few-" in pair[0] else pair[0])  # compiles
            runs = [(command, *timed(folder, command)) for command in pair]
            table.add([cell for name, took, peak, _ in runs for cell in (f"`{name}`", duration(took), size(peak))])
    return f"{table}\n\n- `large.ply` has {len(large.faces):,} faces, `many` {MANY} meshes, and `scene.npz` one chunk."


def _write_meshes(inputs: Inputs, folder: str) -> None:
    for index, mesh in enumerate(inputs.meshes):
        io.write(mesh, Path(folder, "meshes", f"{index}.glb"))
