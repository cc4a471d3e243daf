"""The bundled city through the command line, start-up included."""

import json
import tempfile

from benchmarks.commands import timed
from benchmarks.inputs import Inputs
from benchmarks.measure import Table, duration, size


def run(inputs: Inputs) -> str:
    cases = ["--voxels 3000000 -o a.npz", "--voxels 1500000 -o a.npz", "--voxels 3000000 -o a.glb"]
    cases += [f"--scan {inputs.scan_file.resolve()} -o a.npz"] if inputs.scan_file else []
    cases += ["--voxels 3000000 --size 200 -o a.npz", "--voxels 3000000 --size 400 -o a.npz"]
    table = Table("`generate --model city --seed 0`", "Voxels", "Each level", "Time", "Peak memory")
    with tempfile.TemporaryDirectory() as folder:
        timed(folder, "generate --model city --resolution 256 -o a.glb")  # compiles
        for case in cases:
            took, peak, out = timed(folder, f"generate --model city --seed 0 --device {inputs.device} --json {case}")
            result = json.loads(out.splitlines()[0])
            name = "--scan scan.bin -o a.npz" if "--scan" in case else case
            levels = ", ".join(map(duration, result["seconds"]))
            table.add([f"`{name}`", f"{result['shapes'][0]['voxels']:,}", levels, duration(took), size(peak)])
    return str(table)
