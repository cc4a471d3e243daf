"""Installs PyTorch for `make`. On Linux with no GPU it looks for a CPU build first: the default is several GB."""

import importlib.util
import shutil
import subprocess
import sys

TORCH = "torch==2.13.0"  # the release that the tests and benchmarks run on
PIP = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
CPU_INDEX = ["--extra-index-url", "https://download.pytorch.org/whl/cpu", "--retries", "1", "--timeout", "15"]


def candidates() -> list[list[str]]:
    if sys.platform != "linux" or shutil.which("nvidia-smi"):
        return []
    return [[f"{TORCH}+cpu"], [f"{TORCH}+cpu", *CPU_INDEX]]  # wherever pip already looks, then PyTorch's own index


def main() -> None:
    if importlib.util.find_spec("torch"):
        return
    for arguments in candidates():
        print("Looking for a CPU build of PyTorch...", flush=True)
        if subprocess.run([*PIP, *arguments], capture_output=True, check=False).returncode == 0:
            return
    print("pip will install the default build of PyTorch.")


if __name__ == "__main__":
    main()
