"""The transform between a map's own float32-friendly frame and the user's."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wheresplat.arrays import Floats
from wheresplat.geometry.pose import Pose


@dataclass(frozen=True, eq=False)
class Similarity:
    """`b_from_a`: scale a point, then move it rigidly."""

    scale: float
    rigid: Pose

    def apply(self, points: ArrayLike) -> Floats:
        return self.rigid.apply(self.scale * np.asarray(points, float))

    def inverse(self) -> Similarity:
        back = self.rigid.inverse()
        return Similarity(1 / self.scale, Pose(back.rotation, back.translation / self.scale))

    def __matmul__(self, other: Similarity) -> Similarity:
        rotation = self.rigid.rotation @ other.rigid.rotation
        return Similarity(
            self.scale * other.scale, Pose(rotation, self.apply(other.rigid.translation))
        )

    def to_dict(self) -> dict[str, Any]:
        return {"scale": float(self.scale), "rigid": self.rigid.matrix[:3].tolist()}

    @staticmethod
    def from_dict(entry: dict[str, Any]) -> Similarity:
        return Similarity(float(entry["scale"]), Pose.from_matrix(entry["rigid"]))

    def move_camera(self, cam_from_a: Pose) -> Pose:
        """The same camera as `cam_from_b`, in b's units."""
        rotation = cam_from_a.rotation @ self.rigid.rotation.T
        return Pose(rotation, -rotation @ self.apply(cam_from_a.centre))

    def move_covariance(self, covariance: Floats) -> Floats:
        """Carry a 6x6 covariance of position, then rotation about the world's axes, into b."""
        jacobian = np.kron(np.diag([self.scale, 1.0]), self.rigid.rotation)
        moved: Floats = jacobian @ covariance @ jacobian.T
        return (moved + moved.T) / 2
