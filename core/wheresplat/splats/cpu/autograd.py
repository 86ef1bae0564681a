"""The Numba kernels as differentiable torch functions."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wheresplat.arrays import Floats
from wheresplat.geometry import Camera
from wheresplat.splats.cpu import blending, projection
from wheresplat.splats.projected import ProjectedGaussians


def project(
    means: Tensor,
    quaternions: Tensor,
    scales: Tensor,
    opacities: Tensor,
    cam_from_world: Tensor,
    camera: Camera,
) -> ProjectedGaussians:
    lens = tuple(map(float, (*camera.focal, *camera.principal_point, camera.width, camera.height)))
    return ProjectedGaussians(
        *_project(means, quaternions, scales, cam_from_world, opacities, lens)
    )


def blend(
    projected: ProjectedGaussians, opacities: Tensor, channels: Tensor, camera: Camera
) -> Tensor:
    order = torch.from_numpy(_nearest_first(_array(projected.depths)))
    ellipses = torch.cat([projected.centres, projected.conics, opacities[:, None], channels], 1)
    image: Tensor = _blend(ellipses, projected.radii, order, _tiles(camera))
    return image[:, : camera.height, : camera.width]


def median_rows(projected: ProjectedGaussians, opacities: Tensor, camera: Camera) -> Tensor:
    """(H, W): the ellipse behind which less than half of the light is left, or -1."""
    order, tiles = _nearest_first(_array(projected.depths.cpu())), _tiles(camera)
    ellipses = torch.cat([projected.centres, projected.conics, opacities[:, None]], 1)
    ellipses, radii = (_array(t.float().cpu())[order] for t in (ellipses, projected.radii))
    places = np.full(np.multiply(tiles, blending.TILE), -1)
    blending.medians(ellipses, *blending.bin_ellipses(ellipses, radii, *tiles), places)
    return torch.from_numpy(np.append(order, -1)[places[: camera.height, : camera.width]])


def _tiles(camera: Camera) -> tuple[int, int]:
    return math.ceil(camera.height / blending.TILE), math.ceil(camera.width / blending.TILE)


def _array(tensor: Tensor) -> Any:
    return tensor.detach().contiguous().numpy()


def _nearest_first(depths: Floats) -> Any:
    """A stable argsort at the speed of a plain sort: positive floats order as their bits do."""
    keys = depths.view(np.int32).astype(np.int64) << 32 | np.arange(len(depths))
    return np.sort(keys) & 0xFFFFFFFF


class _Project(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> tuple[Tensor, ...]:
        *tensors, lens = inputs
        means, quaternions, scales, view, opacities = map(_array, tensors)
        rows, seen = torch.empty(len(means), 8), torch.empty(len(means), dtype=torch.bool)
        projection.forward(
            means, quaternions, scales, opacities, view, lens, rows.numpy(), seen.numpy()
        )
        ids = torch.from_numpy(np.flatnonzero(seen.numpy()))
        parts = rows.index_select(0, ids).split([2, 3, 1, 2], 1)
        centres, conics, depths, radii = (part.contiguous() for part in parts)
        ctx.mark_non_differentiable(ids, radii)
        ctx.save_for_backward(ids, *tensors[:4], conics)
        ctx.lens = lens
        return ids, centres, conics, depths.squeeze(1), radii

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        ids, *inputs, conics = map(_array, ctx.saved_tensors)
        d_inputs = [np.zeros_like(array) for array in inputs]
        given = [ids, *inputs, ctx.lens, conics, *map(_array, d_outputs[1:4])]
        projection.backward(*given, *d_inputs)
        return *map(torch.from_numpy, d_inputs), None, None


class _Blend(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, ellipses: Tensor, radii: Tensor, order: Tensor, tiles: tuple[int, int]
    ) -> Tensor:
        sorted_ellipses = _array(ellipses.index_select(0, order))
        bins = blending.bin_ellipses(sorted_ellipses, _array(radii.index_select(0, order)), *tiles)
        channels = ellipses.shape[1] - blending.CHANNELS_AT
        image = torch.empty(channels, tiles[0] * blending.TILE, tiles[1] * blending.TILE)
        blending.forward(torch.get_num_threads(), sorted_ellipses, *bins, image.numpy())
        ctx.save_for_backward(order, image)
        ctx.ellipses, ctx.bins = sorted_ellipses, bins
        return image

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        order, image = ctx.saved_tensors
        shares = torch.zeros(torch.get_num_threads(), *ctx.ellipses.shape)
        starts, listed = ctx.bins
        blending.backward(
            ctx.ellipses, starts, listed, _array(image), _array(d_outputs[0]), shares.numpy()
        )
        return torch.empty_like(shares[0]).index_copy_(0, order, shares.sum(0)), None, None, None


_project: Any = _Project.apply
_blend: Any = _Blend.apply
