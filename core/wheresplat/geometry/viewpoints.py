"""Many posed pinhole cameras at once, and how a surface's look warps between them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wheresplat.arrays import Floats, Ints
from wheresplat.geometry.camera import Camera
from wheresplat.geometry.pose import Pose


@dataclass(frozen=True, eq=False)
class Viewpoints:
    """Arrays with any leading shape, which broadcasts against that of the points."""

    centres: Floats  # (..., 3)
    projections: Floats  # (..., 3, 3): a direction in the world to a homogeneous pixel
    unprojections: Floats  # (..., 3, 3), the inverse
    focals: Floats  # (...) px

    @classmethod
    def of(cls, cameras: Sequence[Camera], cam_from_world: Sequence[Pose]) -> Viewpoints:
        pairs = zip(cameras, cam_from_world, strict=True)
        projections = np.array([camera.matrix @ pose.rotation for camera, pose in pairs])
        centres = np.array([pose.centre for pose in cam_from_world])
        focals = np.array([camera.focal.mean() for camera in cameras])
        return cls(centres, projections, np.linalg.inv(projections), focals)

    def __getitem__(self, rows: int | Ints) -> Viewpoints:
        return Viewpoints(*(array.take(rows, axis=0) for array in vars(self).values()))

    @property
    def forward(self) -> Floats:
        """(..., 3) the optical axes."""
        return self.projections[..., 2, :]

    def project(self, points: Floats) -> tuple[Floats, Floats]:
        """(..., 2) pixels and (...) depths. Only a positive depth has a meaningful pixel."""
        homogeneous = _apply(self.projections, points - self.centres)
        depths = homogeneous[..., 2]
        return homogeneous[..., :2] / np.maximum(depths, 1e-9)[..., None], depths

    def rays(self, pixels: Floats) -> Floats:
        """(..., 3) directions in the world, scaled to depth 1."""
        return _apply(self.unprojections[..., :2], pixels) + self.unprojections[..., 2]

    def projection_jacobian(self, points: Floats) -> Floats:
        """(..., 2, 3) the derivative of a point's pixel by its position."""
        pixels, depths = self.project(points)
        rate = self.projections[..., :2, :] - pixels[..., None] * self.forward[..., None, :]
        return rate / np.maximum(depths, 1e-9)[..., None, None]

    def surface_jacobian(self, points: Floats, normals: Floats) -> Floats:
        """(..., 3, 2) the derivative of the position on a plane by the pixel that sees it.

        The affine warp from a to b is `b.projection_jacobian(...) @ a.surface_jacobian(...)`.
        """
        offsets = points - self.centres
        across = self.unprojections[..., :2] * dot(offsets, self.forward)[..., None, None]
        facing = dot(normals, offsets)
        facing = np.where(np.abs(facing) < 1e-12, 1e-12, facing)
        slopes = _apply(across.swapaxes(-1, -2), normals) / facing[..., None]
        return across - offsets[..., None] * slopes[..., None, :]


def dot(a: Floats, b: Floats) -> Floats:
    product: Floats = np.einsum("...i,...i", a, b)
    return product


def unit(vectors: Floats) -> Floats:
    lengths: Floats = np.sqrt(dot(vectors, vectors) + 1e-30)
    return vectors / lengths[..., None]


def _apply(matrices: Floats, vectors: Floats) -> Floats:
    product: Floats = (
        vectors @ matrices.T if matrices.ndim == 2 else np.einsum("...ij,...j", matrices, vectors)
    )
    return product
