"""Checks the base dependencies in pyproject.toml. Needs `uv` and pip 23 or newer in the running environment.

`wheels` checks that every supported platform and Python version can install them without a compiler.
`lower-bounds DIRECTORY [PYTEST ARGUMENTS]` installs their lowest versions there, and runs the tests that need no extra.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PYTHON_VERSIONS = ("3.11", "3.12", "3.13", "3.14")
UV = (sys.executable, "-m", "uv")
MACOS_VERSION = "14"
TESTS_OF_EXTRAS = ("docs", "lidar_*", "pictures", "preparing", "procedural_shapes", "splits", "text", "viewer*")
# Tests in the other files that import transformers.
DESELECTED_TESTS = (
    "test_paper.py::test_a_narrowed_preset",
    *(f"test_texture.py::test_{name}" for name in ("the_image_model", "the_command", "what_is_wrong", "offline")),
)


def list_manylinux_tags(architecture: str) -> list[str]:
    """pip does not expand a manylinux tag to those of older glibc versions."""
    return [f"manylinux2014_{architecture}", *(f"manylinux_2_{minor}_{architecture}" for minor in range(5, 29))]


# pip's platform tags for each of uv's targets.
PLATFORM_TAGS = {
    "x86_64-manylinux_2_28": list_manylinux_tags("x86_64"),
    "aarch64-manylinux_2_28": list_manylinux_tags("aarch64"),
    "aarch64-apple-darwin": [f"macosx_{MACOS_VERSION}_0_arm64"],
    "x86_64-pc-windows-msvc": ["win_amd64"],
}


def resolve_requirements(*options: str) -> list[str]:
    """Pinned requirements, all with wheels. uv evaluates markers for the target platform, and pip for the host."""
    command = [*UV, "pip", "compile", "--quiet", "--no-header", "--no-annotate", "--only-binary=:all:", *options]
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": f"{MACOS_VERSION}.0"}
    return subprocess.check_output([*command, ROOT / "pyproject.toml"], env=environment, text=True).split()


def check_wheels(skipped_prefixes: tuple[str, ...]) -> int:
    failure_count = 0
    for (platform, tags), version in itertools.product(PLATFORM_TAGS.items(), PYTHON_VERSIONS):
        try:
            requirements = resolve_requirements(f"--python-platform={platform}", f"--python-version={version}")
            downloads = [requirement for requirement in requirements if not requirement.startswith(skipped_prefixes)]
            with tempfile.TemporaryDirectory() as directory:
                command = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:", "--no-deps"]
                target = [f"--python-version={version}", *(f"--platform={tag}" for tag in tags)]
                subprocess.check_call([*command, *target, f"--dest={directory}", *downloads])
            result = f"{len(requirements)} wheels resolved, {len(downloads)} downloaded"
        except subprocess.CalledProcessError:
            result = "FAILED"
            failure_count += 1
        print(f"{platform}, Python {version}: {result}", flush=True)
    return int(failure_count > 0)


def check_lower_bounds(directory: Path, skipped_prefixes: tuple[str, ...], pytest_arguments: list[str]) -> int:
    python = directory.absolute() / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        subprocess.check_call([*UV, "venv", f"--python={PYTHON_VERSIONS[0]}", directory])
    requirements = resolve_requirements(f"--python={python}", "--resolution=lowest-direct")
    requirements = [requirement for requirement in requirements if not requirement.startswith(skipped_prefixes)]
    install_command = [*UV, "pip", "install", f"--python={python}"]
    subprocess.check_call([*install_command, "--no-deps", *requirements, "--editable", ROOT])
    subprocess.check_call([*install_command, "pytest"])
    ignored = [f"--ignore-glob=*/test_{name}.py" for name in TESTS_OF_EXTRAS]
    ignored += [f"--deselect=tests/{prefix}" for prefix in DESELECTED_TESTS]
    return subprocess.call([python, "-m", "pytest", *ignored, *pytest_arguments], cwd=ROOT)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--skip", action="append", default=[], metavar="PREFIX", help="resolve but do not download")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("wheels")
    lower_bounds = commands.add_parser("lower-bounds")
    lower_bounds.add_argument("directory", type=Path, help="a Python environment, created if it is missing")
    lower_bounds.add_argument("pytest_arguments", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    if arguments.command == "wheels":
        return check_wheels(tuple(arguments.skip))
    return check_lower_bounds(arguments.directory, tuple(arguments.skip), arguments.pytest_arguments)


if __name__ == "__main__":
    sys.exit(main())
