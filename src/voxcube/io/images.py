"""A user's picture, as the image encoder takes it."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from voxcube.errors import InputError
from voxcube.geometry.views import SIDE

FILL = 0.85  # of the square, for a subject that has been cut out
PLAIN = 12  # of 255: a pixel this near the colour of the border is background
MIN_COMPONENT_FRACTION = 0.01  # of the largest opaque region; a smaller one is not part of the subject
MAX_LEVEL_ON_WHITE = 225  # a pixel whose channels are all lighter is hard to see on white
MAX_LIGHT_FRACTION = 0.2  # of such pixels in a subject that is shown on white
DARK_BACKGROUND = (96, 96, 96)

Box = tuple[int, int, int, int]


def read_image(path: Path) -> Image.Image:
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path) as image,
        ):
            image.draft(None, (4 * SIDE, 4 * SIDE))
            image.load()
            return image
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or f'not a readable picture ({error})'}") from None


def _find_subject_mask(alpha: np.ndarray) -> np.ndarray:
    """Return the opaque pixels, without the faint regions and isolated specks that background removal leaves."""
    from scipy import ndimage

    if not (max_alpha := int(alpha.max())):
        raise InputError("the image is fully transparent")
    labels, _ = ndimage.label(alpha > max_alpha / 4, np.ones((3, 3)))
    opaque_areas = np.bincount(labels[alpha > max_alpha / 2], minlength=labels.max() + 1)
    return (opaque_areas >= MIN_COMPONENT_FRACTION * opaque_areas.max())[labels]


def _composite_subject(image: Image.Image) -> tuple[Image.Image, tuple[int, ...], Box | None]:
    """Return an RGBA `image` on a contrasting background, that background, and the subject's box if alpha gives it."""
    from scipy import ndimage

    pixels = np.array(image)
    mask = _find_subject_mask(pixels[..., 3])
    pixels[..., 3] *= ndimage.binary_dilation(mask, iterations=2)  # the margin keeps antialiased edges
    box = Image.fromarray(mask).getbbox()
    assert box
    light_fraction = np.mean(pixels[mask, :3].min(1) > MAX_LEVEL_ON_WHITE)
    # An opaque rectangle with some contrast is a photograph that has its own background.
    is_photograph = mask[box[1] : box[3], box[0] : box[2]].mean() > 0.97 and np.ptp(pixels[mask, :3]) > PLAIN
    is_photograph |= mask.all()
    background = DARK_BACKGROUND if light_fraction > MAX_LIGHT_FRACTION and not is_photograph else (255, 255, 255)
    composite = Image.alpha_composite(Image.new("RGBA", image.size, background), Image.fromarray(pixels))
    return composite.convert("RGB"), background, None if is_photograph else box


def squared(image: Image.Image) -> np.ndarray:
    """[SIDE, SIDE, 3] uint8: upright and opaque, with its subject in the middle, unstretched."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255
        values = np.nan_to_num(np.asarray(image, np.float32))
        image = Image.fromarray((values * (255 / max(values.max(), 1e-9))).clip(0, 255).astype(np.uint8))
    image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    image.thumbnail((4 * SIDE, 4 * SIDE))
    subject = None
    if image.mode == "RGBA":
        image, background, subject = _composite_subject(image)
    if subject is None:
        pixels = np.asarray(image, np.int16)
        border = np.median(np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]]), 0).astype(int)
        background = tuple(border.tolist())
        subject = Image.fromarray(np.abs(pixels - border).max(2) > PLAIN).getbbox() or (0, 0, *image.size)
        side = SIDE if subject == (0, 0, *image.size) else round(FILL * SIDE)
    else:
        side = round(FILL * SIDE)
    image = image.crop(subject)
    size = [max(1, round(each * side / max(image.size))) for each in image.size]
    square = Image.new("RGB", (SIDE, SIDE), background)
    square.paste(
        image.resize((size[0], size[1]), Image.Resampling.BILINEAR), ((SIDE - size[0]) // 2, (SIDE - size[1]) // 2)
    )
    return np.asarray(square)
