"""Telling likely matches without a pose: neighbours in the photo are neighbours in the map."""

import numpy as np

from wheresplat.arrays import Floats, Ints
from wheresplat.kernels.jit import kernel

REACH_PX = 60.0
MAX_STRETCH = 2.0  # of two landmarks' distance, against that which their keypoints suggest
LAST_WEIGHT = 0.1  # of the least promising match's company, against the first one's


def by_company(pixels: Floats, points: Floats, sizes: Floats) -> Ints:
    """Reorder matches, given the most promising first, by how many others bear each one out.

    `sizes` are those of a pixel at the points, in the points' units.
    """
    columns = np.ascontiguousarray(np.column_stack([pixels, points, sizes]).T, np.float32)
    merit = _companions(columns) * np.linspace(1, LAST_WEIGHT, len(pixels))
    return np.argsort(-merit, kind="stable")


@kernel
def _companions(columns: Floats) -> Ints:
    u, v, x, y, z, sizes = columns[0], columns[1], columns[2], columns[3], columns[4], columns[5]
    reach, stretch = np.float32(REACH_PX**2), np.float32(MAX_STRETCH**2)
    counts = np.empty(len(u), np.int32)
    for i in range(len(u)):
        count = np.int32(0)
        for j in range(len(u)):  # all pairs, because this vectorizes and a search would not
            seen = (u[i] - u[j]) ** 2 + (v[i] - v[j]) ** 2
            mapped = (x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2 + (z[i] - z[j]) ** 2
            expected = seen * sizes[i] ** 2
            alike = (mapped < stretch * expected) & (expected < stretch * mapped)
            count = np.int32(count + (alike & (seen < reach)))
        counts[i] = count
    return counts
