"""A Gaussian as a piece of surface, after RaDe-GS.

The densest points along the rays through a Gaussian lie near one plane, whose normal is the
inverse covariance times the direction of view.
"""

import torch
from torch import Tensor

from wheresplat.geometry import Camera

MIN_FACING = 0.05  # a plane seen more nearly edge-on than this gives no usable depth


def normals(offsets: Tensor, quaternions: Tensor, log_scales: Tensor) -> Tensor:
    """(3, N) unit normals that face a viewer, for Gaussians at (N, 3) offsets from it."""
    w, *axis = quaternions.T.contiguous()
    twice = 2 / quaternions.square().sum(1)
    local = torch.stack(_turned(-w, axis, twice, list(offsets.T.contiguous())))
    logs = log_scales.T.contiguous()
    facing = -unit_planes(local * (2 * (logs.amin(0).detach() - logs)).exp())
    return torch.stack(_turned(w, axis, twice, list(facing)))


def rotate(quaternions: Tensor, vectors: Tensor) -> Tensor:
    """(N, 3) vectors turned by (N, 4) quaternions of any length."""
    w, *axis = quaternions.T
    return torch.stack(_turned(w, axis, 2 / quaternions.square().sum(1), list(vectors.T)), 1)


def pixel_rays(camera: Camera, like: Tensor) -> tuple[Tensor, Tensor]:
    """The (W,) x and (H, 1) y of the rays with z = 1 through a pinhole camera's pixels."""
    (fx, fy), (cx, cy) = camera.focal, camera.principal_point
    x, y = (torch.arange(size, device=like.device) + 0.5 for size in (camera.width, camera.height))
    return (x - cx) / fx, (y[:, None] - cy) / fy


def plane_depths(planes: Tensor, camera: Camera, alpha: Tensor | float) -> Tensor:
    """Where each pixel's ray meets its plane. `planes` is (4, H, W): a normal and its distance
    from the camera, both times `alpha`."""
    x, y = pixel_rays(camera, planes)
    nx, ny, nz, distance = planes
    facing = -nz.addcmul(nx, x).addcmul(ny, y)
    depths: Tensor = distance / facing.clamp_min(MIN_FACING * alpha + 1e-10)
    return depths


def depth_normals(inverse_depth: Tensor, camera: Camera) -> Tensor:
    """(3, H - 2, W - 2) unit normals, in the camera's frame, of the surface in a depth image."""
    (fx, fy), (x, y) = camera.focal, pixel_rays(camera, inverse_depth)
    along_x = (inverse_depth[1:-1, :-2] - inverse_depth[1:-1, 2:]) * (fx / 2)
    along_y = (inverse_depth[:-2, 1:-1] - inverse_depth[2:, 1:-1]) * (fy / 2)
    along_z = -inverse_depth[1:-1, 1:-1].addcmul(along_x, x[1:-1]).addcmul(along_y, y[1:-1])
    return unit_planes(torch.stack([along_x, along_y, along_z]))


def unit_planes(vectors: Tensor) -> Tensor:
    """(3, ...) vectors at unit length; zero stays zero."""
    return vectors * (vectors.square().sum(0) + 1e-20).rsqrt()


def _turned(w: Tensor, axis: list[Tensor], twice: Tensor, v: list[Tensor]) -> list[Tensor]:
    side = _cross(axis, v)
    across = _cross(axis, side)
    return [v[k].addcmul(twice, across[k].addcmul(w, side[k])) for k in range(3)]


def _cross(a: list[Tensor], b: list[Tensor]) -> list[Tensor]:
    return [(a[i] * b[j]).addcmul(a[j], b[i], value=-1) for i, j in ((1, 2), (2, 0), (0, 1))]
