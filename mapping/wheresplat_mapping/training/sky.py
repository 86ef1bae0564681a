"""Finding the sky in a photo."""

import numpy as np
from scipy import ndimage

from wheresplat.arrays import Floats, Mask
from wheresplat_mapping.training.interpolation import nearest_cells

MAX_ROUGHNESS = 0.06  # of the full range: that of colour among neighbouring cells
MIN_SHARE = 0.004  # of the photo, in one smooth region
FRAME_SHARE = 0.04  # of the height: what undistortion or a border may put above the sky
MIN_RISE = -0.05  # the sine of a ray's angle over the horizon
# Shares of a region: with a depth, below the horizon, and beneath something else.
MAX_MEASURED, MAX_SUNKEN, MAX_OVERHUNG = 0.15, 0.1, 0.4
SURFACE_QUANTILE = 0.8  # of the measured surfaces' brightness: the pale ones
MIN_GLOW, CLIPPED = 1.3, 0.95  # times that brightness; and of the full range
MIN_BLUENESS = 1.25  # blue over red, times that of the pale surfaces if they are bluish
DEEP_BLUE = 0.6  # of the pale surfaces' blue: a clear sky is darker than sunlit stone
CLOUD_SHADE = 0.8  # of the nearest clear sky's colour: a cloud is no darker in any channel
MAX_WARMTH = 0.03  # red less blue, beyond the clear sky's: sunlit stone is warmer than a cloud
SKYLINE_CELLS = 2  # how far stereo carries an edge's depth into the sky


def find_sky(colours: Floats, measured: Mask, rise: Floats, tall: bool) -> Mask:
    """From (H, W, 3) colours in [0, 1], the cells that have a depth, and each cell's rise.

    Sky is smooth, has no depth, stays above the horizon and is open above. So is a ceiling.
    But sky is also blue, or else outshines what it lights, in a place too `tall` to be a room.
    """
    sky = np.zeros(rise.shape, bool)
    if not measured.any():
        return sky
    pale = np.quantile(colours[measured], SURFACE_QUANTILE, axis=0)
    smooth = ndimage.morphological_gradient(colours, (3, 3, 1)).max(2) < MAX_ROUGHNESS
    labels = ndimage.label(smooth)[0]
    on_top = np.unique(_from_top(labels, rise)[0])
    large = np.bincount(labels.ravel())[on_top] > MIN_SHARE * labels.size
    for label in on_top[large & (on_top > 0)]:
        clear = labels == label
        colour = np.median(colours[clear], 0)
        if measured[clear].mean() > MAX_MEASURED or not _sky_coloured(colour, pale, tall):
            continue
        region = _with_clouds(clear, colours, measured)
        open_above = np.logical_and.accumulate(_from_top(region, rise)).sum() / region.sum()
        if np.mean(rise[region] < MIN_RISE) < MAX_SUNKEN and open_above > 1 - MAX_OVERHUNG:
            sky |= region & (rise > MIN_RISE)
    return sky


def _sky_coloured(colour: Floats, pale: Floats, tall: bool) -> bool:
    red, green, blue = colour
    cast = max(1.0, pale[2] / (pale[0] + 1e-6))  # a white wall is blue in the shade
    is_blue = blue > max(MIN_BLUENESS * cast * red, green)
    glows = colour.max() > min(MIN_GLOW * pale.max(), CLIPPED)
    if tall:
        return bool(glows or (is_blue and blue > DEEP_BLUE * pale[2]))
    return bool(glows and is_blue)  # or else it may be paint


def _with_clouds(clear: Mask, colours: Floats, measured: Mask) -> Mask:
    """Clouds and the skyline are not smooth."""
    nearest = colours[nearest_cells(clear)]
    warmth, own = (c[..., 0] - c[..., 2] for c in (colours, nearest))
    cloudy = (colours > CLOUD_SHADE * nearest).all(2) & (warmth < own.clip(0) + MAX_WARMTH)
    region = ndimage.binary_propagation(clear, mask=clear | (cloudy & ~measured))
    alike = np.abs(colours - nearest).max(2) < MAX_ROUGHNESS
    grown: Mask = ndimage.binary_dilation(region, iterations=SKYLINE_CELLS, mask=alike)
    return grown


def _from_top(cells: Mask, rise: Floats) -> Mask:
    """The rows from the highest side down, however the photo was stored, less any frame."""
    turns = max(range(4), key=lambda turns: float(np.rot90(rise, turns)[0].mean()))
    upright = np.rot90(cells, turns)
    return upright[int(FRAME_SHARE * len(upright)) :]
