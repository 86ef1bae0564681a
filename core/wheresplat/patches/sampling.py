"""Bilinear sampling of affinely warped patches from a stack of images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numba import prange
from torch import Tensor

from wheresplat.arrays import Floats, Ints
from wheresplat.jit import kernel, parallel


@dataclass(frozen=True, eq=False)
class Placement:
    """Where N patches lie in a stack of images."""

    images: Tensor  # (N,) int64
    centres: Tensor  # (N, 2) px
    axes: Tensor  # (N, 2, 2): pixels of the image for each sample of the patch

    @staticmethod
    def of(
        centres: Floats,
        device: torch.device,
        images: Ints | None = None,
        axes: Floats | None = None,
    ) -> "Placement":
        """By default, upright in the first image."""
        images = np.zeros(len(centres), int) if images is None else images
        axes = np.tile(np.eye(2), (len(centres), 1, 1)) if axes is None else axes
        arrays = images.astype(np.int64), centres.astype(np.float32), axes.astype(np.float32)
        return Placement(*(torch.from_numpy(array).to(device) for array in arrays))


def stack_images(images: Sequence[Tensor]) -> Tensor:
    """(K, H, W) from grey images of any sizes, each in the top left corner."""
    height, width = np.max([image.shape for image in images], axis=0)
    if all(image.shape == (height, width) for image in images):
        return torch.stack(list(images))
    stack = images[0].new_zeros(len(images), height, width)
    for slot, image in zip(stack, images, strict=True):
        slot[: image.shape[0], : image.shape[1]] = image
    return stack


def sample(stack: Tensor, at: Placement, size: int) -> Tensor:
    """(N, size, size) float32 patches. Beyond its edge, the stack repeats that edge."""
    if stack.is_cuda:
        return sample_with_torch(stack, at, size)
    patches = torch.empty(len(at.images), size, size)
    arrays = (t.contiguous().numpy() for t in (stack, at.images, at.centres, at.axes, patches))
    _sample_all(*arrays)
    return patches


def sample_with_torch(stack: Tensor, at: Placement, size: int) -> Tensor:
    _, height, width = stack.shape
    steps = torch.arange(size, device=stack.device) - (size - 1) / 2
    axes = at.axes[..., None, None]
    places = (
        at.centres[..., None, None] - 0.5 + axes[:, :, 0] * steps + axes[:, :, 1] * steps[:, None]
    )
    places = places.nan_to_num()
    x, y = places[:, 0].clamp(0, width - 1.01), places[:, 1].clamp(0, height - 1.01)
    first = (at.images[:, None, None] * height + y.long()) * width + x.long()
    a, b, c, d = (stack.flatten()[offset:][first].float() for offset in (0, 1, width, width + 1))
    across = x.frac()
    return a.lerp(b, across).lerp(c.lerp(d, across), y.frac())


@kernel
def _sample_one(image: Floats, centre: Floats, axes: Floats, patch: Floats) -> None:
    f32, one = np.float32, np.uint32(1)
    zero, middle = f32(0), f32((len(patch) - 1) / 2)
    right, bottom = f32(image.shape[1] - 1.01), f32(image.shape[0] - 1.01)
    xx, xy, yx, yy = axes[0, 0], axes[0, 1], axes[1, 0], axes[1, 1]
    for row in range(len(patch)):
        row_x = centre[0] - f32(0.5) + xy * (f32(row) - middle) - xx * middle
        row_y = centre[1] - f32(0.5) + yy * (f32(row) - middle) - yx * middle
        for column in range(len(patch)):
            x, y = row_x + xx * f32(column), row_y + yx * f32(column)
            x, y = x if x > zero else zero, y if y > zero else zero  # NaN too
            x, y = x if x < right else right, y if y < bottom else bottom
            i, j = np.uint32(y), np.uint32(x)
            a, b = f32(image[i, j]), f32(image[i, j + one])
            c, d = f32(image[i + one, j]), f32(image[i + one, j + one])
            upper, lower = a + (b - a) * (x - f32(j)), c + (d - c) * (x - f32(j))
            patch[row, column] = upper + (lower - upper) * (y - f32(i))


@parallel
def _sample_all(stack: Floats, images: Ints, centres: Floats, axes: Floats, out: Floats) -> None:
    for n in prange(len(out)):
        _sample_one(stack[images[n]], centres[n], axes[n], out[n])
