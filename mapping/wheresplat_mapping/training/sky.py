"""Finding the part of a photo that a smooth background explains by itself."""

import cv2
import numpy as np
from scipy import ndimage

from wheresplat.arrays import Floats, Mask

CLEARANCE, REMOTE = 1.5, 8.0  # cells from a track: to any sky, and to what only borders on it
MIN_RISE = -0.1  # the sine of a ray's angle over the horizon
MIN_OPEN_SHARE = 0.02  # of the photo, above the horizon and outside its tracks
SAME_COLOUR = 0.15  # of the full range, in every channel: wide enough for thin cloud
MAX_ROUGHNESS = 0.06  # the range of colour among neighbouring cells
MIN_BRIGHTNESS = 0.9  # of the tracked surfaces'
MAX_WARMTH = 0.03  # red less blue: walls and ceilings are often warmer than this, and sky seldom


def find_sky(colours: Floats, tracks: Floats, rise: Floats) -> Mask:
    """From (H, W, 3) colours in [0, 1], (N, 2) tracked cells and each cell's rise.

    Sky is smooth, bright and cool, holds no track, and reaches into the open above and beside them.
    """
    nothing, (y, x) = np.zeros(rise.shape, bool), np.indices(rise.shape) / max(rise.shape)
    if len(tracks) < 3:
        return nothing
    cells, tracked = tracks.astype(np.int32).clip(0, np.flip(rise.shape) - 1), nothing.copy()
    tracked[cells[:, 1], cells[:, 0]] = True
    hull = cv2.fillConvexPoly(nothing.astype(np.uint8), cv2.convexHull(cells), (1,)) > 0
    roughness = ndimage.morphological_gradient(colours, (3, 3, 1)).max(2)
    distances = ndimage.distance_transform_edt(~tracked)
    possible = (distances > CLEARANCE) & (rise > MIN_RISE) & (roughness < MAX_ROUGHNESS)
    in_the_open = possible & ~hull
    terms = np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], 2)
    explained = in_the_open
    for _ in range(3):
        if (rows := explained & in_the_open).mean() < MIN_OPEN_SHARE:
            return nothing
        smooth = terms @ np.linalg.lstsq(terms[rows], colours[rows], rcond=1e-3)[0]
        explained = possible & (np.abs(smooth - colours).max(2) < SAME_COLOUR)
    red, _, blue = np.median(colours[rows], 0)
    if blue < max(MIN_BRIGHTNESS * np.median(colours[tracked].max(1)), red - MAX_WARMTH):
        return nothing
    sky = ndimage.binary_propagation(explained & in_the_open, mask=explained)
    # Clouds and the horizon are not smooth, but nothing there can be given a depth either.
    remote = (distances > REMOTE) & (~hull | (rise > 0))
    beyond: Mask = ndimage.binary_propagation(sky, mask=sky | remote)
    return beyond
