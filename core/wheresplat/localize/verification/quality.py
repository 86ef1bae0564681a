"""What is wrong with a photo itself."""

import cv2
import numpy as np

from wheresplat.geometry.picture import Picture

MIN_CONTRAST = 2.0  # grey levels of deviation; less is not worth searching
DARK_LEVEL = 40  # that the brightest hundredth of a dark photo stays under
MIN_EDGE = 12.0  # grey levels across two pixels, in the sharpest hundredth of a usable photo
MIN_VALID_SHARE = 0.02


def is_blank(picture: Picture) -> bool:
    values = picture.pixels[::4, ::4][picture.valid[::4, ::4]]
    return bool(
        values.size < MIN_VALID_SHARE * picture.valid.size / 16 or values.std() < MIN_CONTRAST
    )


def flaw(picture: Picture) -> str | None:
    """Why a photo that was not recognized may have stood no chance."""
    if is_blank(picture):
        return "The photo is blank, or masked almost entirely."
    if np.quantile(picture.pixels[picture.valid], 0.99) < DARK_LEVEL:
        return "The photo is too dark. Add light or expose for longer."
    smooth = cv2.GaussianBlur(picture.pixels, (3, 3), 0).astype(np.int16)  # noise is not detail
    edges = np.hypot(smooth[1:-1, 2:] - smooth[1:-1, :-2], smooth[2:, 1:-1] - smooth[:-2, 1:-1])
    if np.quantile(edges, 0.99) < MIN_EDGE:
        return "The photo is too blurred or plain. Hold still, and point at something with detail."
    return None
