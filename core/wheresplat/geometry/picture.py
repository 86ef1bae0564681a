"""A photo made ready for geometry: at a working size, and without lens distortion."""

from dataclasses import dataclass

import cv2
import numpy as np

from wheresplat.arrays import Floats, Ints, Mask, Pixels
from wheresplat.geometry import Camera
from wheresplat.geometry.undistort import undistort


@dataclass(frozen=True, eq=False)
class Picture:
    pixels: Pixels
    camera: Camera  # PINHOLE
    valid: Mask  # (H, W): False where the pixels show nothing, or nothing to be trusted

    def interior(self, margin: int) -> Mask:
        """The pixels at least `margin` from any that is invalid or outside."""
        square = np.ones((2 * margin + 1, 2 * margin + 1), np.uint8)
        eroded = cv2.erode(
            self.valid.view(np.uint8), square, borderType=cv2.BORDER_CONSTANT, borderValue=0
        )
        return np.asarray(eroded).view(bool)


def prepare(pixels: Pixels, camera: Camera, scale: float, valid: Mask | None = None) -> Picture:
    """Resize by `scale`, then undistort. `camera` describes `pixels`; `valid` may be any size."""
    size = max(1, round(camera.width * scale)), max(1, round(camera.height * scale))
    pixels, camera = resize(pixels, size), camera.resized(*size)
    pixels, pinhole, covered = undistort(pixels, camera)
    covered = np.ones(pixels.shape[:2], bool) if covered is None else covered
    if valid is not None:
        shade = resize(valid * np.uint8(255), size)
        covered = covered & (undistort(shade, camera)[0] > 200)
    return Picture(pixels, pinhole, covered)


def resize(pixels: Pixels, size: tuple[int, int]) -> Pixels:
    if pixels.shape[1::-1] == size:
        return pixels
    method = cv2.INTER_AREA if size[0] < pixels.shape[1] else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(pixels, size, interpolation=method))


def reduce(pixels: Pixels, factor: int) -> Pixels:
    """Smaller by exactly this factor: a remainder on the right and below is cut off."""
    width, height = pixels.shape[1] // factor, pixels.shape[0] // factor
    return resize(pixels[: height * factor, : width * factor], (width, height))


def encode_jpeg(grey: Pixels, quality: int) -> bytes:
    settings = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
    return cv2.imencode(".jpg", grey, settings)[1].tobytes()


def pixel_centres(width: int, height: int) -> Floats:
    """(H, W, 2)."""
    return np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1) + 0.5


def lookup(mask: Mask, pixels: Floats) -> Mask:
    """The mask at (..., 2) pixels; False outside it."""
    height, width = mask.shape
    x, y = pixels[..., 0], pixels[..., 1]
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    found: Mask = (
        inside & mask[np.where(inside, y, 0).astype(int), np.where(inside, x, 0).astype(int)]
    )
    return found


def rank_in_cell(pixels: Floats, cell: float, merit: Floats | Ints, images: Ints | int = 0) -> Ints:
    """Each point's rank by merit among those in its square cell of its image, from 0."""
    x, y = (pixels // cell).astype(np.int64).T
    cells = (np.asarray(images, np.int64) << 32) + (y << 16) + x
    order = np.lexsort((-merit, cells))
    turns = np.empty(len(order), int)
    turns[order] = np.arange(len(order)) - np.searchsorted(cells[order], cells[order])
    return turns
