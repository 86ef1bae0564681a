"""Truncated signed distances, in blocks that exist only near a surface. Lengths are in voxels."""

import numpy as np
from numba import prange

from wheresplat.arrays import Floats, Ints, Pixels
from wheresplat.geometry import Camera, Pose
from wheresplat.kernels.jit import parallel

BLOCK = 8  # cubes a side. Blocks share their outer voxels, so that each can be meshed alone
SIDE = BLOCK + 1
TRUNCATION = 3.0  # voxels from the surface
MIN_COSINE = 0.25  # of a ray with the normal; a more grazing one counts as this
_KEY_BITS = 21  # for each axis of a cell


class Volume:
    def __init__(self, keys: Ints) -> None:
        """From the blocks' `cell_keys`."""
        self.corners = BLOCK * _cells(keys)  # (B, 3)
        shape = len(keys), SIDE, SIDE, SIDE
        self.distances = np.zeros(shape, np.float32)  # in truncations; positive in the open
        self.weights = np.zeros(shape, np.float32)  # 0 where nothing is known
        self.colours = np.zeros((*shape, 3), np.uint8)  # as in the best view
        self._best = np.zeros(shape, np.float32)  # that view's weight

    def add(self, camera: Camera, cam_from_grid: Pose, layers: Floats, colour: Pixels) -> None:
        """Fuse a pinhole view. A pixel's layers are its depth, its ray's cosine and its trust."""
        x, y, z = cam_from_grid.apply(self.corners + BLOCK / 2).T
        corners = np.array([[0, 0], [camera.width, camera.height]])
        slope_x, slope_y = np.abs(camera.unproject(corners)[:, :2]).max(0)
        z = z + BLOCK  # more than a block's radius
        seen = (z > 0) & (z < layers[..., 0].max() + 2 * BLOCK + TRUNCATION / MIN_COSINE)
        seen &= (np.abs(x) - BLOCK < slope_x * z) & (np.abs(y) - BLOCK < slope_y * z)
        projection = camera.matrix @ cam_from_grid.matrix[:3]
        voxels = self.distances, self.weights, self.colours, self._best
        _fuse(np.flatnonzero(seen), self.corners, projection, layers, colour, *voxels)


def blocks_near(points: Floats) -> Ints:
    """The keys of the blocks that come within a voxel of (N, 3) points."""
    voxels = _cells(np.unique(cell_keys(np.floor(points))))
    corners = 2 * np.indices((2, 2, 2)).reshape(3, -1).T - 1
    return np.unique(cell_keys((voxels[:, None] + corners) // BLOCK))


def cell_keys(cells: Floats | Ints) -> Ints:
    """One integer for each of (..., 3) whole-numbered cells, for fast sorting."""
    x, y, z = np.moveaxis(cells.astype(np.int64) + (1 << _KEY_BITS - 1), -1, 0)
    keys: Ints = (x << 2 * _KEY_BITS) + (y << _KEY_BITS) + z
    return keys


def _cells(keys: Ints) -> Ints:
    fields = np.stack([keys >> 2 * _KEY_BITS, keys >> _KEY_BITS, keys], 1)
    cells: Ints = fields % (1 << _KEY_BITS) - (1 << _KEY_BITS - 1)
    return cells


@parallel
def _fuse(
    rows: Ints,
    corners: Ints,
    projection: Floats,
    layers: Floats,
    colour: Pixels,
    distances: Floats,
    weights: Floats,
    colours: Pixels,
    best: Floats,
) -> None:
    height, width = layers.shape[:2]
    p = projection
    for n in prange(len(rows)):
        block = rows[n]
        for i, j, k in np.ndindex(SIDE, SIDE, SIDE):
            x, y, z = corners[block, 0] + i, corners[block, 1] + j, corners[block, 2] + k
            ahead = p[2, 0] * x + p[2, 1] * y + p[2, 2] * z + p[2, 3]
            u = (p[0, 0] * x + p[0, 1] * y + p[0, 2] * z + p[0, 3]) / ahead
            v = (p[1, 0] * x + p[1, 1] * y + p[1, 2] * z + p[1, 3]) / ahead
            if not (ahead > 0 and 0 <= u < width and 0 <= v < height):
                continue
            row, column = int(v), int(u)
            surface, cosine = layers[row, column, 0], max(layers[row, column, 1], MIN_COSINE)
            distance = (surface - ahead) * cosine / TRUNCATION
            if surface <= 0 or distance < -1:
                continue
            # Near, frontal views know best, and what is behind a surface is only a guess.
            weight = layers[row, column, 2] * cosine / surface * min(1.0, 1.001 + distance)
            at = block, i, j, k
            weights[at] += weight
            distances[at] += (min(distance, 1.0) - distances[at]) * weight / weights[at]
            merit = weight * max(1 - abs(distance), 1e-3)
            if merit > best[at]:
                best[at] = merit
                for channel in range(3):
                    colours[block, i, j, k, channel] = colour[row, column, channel]
