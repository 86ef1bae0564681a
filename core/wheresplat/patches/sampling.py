"""Bilinear sampling of affinely warped patches from a stack of images."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from numba import prange
from torch import Tensor

from wheresplat.arrays import Floats, Ints
from wheresplat.kernels.jit import kernel, parallel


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
    if len(at.images) == 0:
        return at.centres.new_empty(0, size, size)
    if stack.is_cuda:
        return sample_with_torch(stack, at, size)
    patches = torch.empty(len(at.images), size, size)
    arrays = (t.contiguous().numpy() for t in (stack, at.images, at.centres, at.axes, patches))
    _sample_all(*arrays)
    return patches


def sample_with_torch(stack: Tensor, at: Placement, size: int) -> Tensor:
    """In few kernel launches: the stack is read as a volume, at whole depths."""
    offsets, scale = _constants(size, stack.shape, stack.device)
    flat = torch.cat([at.axes.mT, at.centres[:, None]], 1)  # (N, 3, 2), acting on (u, v, 1)
    depths = (at.images + 0.5)[:, None, None].expand(-1, size * size, 1)
    grid = torch.cat([(offsets @ flat).nan_to_num_(), depths], 2).mul_(scale).sub_(1)
    volume, grid = stack[None, None].float(), grid.view(1, -1, size, size, 3)
    return F.grid_sample(volume, grid, padding_mode="border", align_corners=False)[0, 0]


@lru_cache(256)
def _constants(size: int, shape: torch.Size, device: torch.device) -> tuple[Tensor, Tensor]:
    v, u = np.indices((size, size)).reshape(2, -1) - (size - 1) / 2
    offsets, scale = np.stack([u, v, np.ones_like(u)], 1), 2 / np.array(shape[::-1])
    return torch.from_numpy(offsets).float().to(device), torch.from_numpy(scale).float().to(device)


@kernel
def _sample_one(image: Floats, centre: Floats, axes: Floats, patch: Floats) -> None:
    f32, one = np.float32, np.uint32(1)
    zero, middle = f32(0), f32((len(patch) - 1) / 2)
    right, bottom = f32(image.shape[1] - 1.002), f32(image.shape[0] - 1.002)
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
