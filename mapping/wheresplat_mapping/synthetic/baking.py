"""Paint every face and bake the light into it, so that a point has one colour in every view."""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np
from scipy.ndimage import map_coordinates

from wheresplat.arrays import Floats, Ints, Mask, Pixels
from wheresplat_mapping.synthetic.raycast import MIP_LEVELS
from wheresplat_mapping.synthetic.solid import FRONT, Solid

_VOXEL = 0.04  # metres
_BLOCK = 2**MIP_LEVELS  # texels; textures come in whole blocks, so that they halve exactly


def paint(solids: Sequence[Solid], size: Floats) -> list[dict[int, Pixels]]:
    """Each solid's unlit textures, by face."""

    def texture(solid: Solid, face: int) -> Pixels:
        density = solid.density * _shown(_surface(solid, face), size).any()
        height, width = (_BLOCK * max(1, round(e * density / _BLOCK)) for e in solid.extent(face))
        return (solid.front if face == FRONT and solid.front else solid.paint)(height, width)

    return [{face: texture(solid, face) for face in solid.faces} for solid in solids]


def bake(
    solids: Sequence[Solid], textures: Sequence[dict[int, Pixels]], size: Floats
) -> tuple[Pixels, Ints]:
    """The texels of a room's lit textures and their table of mip levels, as `shade` takes them."""
    faces = [(i, solid, face) for i, solid in enumerate(solids) for face in solid.faces]
    surfaces = [_surface(solid, face) for _, solid, face in faces]
    samples = np.concatenate([surface.reshape(-1, 2, 3) for surface in surfaces])
    shown = _shown(samples, size)
    light = np.full((len(samples), 3), 0.3, np.float32)
    light[shown] = _light(samples[shown, 0], samples[shown, 1], solids, size)

    levels, mips = [], np.zeros((6 * len(solids), MIP_LEVELS, 3), np.int64)
    cell = texel = 0
    for (i, solid, face), surface in zip(faces, surfaces, strict=True):
        cells = slice(cell, cell := cell + surface.size // 6)
        texture = textures[i][face]
        height, width = texture.shape[:2]
        if not solid.glows:
            gain = cv2.resize(light[cells].reshape(*surface.shape[:2], 3), (width, height))
            texture = np.asarray(cv2.multiply(texture, gain, dtype=cv2.CV_8U))
        for level in range(MIP_LEVELS):
            shape = height >> level, width >> level
            texture = np.asarray(cv2.resize(texture, shape[::-1], interpolation=cv2.INTER_AREA))
            mips[6 * i + face, level] = texel, *shape
            levels.append(texture.reshape(-1, 3))
            texel += len(levels[-1])
    return np.concatenate(levels), mips


def _surface(solid: Solid, face: int) -> Floats:
    return solid.surface(face, *(2 + int(extent / _VOXEL) for extent in solid.extent(face)))


def _shown(samples: Floats, size: Floats) -> Mask:
    """Which of (..., 2, 3) points and normals face the inside of the room."""
    outside = samples[..., 0, :] + samples[..., 1, :] * 0.005
    return np.asarray((np.abs(outside - [0, 0, size[2] / 2]) < size / 2).all(-1))


def _light(points: Floats, normals: Floats, solids: Sequence[Solid], size: Floats) -> Floats:
    """(N, 3) RGB gains: soft light from all six sides, and a warm pool round each lamp."""
    origin = size * [-0.5, -0.5, 0] + _VOXEL / 2
    clear = _clearness(solids, origin, size)
    cells = (points + normals * _VOXEL - origin) / _VOXEL
    ambient = np.zeros(len(points))
    for axis, sign, power in (0, 1, 1), (0, -1, 0.8), (1, 1, 0.95), (1, -1, 0.85), (2, -1, 0.75):
        facing = sign * normals[:, axis] > 0
        arriving = _sample(_sweep(clear, axis, sign), cells[facing])
        ambient[facing] += 0.56 * power * normals[facing, axis] ** 2 * arriving
    ambient += (0.27 + 0.36 * normals[:, 2].clip(0) ** 2) * _sample(_sweep(clear, 2, 1), cells)
    warmth = np.zeros(len(points))
    for lamp in (solid for solid in solids if solid.glows and solid.profile):
        towards = lamp.world_from_solid.translation - points
        squared = (towards**2).sum(1) + 0.05
        warmth += ((towards * normals).sum(1) / np.sqrt(squared)).clip(0) / (squared + 0.6)
    gain: Floats = 0.25 + ambient[:, None] * (1 + np.outer(warmth, [0.42, 0.3, 0.12]))
    return gain


def _clearness(solids: Sequence[Solid], origin: Floats, size: Floats) -> Floats:
    """The share of light that each voxel lets through."""
    clear = np.ones(np.round(size / _VOXEL).astype(int) - 2, np.float32)
    clear = np.pad(clear, 1, constant_values=0.88)  # darkens the room's corners
    for solid in solids:
        if solid.glows or solid.half.max() > size.min() / 2 + 0.5:  # a lamp, or built in
            continue
        centre = solid.world_from_solid.translation - origin
        reach = np.abs(solid.world_from_solid.rotation) @ solid.half + _VOXEL
        low, high = (centre - reach) / _VOXEL, (centre + reach) / _VOXEL
        box = tuple(
            slice(max(int(a), 0), min(int(b) + 1, n))
            for a, b, n in zip(low, high, clear.shape, strict=True)
        )
        points = np.moveaxis(np.mgrid[box], 0, -1) * _VOXEL + origin
        inside = (0.5 - solid.distance(points) / _VOXEL).clip(0, 1)
        clear[box] *= 1 - inside * (0.25 if solid.profile else 1)  # round things do not fill a box
    return clear


def _sweep(clear: Floats, axis: int, sign: int) -> Floats:
    """Light from one side, carried through the voxels; shadows spread and fade as it goes."""
    layers = np.moveaxis(clear, axis, 0)[::-sign].copy()
    for before, layer in pairwise(layers):
        layer *= 0.05 + 0.95 * cv2.GaussianBlur(before, (5, 5), 0.9)
    return np.moveaxis(layers[::-sign], 0, axis)


def _sample(volume: Floats, cells: Floats) -> Floats:
    return np.asarray(map_coordinates(volume, cells.T, order=1, mode="nearest"))
