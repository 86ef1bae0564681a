"""The CUDA back end: gsplat's kernels. gsplat is optional, so it is imported on first use."""

import math

import torch
from torch import Tensor

from wheresplat.geometry import Camera
from wheresplat.splats.projected import DILATION, NEAR_PLANE, ProjectedGaussians

TILE = 16  # px
MAX_CHANNELS = 33  # at once: 65 need more shared memory for their gradients than Turing has


def project(
    means: Tensor,
    quaternions: Tensor,
    scales: Tensor,
    opacities: Tensor,
    cam_from_world: Tensor,
    camera: Camera,
) -> ProjectedGaussians:
    import gsplat

    if len(means) == 0:  # gsplat divides by their number
        flat = means[:, :2]
        return ProjectedGaussians(
            means.new_zeros(0, dtype=torch.long), flat, means, means[:, 2], flat
        )
    _, _, ids, radii, centres, depths, conics, _ = gsplat.fully_fused_projection(
        means,
        None,
        quaternions,
        scales,
        cam_from_world[None],
        means.new_tensor(camera.matrix)[None],
        camera.width,
        camera.height,
        eps2d=DILATION,
        near_plane=NEAR_PLANE,
        packed=True,
        opacities=opacities.detach(),
    )
    return ProjectedGaussians(ids, centres, conics, depths, radii)


def blend(
    projected: ProjectedGaussians, opacities: Tensor, channels: Tensor, camera: Camera
) -> Tensor:
    import gsplat

    if len(channels) == 0:  # gsplat cannot launch over nothing
        return channels.sum(0)[:, None, None].expand(-1, camera.height, camera.width)
    grid = math.ceil(camera.width / TILE), math.ceil(camera.height / TILE)
    _, keys, order = gsplat.isect_tiles(
        projected.centres,
        projected.radii,
        projected.depths,
        TILE,
        *grid,
        packed=True,
        n_images=1,
        image_ids=torch.zeros_like(projected.ids),
        gaussian_ids=projected.ids,
    )
    ellipses = projected.centres, projected.conics
    tiles = camera.width, camera.height, TILE, gsplat.isect_offset_encode(keys, 1, *grid), order
    images = [
        gsplat.rasterize_to_pixels(*ellipses, part, opacities, *tiles, packed=True)[0]
        for part in channels.split(MAX_CHANNELS, 1)
    ]
    return torch.cat(images, -1).squeeze(0).permute(2, 0, 1)
