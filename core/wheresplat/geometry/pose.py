"""Rigid transforms."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from wheresplat.arrays import Floats
from wheresplat.errors import InputError

MAX_COORDINATE = 1e12  # beyond any place on the Earth, even in millimetres


@dataclass(frozen=True, eq=False)
class Pose:
    """A rigid transform. Name one `a_from_b`: it takes points in frame b to frame a."""

    rotation: Floats  # (3, 3) float64
    translation: Floats  # (3,) float64

    @classmethod
    def from_quaternion(cls, wxyz: ArrayLike, translation: ArrayLike) -> Pose:
        quaternion, offset = np.array(wxyz, float), np.array(translation, float)
        if not (np.isfinite(quaternion).all() and np.isfinite(offset).all()):
            raise InputError("the pose has a value that is not a finite number")
        check_coordinates(offset)
        if not 1e-6 < np.abs(quaternion).max() < 1e6:
            raise InputError("the pose's quaternion is nowhere near unit length")
        return cls(Rotation.from_quat(quaternion[[1, 2, 3, 0]]).as_matrix(), offset)

    @classmethod
    def from_matrix(cls, matrix: ArrayLike) -> Pose:
        """From [R | t], with or without a fourth row. R is trusted to be a rotation."""
        rows = np.array(matrix, float).reshape(-1, 4)
        return cls(rows[:3, :3], rows[:3, 3])

    @property
    def quaternion(self) -> Floats:
        """The rotation as (w, x, y, z), with w >= 0."""
        return np.roll(np.asarray(Rotation.from_matrix(self.rotation).as_quat(canonical=True)), 1)

    @property
    def centre(self) -> Floats:
        """For a `cam_from_world`, the camera's position in the world."""
        return -self.rotation.T @ self.translation

    @property
    def matrix(self) -> Floats:
        """The 4x4 homogeneous matrix."""
        return np.vstack([np.column_stack([self.rotation, self.translation]), [0, 0, 0, 1]])

    def inverse(self) -> Pose:
        return Pose(self.rotation.T, self.centre)

    def apply(self, points: Floats) -> Floats:
        """Transform (..., 3) points."""
        return points @ self.rotation.T + self.translation

    def __matmul__(self, other: Pose) -> Pose:
        return Pose(self.rotation @ other.rotation, self.apply(other.translation))

    def distance_to(self, other: Pose) -> float:
        """The distance between two `cam_from_world` poses' centres."""
        return float(np.linalg.norm(self.centre - other.centre))

    def degrees_to(self, other: Pose) -> float:
        """The angle between the two rotations."""
        chord = np.linalg.norm(self.rotation - other.rotation) / np.sqrt(8)
        return float(np.degrees(2 * np.arcsin(min(chord, 1.0))))


def check_coordinates(values: Floats) -> None:
    if (most := np.abs(values).max()) > MAX_COORDINATE:
        raise InputError(f"a coordinate of {most:g} is too large to be meant")
