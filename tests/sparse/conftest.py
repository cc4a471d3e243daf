import pytest
import torch

from voxcube.sparse import Grid


@pytest.fixture(params=["reference", "cpu", "cuda"])
def device(request, monkeypatch):
    """Selects each back end in turn, and gives the device that it works on."""
    monkeypatch.setenv("VOXCUBE_BACKEND", request.param)
    torch.manual_seed(0)
    if request.param == "cuda":
        pytest.importorskip("triton")
    # Without a GPU, Triton's interpreter runs the CUDA back end on CPU tensors.
    return torch.device("cuda" if request.param == "cuda" and torch.cuda.is_available() else "cpu")


@pytest.fixture
def random_grid(device):
    """Makes a batch of random voxels in a cube of `side` whose lowest corner is `corner`."""

    def make(side=10, corner=0, samples=2, density=0.3):
        filled = (torch.rand(samples, side, side, side) < density).nonzero().to(device)
        return Grid.from_ijk(filled[:, 1:] + corner, filled[:, 0], batch_size=samples)

    return make
