"""Guessing depth between measurements. Inverse depth is linear across a plane, so it is what is
interpolated."""

import numpy as np
from scipy import ndimage
from scipy.interpolate import LinearNDInterpolator
from scipy.spatial import KDTree, QhullError

from wheresplat.arrays import Floats, Ints, Mask

MIN_POINTS = 10
OUTLIER_RATIO = 1.25  # of a point's depth to the median of its neighbours in the picture
# Of a guess to its nearest measurement: a long triangle may span empty space, and hide the rest.
MAX_ADVANCE = 1.15
RIM_SAMPLES = 1500  # cells, from which all of a picture's holes are filled


def spread_depth(
    places: Floats, inverse_depths: Floats, shape: tuple[int, ...]
) -> tuple[Floats, Floats]:
    """From (N, 2) places in cells: each cell's inverse depth, and how many cells away the nearest
    place is. With too few places, that is infinite."""
    if len(places) < MIN_POINTS:
        return np.ones(shape), np.full(shape, np.inf)
    around = np.median(inverse_depths[KDTree(places).query(places, 7)[1]], axis=1)
    usual = np.abs(np.log(inverse_depths / around)) < np.log(OUTLIER_RATIO)
    if usual.any():
        places, inverse_depths = places[usual], inverse_depths[usual]
    x, y = places.astype(int).clip(0, np.flip(shape) - 1).T
    owners, cells = np.full(shape, -1), np.moveaxis(np.indices(shape)[::-1], 0, 2) + 0.5
    owners[y, x] = np.arange(len(places))
    nearest = owners[nearest_cells(owners >= 0)]
    spread = _between(places, inverse_depths, cells, inverse_depths[nearest])
    return spread, np.linalg.norm(cells - places[nearest], axis=2)


def fill_holes(inverse_depth: Floats, known: Mask) -> Floats:
    """The cells that are not `known`, from those on their rims."""
    filled: Floats = inverse_depth[nearest_cells(known)]
    rim = np.argwhere(known & ndimage.maximum_filter(~known, 3))
    if len(rim) >= MIN_POINTS:
        rim = rim[:: 1 + len(rim) // RIM_SAMPLES]
        filled[~known] = _between(rim, filled[tuple(rim.T)], np.argwhere(~known), filled[~known])
    return filled


def nearest_cells(known: Mask) -> tuple[Ints, ...]:
    """An index to each cell's nearest known one."""
    return tuple(ndimage.distance_transform_edt(~known, None, False, True))


def _between(
    places: Floats | Ints, values: Floats, wanted: Floats | Ints, nearest: Floats
) -> Floats:
    try:
        between = LinearNDInterpolator(places, values)(wanted)
    except QhullError:  # all on one line
        return nearest
    return np.where(np.isnan(between), nearest, np.minimum(between, MAX_ADVANCE * nearest))
