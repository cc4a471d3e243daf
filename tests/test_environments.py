"""Machines without a writable cache, a C compiler or a reliable connection."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest.mock import MagicMock

import pytest
import torch

import voxcube

COMMIT = "0" * 40
FILE_NAMES = ("config.json", "model_index.json", "level-0-vae.safetensors")
FILE_SIZE = 1000


def run_python(program, **environment):
    process = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return process


@pytest.mark.skipif(sys.platform == "win32", reason="the user's cache directory does not follow HOME")
def test_kernels_run_without_a_writable_cache(tmp_path):
    package = tmp_path / "voxcube"
    shutil.copytree(Path(voxcube.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__", "pretrained"))
    # A file in place of each directory blocks root too, which permissions do not.
    for path in [tmp_path / "home", *(module.with_name("__pycache__") for module in package.rglob("__init__.py"))]:
        path.touch()
    program = (
        "import numpy as np, voxcube.io; from voxcube.geometry.poses import posed; "
        "print(posed(np.ones((1, 3)), 2 * np.eye(4)).sum())"
    )
    home = str(tmp_path / "home")
    process = run_python(program, PYTHONPATH=str(tmp_path), HOME=home, XDG_CACHE_HOME=home, NUMBA_CACHE_DIR="")
    assert float(process.stdout) == 6


def test_gpu_without_a_c_compiler_uses_the_reference_backend(tmp_path):
    pytest.importorskip("triton")
    program = """
import os
from types import SimpleNamespace
import torch
from triton.backends.nvidia import driver
from voxcube.sparse.backends import backend_for
driver.CudaDriver.is_active = staticmethod(lambda: True)
driver.library_dirs = list
os.environ.pop("CC", None)
print(backend_for(SimpleNamespace(dtype=torch.float32, device=torch.device("cuda"))).__name__)
"""
    process = run_python(program, PATH=str(tmp_path), TRITON_CACHE_DIR=str(tmp_path), VOXCUBE_BACKEND="")
    assert process.stdout.strip().endswith(".reference")
    assert "C compiler" in process.stderr


def test_triton_launch_requests_fused_multiply_add():
    pytest.importorskip("triton")
    from triton.backends.nvidia.compiler import CUDAOptions

    from voxcube.sparse.backends.cuda.launch import launch

    kernel = MagicMock()
    launch(kernel, (1,), torch.zeros(1))
    options = kernel[1,].call_args.kwargs
    assert options == {"enable_fp_fusion": True}
    assert CUDAOptions(**options).enable_fp_fusion


class TruncatingHubHandler(BaseHTTPRequestHandler):
    """Serves a repository's metadata, and closes the connection before the body of every file."""

    def send_headers(self, size):
        self.send_response(200)
        self.send_header("Content-Length", str(size))
        self.send_header("ETag", hashlib.sha1(self.path.encode()).hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()

    def do_HEAD(self):
        self.send_headers(FILE_SIZE)

    def do_GET(self):
        if "/resolve/" in self.path:
            self.send_headers(FILE_SIZE)
            return
        tree = [{"type": "file", "path": name, "size": FILE_SIZE, "oid": COMMIT} for name in FILE_NAMES]
        model = {"id": "owner/model", "sha": COMMIT, "siblings": [{"rfilename": name} for name in FILE_NAMES]}
        body = json.dumps(tree if "/tree/" in self.path else model).encode()
        self.send_headers(len(body))
        self.wfile.write(body)


@pytest.mark.parametrize(
    ("required_module", "statement"),
    [
        ("huggingface_hub", "from voxcube import Pipeline; Pipeline.from_pretrained('owner/model')"),
        ("transformers", "from voxcube.models.hub import encoder_width; encoder_width('text', 'owner/model')"),
        ("diffusers", "from voxcube.texture import load_image_model; load_image_model('owner/model')"),
    ],
    ids=["model", "encoder", "image_model"],
)
def test_interrupted_download_raises_input_error(tmp_path, required_module, statement):
    pytest.importorskip(required_module)
    program = f"""
import time
from voxcube import InputError
time.sleep = lambda seconds: None  # the client's delay between retries
try:
    {statement}
except InputError as error:
    print(error)
"""
    with ThreadingHTTPServer(("127.0.0.1", 0), TruncatingHubHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "NO_PROXY": "127.0.0.1"}
        environment |= {"HF_HUB_ETAG_TIMEOUT": "10", "HF_HUB_DOWNLOAD_TIMEOUT": "10"}
        try:
            process = run_python(program, **environment, HF_HOME=str(tmp_path), HF_HUB_CACHE=str(tmp_path))
        finally:
            server.shutdown()
    (message,) = process.stdout.splitlines()
    assert "owner/model" in message
