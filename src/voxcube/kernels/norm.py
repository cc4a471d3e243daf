"""Normalisation, a scale and shift for each sample, and an activation, in one pass over the features."""

import math

import numpy as np

from voxcube.kernels import buffers
from voxcube.kernels.jit import inlined, parts_for, share, threaded
from voxcube.kernels.simd import LANES, Vector, exp, load, splat, store, total, where_positive

IDENTITY, SILU, RELU = range(3)
EPSILON = 1e-5
GRAIN = 1 << 14  # values that are worth a thread
RUN = 256  # rows summed in float32 before they join a float64 total


@inlined
def _inverse_rms(x: np.ndarray, start: int, channels: int) -> Vector:
    squares = splat(0)
    for c in range(0, channels, LANES):
        value = load(x, start + c, channels - c)
        squares = squares + value * value
    return splat(np.float32(1) / math.sqrt(total(squares) / np.float32(channels) + np.float32(EPSILON)))


@inlined
def _sigmoid(value: Vector) -> Vector:
    return splat(1) / (splat(1) + exp(splat(0) - value))


@inlined
def _run_end(samples: np.ndarray, row: int, last: int) -> int:
    """Where the run of at most RUN rows of one sample that starts at `row` ends."""
    end = min(row + RUN, last)
    while samples[end - 1] != samples[row]:
        end -= 1
    return end


@inlined
def _flush(partial: np.ndarray, totals: np.ndarray, sample: int) -> None:
    for which in range(2):
        for c in range(partial.shape[1]):
            totals[which, sample, c] += partial[which, c]
            partial[which, c] = 0


@inlined
def _add_to(partial: np.ndarray, c: int, first: Vector, second: Vector) -> None:
    channels = partial.shape[1]
    store(partial, c, channels - c, load(partial, c, channels - c) + first)
    store(partial, channels + c, channels - c, load(partial, channels + c, channels - c) + second)


@threaded
def _modulate(
    part: int,
    parts: int,
    x: np.ndarray,
    samples: np.ndarray,
    scale: np.ndarray,
    shift: np.ndarray,
    rms: bool,
    activation: int,
    out: np.ndarray,
) -> None:
    channels = x.shape[1]
    first, last = share(len(x), part, parts)
    for row in range(first, last):
        start, line = row * channels, samples[row] * channels
        factor = _inverse_rms(x, start, channels) if rms else splat(1)
        for c in range(0, channels, LANES):
            left = channels - c
            value = load(x, start + c, left) * factor * load(scale, line + c, left) + load(shift, line + c, left)
            if activation == SILU:
                value = value * _sigmoid(value)
            elif activation == RELU:
                value = where_positive(value, value)
            store(out, start + c, left, value)


def modulate(
    x: np.ndarray, samples: np.ndarray, scale: np.ndarray, shift: np.ndarray, rms: bool, activation: int
) -> np.ndarray:
    out = buffers.empty(x.shape, x.dtype)
    _modulate(parts_for(x.size, GRAIN), x, samples, scale, shift, rms, activation, out)
    return out


@threaded
def _modulate_backward(
    part: int,
    parts: int,
    gradient: np.ndarray,
    x: np.ndarray,
    samples: np.ndarray,
    scale: np.ndarray,
    shift: np.ndarray,
    rms: bool,
    activation: int,
    out: np.ndarray,
    totals: np.ndarray,
) -> None:
    channels = x.shape[1]
    partial, scaled = np.zeros((2, channels), np.float32), np.empty(channels + LANES, np.float32)
    first, last = share(len(x), part, parts)
    while first < last:
        end, line = _run_end(samples, first, last), samples[first] * channels
        for row in range(first, end):
            start = row * channels
            factor = _inverse_rms(x, start, channels) if rms else splat(1)
            along = splat(0)
            for c in range(0, channels, LANES):
                left = channels - c
                normed, gain = load(x, start + c, left) * factor, load(scale, line + c, left)
                value, slope = normed * gain + load(shift, line + c, left), load(gradient, start + c, left)
                if activation == SILU:
                    gate = _sigmoid(value)
                    slope = slope * gate * (splat(1) + value * (splat(1) - gate))
                elif activation == RELU:
                    slope = where_positive(value, slope)
                _add_to(partial, c, slope * normed, slope)
                store(scaled, c, LANES, slope * gain)
                along = along + slope * gain * normed
            # The norm hides any change along the row itself.
            along = splat(total(along) / np.float32(channels) if rms else np.float32(0)) * factor
            for c in range(0, channels, LANES):
                value = load(scaled, c, LANES) - load(x, start + c, channels - c) * along
                store(out, start + c, channels - c, value * factor)
        _flush(partial, totals[part], samples[first])
        first = end


def modulate_backward(
    gradient: np.ndarray,
    x: np.ndarray,
    samples: np.ndarray,
    scale: np.ndarray,
    shift: np.ndarray,
    rms: bool,
    activation: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The gradient of x, and those of scale and shift as one array [2, B, C]."""
    parts = parts_for(x.size, GRAIN)
    out, totals = buffers.empty(x.shape, x.dtype), np.zeros((parts, 2, *scale.shape))
    _modulate_backward(parts, gradient, x, samples, scale, shift, rms, activation, out, totals)
    return out, totals.sum(0).astype(np.float32)


@threaded
def _moments(part: int, parts: int, x: np.ndarray, samples: np.ndarray, centre: np.ndarray, totals: np.ndarray) -> None:
    channels = x.shape[1]
    partial = np.zeros((2, channels), np.float32)
    first, last = share(len(x), part, parts)
    while first < last:
        end, line = _run_end(samples, first, last), samples[first] * channels
        for row in range(first, end):
            for c in range(0, channels, LANES):
                value = load(x, row * channels + c, channels - c) - load(centre, line + c, channels - c)
                _add_to(partial, c, value, value * value)
        _flush(partial, totals[part], samples[first])
        first = end


def moments(x: np.ndarray, samples: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """[2, B, C]: each sample's sums of (x - centre) and of its square."""
    parts = parts_for(x.size, GRAIN)
    totals = np.zeros((parts, 2, *centre.shape))
    _moments(parts, x, samples, centre, totals)
    return totals.sum(0).astype(np.float32)
