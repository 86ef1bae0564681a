"""Resampling a photo to a pinhole camera."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import cast

import cv2
import numpy as np

from wheresplat.arrays import Floats, Mask, Pixels
from wheresplat.geometry.camera import Camera

# What the canvas may gain on each side, as a share of its width or height. Less than the minimum is
# not worth a change of size, and the maximum doubles the area.
_MIN_MARGIN, _MAX_MARGIN = 0.02, 0.207
_MAX_CACHED_PIXELS = 4_000_000  # a warp takes up to 18 bytes for each pixel of the photo
_BLOCK_PIXELS = 32_768  # so that the lens model's temporaries stay in the processor's cache


@dataclass(frozen=True, eq=False)
class _Warp:
    pinhole: Camera
    source: Floats  # (2, H, W) float32: the x and y to sample, with OpenCV's first centre at 0
    valid: Mask | None


def undistort(pixels: Pixels, camera: Camera) -> tuple[Pixels, Camera, Mask | None]:
    """The photo as a PINHOLE camera with the same pose and central resolution would see it.

    Also returns that camera, and which pixels are real: None if all of them are.
    """
    if pixels.shape[:2] != (camera.height, camera.width):
        raise ValueError(f"pixels of shape {pixels.shape} do not belong to the camera {camera}")
    if not camera.distorted:
        return pixels, camera.without_distortion(), None
    small = camera.width * camera.height <= _MAX_CACHED_PIXELS
    warp = _cached_warp(camera) if small else _warp(camera)
    straight = cv2.remap(
        pixels, warp.source[0], warp.source[1], cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    return cast(Pixels, straight), warp.pinhole, None if warp.valid is None else warp.valid.copy()


def _canvas(camera: Camera) -> Camera:
    """The pinhole camera, widened to where the photo's edges cross its axes."""
    size, centre = np.array([camera.width, camera.height]), camera.principal_point
    focal = camera.focal * camera.lens.magnification
    margins = []
    for side, edge in ((-1, np.zeros(2)), (1, size)):
        crossings = np.array([[edge[0], centre[1]], [centre[0], edge[1]]])
        reach = camera.unproject(crossings).diagonal()
        reach = np.where(np.isnan(reach), side * camera.lens.max_radius, reach)
        share = np.minimum(side * (reach * focal + centre - edge) / size, _MAX_MARGIN)
        margins.append(np.where(share < _MIN_MARGIN, 0, share * size).astype(int))
    before, after = margins
    width, height = (before + size + after).tolist()
    return Camera.pinhole(width, height, *focal, *(centre + before))


def _warp(camera: Camera) -> _Warp:
    pinhole = _canvas(camera)
    fx, fy, cx, cy = pinhole.params
    x = ((np.arange(pinhole.width) + 0.5 - cx) / fx).astype(np.float32)
    y = ((np.arange(pinhole.height) + 0.5 - cy) / fy).astype(np.float32)[:, None]
    (fx, fy), (cx, cy) = camera.focal.tolist(), camera.principal_point.tolist()
    source = np.empty((2, pinhole.height, pinhole.width), np.float32)
    valid = np.empty(source.shape[1:], bool)
    step = max(1, _BLOCK_PIXELS // pinhole.width)
    for top in range(0, pinhole.height, step):
        rows = slice(top, top + step)
        with np.errstate(all="ignore"):
            u, v = camera.lens.distort(x, y[rows])
            u, v = u * fx + cx, v * fy + cy
        inside = (u >= 0) & (u <= camera.width) & (v >= 0) & (v <= camera.height)
        valid[rows] = inside & (x * x + y[rows] ** 2 <= camera.lens.max_radius**2)
        # Unlike clip, fmin and fmax also replace the NaN of a ray that the model lacks.
        source[0, rows] = _unbiased(np.fmax(np.fmin(u, camera.width), 0) - 0.5)
        source[1, rows] = _unbiased(np.fmax(np.fmin(v, camera.height), 0) - 0.5)
    return _Warp(pinhole, source, None if valid.all() else valid)


def _unbiased(position: Floats) -> Floats:
    """Where to ask OpenCV for a sample so as to get the one at `position`.

    Its cubic kernel pulls samples up to 0.05 px towards the midpoint between two pixels. This
    weight leaves under 0.015 px for detail up to one radian a pixel.
    """
    t = position - np.floor(position)
    return position - 0.35 * t * (1 - t) * (1 - 2 * t)


_cached_warp = lru_cache(maxsize=8)(_warp)
