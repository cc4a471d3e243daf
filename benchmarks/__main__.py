"""Runs the benchmarks and writes their tables into docs/performance.md."""

import argparse
import importlib
import platform
import re
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import torch

from benchmarks.inputs import Inputs
from benchmarks.measure import PERFORMANCE, write_section
from voxcube.kernels.simd import HAS_BF16, LANES
from voxcube.models.devices import choose_device

SECTIONS = {
    "convolution": ("convolution", "run"),
    "topology": ("topology", "run"),
    "voxelizing": ("voxelizing", "run"),
    "networks": ("networks", "run"),
    "scaling": ("networks", "run_scaling"),
    "stages": ("networks", "run_stages"),
    "evaluating": ("evaluating", "run"),
    "paper": ("paper_scene", "run"),
    "cost": ("paper_cost", "run"),
    "scenes": ("scenes", "run"),
    "lidar": ("lidar", "run"),
    "formats": ("formats", "run"),
    "texturing": ("texturing", "run"),
    "viewing": ("viewing", "run"),
    "datasets": ("datasets", "run"),
    "commands": ("commands", "run"),
    "sizes": ("commands", "run_sizes"),
}
PAGES = {"cost": PERFORMANCE.with_name("cluster.md")}
GPU_ONLY = ("paper", "cost")
GPU_SECTIONS = ("convolution", "topology", "networks", "scaling", *GPU_ONLY)
PACKAGES = ("torch", "numba", "triton", "spconv", "spconv-triton", "ocnn", "open3d-cpu")


def _hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    return f"{names[0]}, {32 * LANES}-bit vectors{', bf16' * HAS_BF16}; threads: {torch.get_num_threads()}"


def _software(inputs: Inputs) -> str:
    versions = [f"Python {platform.python_version()}"]
    for package in PACKAGES:
        try:
            versions.append(f"{package} {version(package)}")
        except PackageNotFoundError:
            continue
    shapes = f"{len(inputs.files)} artist-made meshes" if inputs.files else "four shapes from the bundled model"
    return f"{', '.join(versions)}. Inputs: {shapes}{' and a KITTI scan' * bool(inputs.scan_file)}."


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, help="these sections alone")
    parser.add_argument("--meshes", nargs="+", type=Path, default=[], help="by default, shapes from the bundled model")
    parser.add_argument("--scan", type=Path, help="a KITTI .bin scan, for the LiDAR rows")
    parser.add_argument("--device", help="the best one present by default")
    options = parser.parse_args()
    inputs = Inputs(options.meshes, options.scan, choose_device(options.device))
    kind = inputs.device.type
    for section in options.only or (GPU_SECTIONS if kind == "cuda" else [s for s in SECTIONS if s not in GPU_ONLY]):
        torch.manual_seed(0)
        module, function = SECTIONS[section]
        text = getattr(importlib.import_module(f"benchmarks.{module}"), function)(inputs)
        write_section(PAGES.get(section, PERFORMANCE), f"{kind} {section}", f"{text}\n\n*{_hardware(inputs.device)}*")
    write_section(PERFORMANCE, f"{kind} software", _software(inputs))


if __name__ == "__main__":
    main()
