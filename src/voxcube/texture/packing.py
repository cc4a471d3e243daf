"""Packs charts into a square: each is rasterized to one span per row, and placed at the first free position."""

import math

import numpy as np

from voxcube.errors import InputError
from voxcube.kernels.jit import compiled, inlined
from voxcube.texture.triangles import columns, rows, triangle_at

MARGIN = 1.5  # texels around each chart: 1 for bilinear filtering, and the rest as a gutter
FILL_FRACTION = 0.85  # of the square, that the spans are expected to cover
ANGLE_COUNT = 16  # rotations tried for the smallest bounding box
MAX_ATTEMPTS = 12
MAX_STRETCH = 1.08  # of the packed size over the texture's; downscaling by more would close the gutters


@inlined
def _compute_rotated_bounds(
    corners: np.ndarray, start: int, stop: int, angle: float
) -> tuple[float, float, float, float]:
    """The minimum x and y, the width and the height of the faces from `start` to `stop`, rotated by `angle`."""
    cosine, sine = math.cos(angle), math.sin(angle)
    left, right, bottom, top = np.inf, -np.inf, np.inf, -np.inf
    for face in range(start, stop):
        for corner in range(3):
            u, v = corners[face, corner, 0], corners[face, corner, 1]
            x, y = cosine * u - sine * v, sine * u + cosine * v
            left, right, bottom, top = min(left, x), max(right, x), min(bottom, y), max(top, y)
    return left, bottom, right - left, top - bottom


@inlined
def _select_angle(corners: np.ndarray, start: int, stop: int) -> float:
    """The rotation that gives the faces their smallest bounding box, wider than high."""
    min_area, best_angle = np.inf, 0.0
    for step in range(ANGLE_COUNT):
        angle = step * math.pi / 2 / ANGLE_COUNT
        _, _, width, height = _compute_rotated_bounds(corners, start, stop, angle)
        if width * height < min_area:
            min_area = width * height
            best_angle = angle + math.pi / 2 * (width < height)
    return best_angle


@compiled
def _align_charts(corners: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """[F, 3, 3]: each chart rotated by `_select_angle`, with its minimum at the origin."""
    aligned = np.zeros((len(corners), 3, 3))
    for chart in range(len(starts) - 1):
        angle = _select_angle(corners, starts[chart], starts[chart + 1])
        left, bottom, _, _ = _compute_rotated_bounds(corners, starts[chart], starts[chart + 1], angle)
        cosine, sine = math.cos(angle), math.sin(angle)
        for face in range(starts[chart], starts[chart + 1]):
            for corner in range(3):
                u, v = corners[face, corner, 0], corners[face, corner, 1]
                aligned[face, corner, 0] = cosine * u - sine * v - left
                aligned[face, corner, 1] = sine * u + cosine * v - bottom
    return aligned


@compiled
def _rasterize_spans(corners: np.ndarray, starts: np.ndarray, row_starts: np.ndarray) -> np.ndarray:
    """[rows of all charts, 2]: the range of columns within `MARGIN` of the chart."""
    spans = np.zeros((row_starts[-1], 2), np.int64)
    for chart in range(len(starts) - 1):
        for face in range(starts[chart], starts[chart + 1]):
            triangle = triangle_at(corners, face)
            for y in range(*rows(triangle, MARGIN, row_starts[chart + 1] - row_starts[chart])):
                start, stop = columns(triangle, y, MARGIN, 1 << 30)
                row = row_starts[chart] + y
                if start < stop:
                    spans[row, 0] = min(spans[row, 0], start) if spans[row, 1] else start
                    spans[row, 1] = max(spans[row, 1], stop)
    return spans


@inlined
def _find_free_column(runs: np.ndarray, spans: np.ndarray, first_row: int, height: int, y: int, max_x: int) -> int:
    """The first x at which a chart's spans are free from row `y`, or -1. See `_assign_offsets` for `runs`."""
    x = row = free_row_count = 0
    while free_row_count < height:
        if x > max_x:
            return -1
        start, stop = spans[first_row + row, 0], spans[first_row + row, 1]
        run = runs[y + row, x + start]
        if start == stop or run >= stop - start:
            free_row_count, row = free_row_count + 1, (row + 1) % height
        else:
            free_row_count, x = 0, x + abs(run)
    return x


@inlined
def _occupy_span(runs: np.ndarray, y: int, start: int, stop: int) -> None:
    end = stop - min(runs[y, stop], 0)
    for x in range(start, stop):
        runs[y, x] = x - end
    x = start - 1
    is_free = x >= 0 and runs[y, x] > 0
    while x >= 0 and (runs[y, x] > 0) == is_free:
        runs[y, x] = start - x if is_free else x - end
        x -= 1


@compiled
def _assign_offsets(spans: np.ndarray, row_starts: np.ndarray, order: np.ndarray, size: int) -> np.ndarray:
    """[charts, 2]: offsets in a strip `size` wide and twice as high. Empty if the charts do not fit."""
    # The length of the free run from each texel rightwards, or the negated length of the occupied run.
    runs = np.empty((2 * size, size + 1), np.int32)
    for y in range(2 * size):
        for x in range(size + 1):
            runs[y, x] = size - x
    offsets = np.empty((len(order), 2), np.int64)
    # Charts of equal width and height resume at the last one's row, which keeps the search near linear time.
    resume_rows = np.zeros((64, 64), np.int64)
    for chart in order:
        first_row, height, width = row_starts[chart], row_starts[chart + 1] - row_starts[chart], 0
        for row in range(first_row, first_row + height):
            width = max(width, spans[row, 1])
        is_small = max(width, height) < len(resume_rows)
        x, y = -1, resume_rows[height, width] if is_small else 0
        while y + height <= len(runs):
            x = _find_free_column(runs, spans, first_row, height, y, size - width)
            if x >= 0:
                break
            y += 1
        if x < 0:
            return offsets[:0]
        if is_small:
            resume_rows[height, width] = y
        offsets[chart, 0], offsets[chart, 1] = x, y
        for row in range(height):
            if spans[first_row + row, 1]:
                _occupy_span(runs, y + row, x + spans[first_row + row, 0], x + spans[first_row + row, 1])
    return offsets


def pack_charts(charts: np.ndarray, corners: np.ndarray, resolution: int) -> np.ndarray:
    """[F, 3, 2] from 0 to 1, for faces with chart numbers `charts` [F] and `corners` [F, 3, 2] in texels."""
    face_order = np.argsort(charts, kind="stable")
    face_counts = np.unique(charts, return_counts=True)[1]
    starts = np.append(0, face_counts.cumsum())
    aligned = _align_charts(corners[face_order], starts)
    extents = np.maximum.reduceat(aligned.max(1), starts[:-1])[:, :2]
    chart_order = np.argsort(-extents.sum(1), kind="stable")
    max_scale = (resolution - 4 * MARGIN) / extents.max()
    # With more charts than the texture has capacity for, they are packed in a larger square that is then downscaled.
    size = max(resolution, int((2 * MARGIN + 2) * len(face_counts) ** 0.5))
    scale = min(1.0, max_scale)
    for attempt in range(MAX_ATTEMPTS):
        scaled = aligned * scale + [MARGIN, MARGIN, 0]
        heights = (extents[:, 1] * scale + 2 * MARGIN).astype(np.int64) + 1
        row_starts = np.append(0, heights.cumsum())
        spans = _rasterize_spans(scaled, starts, row_starts)
        excess = np.diff(spans).sum() / (FILL_FRACTION * size**2)
        if attempt or excess <= 1:
            offsets = _assign_offsets(spans, row_starts, chart_order, size)
            packed_height = int((offsets[:, 1] + heights).max()) if len(offsets) else 2 * size
            if (excess := packed_height / size) <= MAX_STRETCH:
                break
        scale /= excess**0.75  # more than the square root, since the gutters do not shrink with the charts
    else:
        raise InputError(f"{len(face_counts):,} charts do not fit a texture of {resolution}²; use a larger texture")
    packed = scaled[..., :2] + 0.5 + offsets.repeat(face_counts, 0)[:, None]
    uv = np.empty_like(packed)
    uv[face_order] = packed / (packed.max((0, 1)) + MARGIN)
    return uv
