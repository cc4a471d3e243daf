"""Chart packing, checked with Pillow's rasterizer."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage


@pytest.mark.parametrize(("chart_count", "size"), [(1, 900), (12, 150), (600, 14)])
def test_packed_charts_keep_their_shape_and_never_touch(chart_count, size):
    from voxcube.texture.packing import pack_charts

    corners = np.random.default_rng(0).normal(0, size, (chart_count, 3, 2))
    uv = pack_charts(np.arange(chart_count), corners, 512)
    assert uv.min() > 0 and uv.max() < 1
    original_areas, areas = (np.linalg.det(points[:, 1:] - points[:, :1]) / 2 for points in (corners, uv))
    np.testing.assert_allclose(areas / original_areas, areas[0] / original_areas[0], rtol=1e-6)
    assert abs(areas).sum() > 0.35
    image = Image.new("I", (2048, 2048))
    for chart, triangle in enumerate(uv * 2048, 1):
        ImageDraw.Draw(image).polygon(triangle.ravel().tolist(), chart, chart)
    labels = np.asarray(image)
    # Bilinear filtering reads 1 texel around each chart, which is 4 of these pixels.
    assert (ndimage.maximum_filter(labels, 13) == labels)[labels > 0].all()
    assert len(np.unique(labels)) == chart_count + 1


def test_texturing_does_not_need_xatlas():
    program = """
import sys
sys.modules["xatlas"] = None
import numpy as np
from voxcube.geometry.mesh import Mesh
from voxcube.texture import baked
print(baked(Mesh(np.eye(3), np.arange(3)[None], {"colour": np.eye(3, dtype="f")}), side=64).materials is not None)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "True"
