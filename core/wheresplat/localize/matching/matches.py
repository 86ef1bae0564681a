"""Keypoints of the query, each with the landmarks that it looks like."""

from typing import NamedTuple

import cv2
import numpy as np

from wheresplat.arrays import Floats, Pixels
from wheresplat.features import Features
from wheresplat.features.roll import rolled
from wheresplat.kernels.matches import Matches, Neighbours, gather_matches, rate_keypoints
from wheresplat.kernels.queue import Array, Queue
from wheresplat.localize.resident import Resident

NEIGHBOURS = 3  # beyond the first, they reveal a second place that looks the same
SIDE_STEP = 32  # px: XFeat pads a side to a multiple of this, so a reduced one is rounded to it


class View(NamedTuple):
    """The picture as the extractor is to see it."""

    grey: Pixels
    warp: Floats  # (2, 3), from its pixels to the picture's


def view_of(pixels: Pixels, scale: float, degrees: float, share: float) -> View:
    """Reduced, turned anticlockwise, and cut to the square in its middle that holds a share."""
    height, width = pixels.shape
    if scale < 1:
        size = _whole_steps(width * scale), _whole_steps(height * scale)
        # Averaging areas is ten times slower, and only needed where two taps would skip pixels.
        method = cv2.INTER_LINEAR if scale > 0.45 else cv2.INTER_AREA
        pixels = np.asarray(cv2.resize(pixels, size, interpolation=method))
    side = _whole_steps(np.sqrt(share * pixels.size)) if share < 1 else None
    grey, roll = rolled(pixels, degrees, side)
    back = np.column_stack([roll.rotation.T, -roll.shift @ roll.rotation])
    return View(grey, back * [[width / pixels.shape[1]], [height / pixels.shape[0]]])


def find_matches(
    queue: Queue, site: Resident, features: Features, warp: Array, interior: Array
) -> Matches:
    index, owners, count = site.index.whole, site.owners, len(features.scores)
    if site.index.votes:
        index, owners = site.index.shortlist(features.descriptors, NEIGHBOURS, site.covisibility)
    nearest = index.search(features.descriptors, NEIGHBOURS, queue)
    found, keys = (
        Neighbours(features.pixels, features.scores, *nearest, owners),
        queue.zeros(count, float),
    )
    queue.launch(rate_keypoints, count, found, warp, interior, keys)
    matches = Matches(
        pixels=queue.zeros((count, 2), float),
        landmarks=queue.zeros((count, NEIGHBOURS), np.int32),
        points=queue.zeros((count, NEIGHBOURS, 3), float),
        sizes=queue.zeros((count, NEIGHBOURS), float),
    )
    order = queue.argsort(keys, count)
    queue.launch(gather_matches, count, found, warp, keys, order, site.scene, matches)
    return matches


def _whole_steps(length: float) -> int:
    return max(1, round(length / SIDE_STEP)) * SIDE_STEP
