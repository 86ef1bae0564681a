"""What is wrong with a photo itself."""

import cv2
import numpy as np

from wheresplat.arrays import Pixels
from wheresplat.geometry.picture import Picture

MIN_CONTRAST = 2.0  # grey levels of deviation; less is not worth searching
DARK_LEVEL = 40  # that the brightest hundredth of a dark photo stays under
MIN_EDGE = 12.0  # grey levels across two pixels, in the sharpest hundredth of a usable photo
MIN_VALID_SHARE = 0.02
STRIDE = 4  # px between the pixels that are looked at


def is_blank(picture: Picture) -> bool:
    values = _samples(picture)
    return bool(
        values.size < MIN_VALID_SHARE * picture.valid.size / STRIDE**2
        or values.std() < MIN_CONTRAST
    )


def flaw(picture: Picture) -> str | None:
    """Why a photo that was not recognized may have stood no chance."""
    if is_blank(picture):
        return "The photo is blank, or masked almost entirely."
    if np.quantile(_samples(picture), 0.99) < DARK_LEVEL:
        return "The photo is too dark. Add light or expose for longer."
    smooth = cv2.GaussianBlur(picture.pixels, (3, 3), 0).astype(np.int16)  # noise is not detail
    across, down = smooth[1:-1, 2:] - smooth[1:-1, :-2], smooth[2:, 1:-1] - smooth[:-2, 1:-1]
    edges = np.hypot(across[::STRIDE, ::STRIDE], down[::STRIDE, ::STRIDE])
    if np.quantile(edges, 0.99) < MIN_EDGE:
        return "The photo is too blurred or plain. Hold still, and point at something with detail."
    return None


def _samples(picture: Picture) -> Pixels:
    return picture.pixels[::STRIDE, ::STRIDE][picture.valid[::STRIDE, ::STRIDE]]
