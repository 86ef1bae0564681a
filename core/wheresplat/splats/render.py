"""Differentiable rendering. The Gaussians' device chooses the back end."""

from dataclasses import dataclass

import torch
from torch import Tensor

from wheresplat.geometry import Camera, Pose
from wheresplat.splats import cpu, cuda
from wheresplat.splats.footprints import Footprints
from wheresplat.splats.gaussians import Gaussians
from wheresplat.splats.harmonics import shade


@dataclass(frozen=True, eq=False)
class Rendering:
    colour: Tensor  # (3, H, W), over black
    depth: Tensor  # (H, W) expected z; 0 where nothing is drawn
    alpha: Tensor  # (H, W)
    extra: Tensor  # (C, H, W), blended like colour
    footprints: Footprints


def render(
    gaussians: Gaussians, camera: Camera, cam_from_world: Pose | Tensor, extra: Tensor | None = None
) -> Rendering:
    """Draw the Gaussians, and any (N, C) `extra` values of theirs, through a pinhole camera.

    Gradients reach the Gaussians, `extra`, and `cam_from_world` when it is a (4, 4) tensor.
    """
    if camera.distorted:
        raise ValueError("render() takes a camera without distortion")
    means = gaussians.means
    backend = cuda if means.is_cuda else cpu
    if isinstance(cam_from_world, Pose):
        cam_from_world = means.new_tensor(cam_from_world.matrix)
    opacities = gaussians.opacity_logits.sigmoid()
    footprints = backend.project(
        means, gaussians.quaternions, gaussians.log_scales.exp(), opacities, cam_from_world, camera
    )

    def visible(values: Tensor) -> Tensor:
        return values.index_select(0, footprints.ids)

    centre = -cam_from_world[:3, 3] @ cam_from_world[:3, :3]
    channels = [
        shade(visible(gaussians.harmonics), visible(means) - centre),
        footprints.depths[:, None],
        torch.ones_like(footprints.depths)[:, None],  # blends to alpha
    ]
    if extra is not None:
        channels.append(visible(extra))
    image = backend.blend(footprints, visible(opacities), torch.cat(channels, 1), camera)
    colour, depth, alpha, rest = image.split([3, 1, 1, len(image) - 5])
    depth, alpha = depth.squeeze(0), alpha.squeeze(0)
    return Rendering(colour, depth / alpha.clamp_min(1e-10), alpha, rest, footprints)
