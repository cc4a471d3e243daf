"""A batch gives the same gradients however ranks and micro-batches split it."""

import itertools
import os
import socket
import subprocess
import sys

import gradients
import numpy as np
import pytest
import safetensors.torch
import scipy.stats
import torch

from voxcube.models.part import Part
from voxcube.sparse import Grid
from voxcube.training.dealing import dealt


@pytest.fixture(scope="module")
def unsplit(mesh_folder, barely_trained, tmp_path_factory):
    found, _ = gradients.gradients(mesh_folder, barely_trained, tmp_path_factory.mktemp("unsplit"))
    assert "vae-32 2 embed.weight" in found and "vae-32 3 embed.weight" not in found
    return found


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for _, names in itertools.groupby(expected, lambda name: name.split()[:2]):  # each step of each network
        own, true = (
            torch.cat(each) for each in zip(*((found[n].flatten(), expected[n].flatten()) for n in names), strict=True)
        )
        assert (own - true).norm() <= 1e-5 * true.norm()


def test_micro_batches(mesh_folder, barely_trained, unsplit, tmp_path):
    settings = [f"{network}.training.micro_batch=2" for network in gradients.NETWORKS]
    assert_same(gradients.gradients(mesh_folder, barely_trained, tmp_path, settings)[0], unsplit)


def test_two_ranks_under_torchrun(mesh_folder, barely_trained, unsplit, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}".split()
    environment = os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, *launcher, gradients.__file__, mesh_folder, barely_trained, tmp_path]
    subprocess.run(command, env=environment, check=True, timeout=300)
    for rank in range(2):
        assert_same(safetensors.torch.load_file(tmp_path / f"rank-{rank}"), unsplit)
    assert len(list((tmp_path / "logs").iterdir())) == len(gradients.NETWORKS)  # the leader's alone


def test_parts_have_as_many_examples_and_about_as_many_voxels():
    costs = np.random.default_rng(0).lognormal(0, 0.7, 64)
    hands = dealt(costs, 8)
    assert sorted(np.concatenate(hands)) == list(range(64)) and set(map(len, hands)) == {8}
    in_order, balanced = costs.reshape(8, 8).sum(1), np.array([costs[hand].sum() for hand in hands])
    assert balanced.max() < 1.05 * balanced.mean() < in_order.max() / 1.2
    assert [len(hand) for hand in dealt(np.zeros(5), 4)] == [2, 1, 1, 1]


def test_hashed_noise_is_normal_and_uncorrelated():
    part, grid = Part(np.random.default_rng(0), 2, np.arange(2)), Grid.full(32, 2)
    noise, more = (part.normal(grid, 4).double().numpy() for _ in range(2))
    assert scipy.stats.kstest(noise.ravel(), "norm").pvalue > 0.01
    columns = np.hstack([*np.split(noise, 2), *np.split(more, 2), np.roll(noise[: 32**3], 1, 0)])
    for values in (columns, columns**2):
        assert abs(np.corrcoef(values.T) - np.eye(20)).max() < 4.5 / 32**1.5
