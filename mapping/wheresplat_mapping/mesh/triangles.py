"""A volume's zero crossing as triangles, by marching cubes."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from skimage.measure import marching_cubes

from wheresplat.arrays import Floats, Ints, Pixels
from wheresplat_mapping.mesh.volume import SIDE, Volume, cell_keys

Triangles = tuple[Floats, Ints, Pixels]  # (V, 3) positions, (F, 3) rows of them, (V, 3) colours

BATCH = 256  # blocks at a time
MIN_DISTANCE = 0.004  # in truncations: keeps vertices off the voxels, so that each has one edge
MAX_JUMP = 1.2  # in truncations, within a cube: more is the rim of a shadow, and no surface
MIN_PIECE = 50  # vertices; smaller pieces are specks


def triangles(volume: Volume) -> Triangles:
    """Faces are anticlockwise from the open side. There may be none."""
    parts = [_batch(volume, slice(n, n + BATCH)) for n in range(0, len(volume.corners), BATCH)]
    parts = parts or [_nothing()]
    starts = np.cumsum([0, *(len(part[0]) for part in parts)])
    vertices, colours = (np.concatenate([part[n] for part in parts]) for n in (0, 2))
    faces = np.concatenate([part[1] + start for part, start in zip(parts, starts, strict=False)])
    # Neighbouring blocks each made the vertices between them, on the same edges.
    edges = cell_keys(np.floor(vertices) + np.ceil(vertices))
    _, first, welded = np.unique(edges, return_index=True, return_inverse=True)
    faces = first[welded][faces]
    links = np.ones(2 * len(faces), bool), (faces[:, :2].ravel(), faces[:, 1:].ravel())
    pieces = connected_components(coo_array(links, (len(vertices),) * 2), directed=False)[1]
    kept = np.bincount(pieces)[pieces] >= MIN_PIECE
    return vertices[kept], (np.cumsum(kept) - 1)[faces[kept[faces[:, 0]]]], colours[kept]


def _batch(volume: Volume, rows: slice) -> Triangles:
    """The blocks are stacked along x, and the cubes between them are masked."""
    distances = volume.distances[rows]
    distances = np.copysign(np.maximum(np.abs(distances), MIN_DISTANCE), distances)
    known = np.where(volume.weights[rows] > 0, distances, np.nan)
    low, high = _of_cubes(np.minimum, known), _of_cubes(np.maximum, known)
    crossed = np.zeros(distances.shape, bool)  # at each cube's last corner
    crossed[:, 1:, 1:, 1:] = (low < 0) & (high > 0) & (high - low < MAX_JUMP)
    if not crossed.any():
        return _nothing()
    stack = -1, SIDE, SIDE
    places, faces, _, _ = marching_cubes(distances.reshape(stack), 0, mask=crossed.reshape(stack))
    blocks = (places[:, 0] // SIDE).astype(int)
    places = places - np.outer(blocks, [SIDE, 0, 0])
    colours = volume.colours[rows][blocks, *places.round().astype(int).T]
    return volume.corners[rows][blocks] + places, faces, colours


def _of_cubes(combine: np.ufunc, voxels: Floats) -> Floats:
    voxels = combine(voxels[:, 1:], voxels[:, :-1])
    voxels = combine(voxels[:, :, 1:], voxels[:, :, :-1])
    cubes: Floats = combine(voxels[..., 1:], voxels[..., :-1])
    return cubes


def _nothing() -> Triangles:
    return np.empty((0, 3)), np.empty((0, 3), int), np.empty((0, 3), np.uint8)
