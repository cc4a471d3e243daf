"""Samplers given the exact denoiser of Gaussian data must return that Gaussian."""

from functools import partial

import pytest
import torch

from voxcube.diffusion.samplers import ddim, dpm_solver, guide
from voxcube.diffusion.schedule import Schedule, add_noise

MEAN, DEVIATION = 1.5, 0.6


def exact_velocity(schedule, x, time):
    a, s = schedule(torch.tensor(time, dtype=torch.float64))
    clean = MEAN + a * DEVIATION**2 * (x - a * MEAN) / (a**2 * DEVIATION**2 + s**2)
    return add_noise(clean, (x - a * clean) / s, a, s)[1]


def sample(sampler, schedule, steps):
    torch.manual_seed(0)
    return sampler(partial(exact_velocity, schedule), lambda time: torch.randn(40_000), schedule, steps)


@pytest.mark.parametrize("schedule", [Schedule(), Schedule(shift=2.5), Schedule("linear")])
@pytest.mark.parametrize(("sampler", "steps"), [(ddim, 500), (partial(ddim, eta=0), 250), (dpm_solver, 50)])
def test_the_gaussian_comes_back(sampler, steps, schedule):
    x = sample(sampler, schedule, steps)
    assert float(x.mean()) == pytest.approx(MEAN, abs=0.02)
    assert float(x.std()) == pytest.approx(DEVIATION, rel=0.02)


def test_dpm_solver_is_closer_than_ddim_in_few_steps():
    errors = [abs(sample(sampler, Schedule(), 12).std() - DEVIATION) for sampler in (dpm_solver, partial(ddim, eta=0))]
    assert errors[0] < errors[1] / 2


def test_the_ends_of_the_schedules():
    ends = torch.tensor([0, 1e-3, 1], dtype=torch.float64)
    assert (Schedule("linear")(ends)[0] ** 2).tolist() == pytest.approx([1, 1 - 1e-4, 4.04e-5], rel=2e-3)
    assert Schedule(shift=3)(ends)[0][[0, 2]].tolist() == [1, 0]


def test_guidance_of_one_is_the_conditional_prediction():
    assert [float(guide(torch.tensor(3.0), torch.tensor(1.0), strength)) for strength in (0, 1, 2)] == [1, 3, 5]
