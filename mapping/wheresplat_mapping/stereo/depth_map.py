"""A view's surface, as a plane at each pixel."""

from dataclasses import dataclass

import numpy as np

from wheresplat.arrays import Floats, Mask
from wheresplat.geometry import Camera, Pose
from wheresplat.geometry.picture import lookup, pixel_centres
from wheresplat.geometry.viewpoints import dot

AGREEMENT = 0.01  # between two depths, as a share of them


@dataclass(frozen=True, eq=False)
class DepthMap:
    camera: Camera  # PINHOLE
    cam_from_map: Pose
    planes: Floats  # (H, W, 3): inverse depth in the map's units, or 0, and its slopes per pixel
    trust: Floats  # (H, W)

    @property
    def depth(self) -> Floats:
        """0 where there is none."""
        inverse = self.planes[..., 0]
        return np.where((inverse > 0) & (self.trust > 0), 1 / inverse.clip(1e-9), 0)

    @property
    def cosines(self) -> Floats:
        """Of each pixel's ray with its plane's normal."""
        rays, across = pixel_rays(self.camera), self.planes[..., 1:] * self.camera.focal
        normals = np.dstack([across, self.planes[..., 0] - dot(across, rays[..., :2])])
        lengths = np.sqrt(dot(normals, normals) * dot(rays, rays))
        return np.asarray(self.planes[..., 0] / lengths.clip(1e-9), np.float32)

    def points(self) -> Floats:
        """(H, W, 3) in the map's frame."""
        return self.cam_from_map.inverse().apply(pixel_rays(self.camera) * self.depth[..., None])

    def agrees(self, points: Floats) -> Mask:
        """Which of the map's (N, 3) points lie on this surface."""
        local = self.cam_from_map.apply(points)
        pixels = self.camera.project(np.where(local[:, 2:] > 0, local, np.nan))
        agrees = lookup(self.planes[..., 0] > 0, pixels)
        cells = pixels[agrees].astype(int)
        planes = self.planes[cells[:, 1], cells[:, 0]]
        inverse = planes[:, 0] + dot(planes[:, 1:], pixels[agrees] - cells - 0.5)
        agrees[agrees.copy()] = np.abs(inverse * local[agrees, 2] - 1) < AGREEMENT
        return agrees


def lattice(camera: Camera, step: int) -> Camera:
    """The camera of every `step`th pixel, from the one at `step // 2`."""
    centre = (camera.principal_point - step // 2 - 0.5) / step + 0.5
    return Camera.pinhole(
        camera.width // step, camera.height // step, *camera.focal / step, *centre
    )


def pixel_rays(camera: Camera) -> Floats:
    return camera.unproject(pixel_centres(camera.width, camera.height))
