"""Cropping an image by its alpha channel."""

import numpy as np
import pytest
from PIL import Image

from voxcube import InputError
from voxcube.io.images import squared


def build_cutout(colour):
    """Return an L-shaped subject of 60 by 120 pixels on a transparent background."""
    pixels = np.zeros((400, 600, 4), np.uint8)
    pixels[100:220, 200:220] = pixels[200:220, 200:260] = (*colour, 255)
    return pixels


@pytest.mark.parametrize(("region", "alpha"), [(np.s_[:3, :3], 60), (np.s_[-2:, -2:], 255), (np.s_[300:], 40)])
def test_residue_of_background_removal_is_ignored(region, alpha):
    pixels = build_cutout((110, 75, 45))
    expected = squared(Image.fromarray(pixels))
    pixels[region] = (60, 60, 60, alpha)
    np.testing.assert_array_equal(squared(Image.fromarray(pixels)), expected)


@pytest.mark.parametrize("level", [255, 245])
def test_white_subject_contrasts_with_the_background(level):
    square = squared(Image.fromarray(build_cutout((level,) * 3))).astype(int)
    rows, columns = np.nonzero(abs(square - square[0, 0]).max(2) > 64)
    assert (np.ptp(rows) + 1, np.ptp(columns) + 1) == pytest.approx((190, 95), abs=2)


def test_opaque_photograph_with_a_transparent_margin_is_cropped_by_colour():
    cutout = Image.fromarray(build_cutout((110, 75, 45)))
    photograph = Image.alpha_composite(Image.new("RGBA", cutout.size, "white"), cutout)
    padded = Image.fromarray(np.pad(np.asarray(photograph), ((9, 9), (9, 9), (0, 0))))
    np.testing.assert_array_equal(squared(padded), squared(photograph.convert("RGB")))


def test_fully_transparent_image_is_rejected():
    with pytest.raises(InputError, match="fully transparent"):
        squared(Image.new("RGBA", (8, 8)))
