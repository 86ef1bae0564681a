"""Differentiable rendering. The Gaussians' device chooses the back end."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from wheresplat.geometry import Camera, Pose
from wheresplat.splats import cpu, cuda
from wheresplat.splats.gaussians import Gaussians
from wheresplat.splats.harmonics import shade
from wheresplat.splats.planes import normals, plane_depths, unit_planes
from wheresplat.splats.projected import ProjectedGaussians

ONE_SURFACE = 0.01  # of the depth: a blend this near to the median mixes no second surface in
REACH = 3.0  # deviations: how far from its centre a Gaussian's plane is believed


@dataclass(frozen=True, eq=False)
class Rendering:
    colour: Tensor  # (3, H, W), over black
    depth: Tensor  # (H, W) z; 0 where nothing is drawn
    normals: Tensor  # (3, H, W) in the camera's frame, blended like colour; (0, H, W) if not asked
    alpha: Tensor  # (H, W)
    extra: Tensor  # (C, H, W), blended like colour
    projected: ProjectedGaussians


def render(
    gaussians: Gaussians,
    camera: Camera,
    cam_from_world: Pose | Tensor,
    extra: Tensor | None = None,
    *,
    planes: bool = False,
) -> Rendering:
    """Draw the Gaussians, and any (N, C) `extra` values of theirs, through a pinhole camera.

    Depth is the mean of the Gaussians' centres or, with `planes`, of their planes, which also give
    normals. Gradients reach the Gaussians, `extra`, and `cam_from_world` if it is a (4, 4) tensor.
    """
    view = _matrix(cam_from_world, gaussians)
    projected, opacities = project(gaussians, camera, view)
    ids = projected.ids
    offsets = gaussians.means.index_select(0, ids) + view[:3, 3] @ view[:3, :3]
    channels = [
        shade(gaussians.harmonics.index_select(0, ids), offsets),
        torch.ones_like(opacities)[:, None],  # blends to alpha
        _planes(gaussians, ids, offsets, view).T if planes else projected.depths[:, None],
    ]
    if extra is not None:
        channels.append(extra.index_select(0, ids))
    image = blend(projected, opacities, torch.cat(channels, 1), camera)
    width = channels[2].shape[1]
    colour, alpha, shape, rest = image.split([3, 1, width, len(image) - 4 - width])
    alpha = alpha.squeeze(0)
    if planes:
        depth = plane_depths(shape, camera, alpha.detach())
    else:
        depth = shape.squeeze(0) / alpha.clamp_min(1e-10)
    return Rendering(colour, depth, shape[:-1], alpha, rest, projected)


@torch.no_grad()
def render_surface(
    gaussians: Gaussians, camera: Camera, cam_from_world: Pose, extra: Tensor | None = None
) -> Rendering:
    """As `render`, but with unit normals, and a depth that lies on one surface even at an edge.

    That surface is the median's, where half of the light has been stopped. Without one, both are 0.
    """
    drawn = render(gaussians, camera, cam_from_world, extra, planes=True)
    projected, view = drawn.projected, _matrix(cam_from_world, gaussians)
    ids = projected.ids
    if len(ids) == 0:
        return drawn
    # gsplat has no median, so either back end's ellipses go through the one kernel that has.
    medians = cpu.median_rows(projected, gaussians.opacity_logits[ids].sigmoid(), camera)
    medians = medians.to(ids.device)
    offsets = gaussians.means[ids] + view[:3, 3] @ view[:3, :3]
    own = _planes(gaussians, ids, offsets, view)[:, medians]
    centre = projected.depths[medians]
    reach = REACH * gaussians.log_scales[ids].amax(1).exp()[medians]
    median = plane_depths(own, camera, 1.0).clamp(centre - reach, centre + reach).clamp_min(0)
    single, solid = (drawn.depth - median).abs() < ONE_SURFACE * median, medians >= 0
    depth = torch.where(single, drawn.depth, median)
    return replace(drawn, depth=depth * solid, normals=unit_planes(drawn.normals) * solid)


def project(
    gaussians: Gaussians, camera: Camera, cam_from_world: Pose | Tensor
) -> tuple[ProjectedGaussians, Tensor]:
    """The ellipses of the Gaussians that reach the image, and their opacities."""
    if camera.distorted:
        raise ValueError("rendering takes a camera without distortion")
    means, view = gaussians.means, _matrix(cam_from_world, gaussians)
    opacities, scales = gaussians.opacity_logits.sigmoid(), gaussians.log_scales.exp()
    backend = cuda if means.is_cuda else cpu
    projected = backend.project(means, gaussians.quaternions, scales, opacities, view, camera)
    return projected, opacities.index_select(0, projected.ids)


def blend(
    projected: ProjectedGaussians, opacities: Tensor, channels: Tensor, camera: Camera
) -> Tensor:
    """The (C, H, W) image of the ellipses' (V, C) channels."""
    draw = cuda.blend if channels.is_cuda else cpu.blend
    return draw(projected, opacities, channels, camera)


def _matrix(pose: Pose | Tensor, gaussians: Gaussians) -> Tensor:
    return gaussians.means.new_tensor(pose.matrix) if isinstance(pose, Pose) else pose


def _planes(gaussians: Gaussians, ids: Tensor, offsets: Tensor, view: Tensor) -> Tensor:
    """(4, V): normals in the camera's frame, then distances from the camera."""
    shapes = gaussians.quaternions.index_select(0, ids), gaussians.log_scales.index_select(0, ids)
    facing = normals(offsets, *shapes)
    return torch.cat([view[:3, :3] @ facing, -(facing * offsets.T).sum(0, keepdim=True)])
