"""Clients' axis conventions. docs/conventions.md describes them."""

from enum import StrEnum

import numpy as np

from wheresplat.arrays import Floats
from wheresplat.geometry.pose import Pose


class Convention(StrEnum):
    OPENCV = "opencv"
    OPENGL = "opengl"
    UNITY = "unity"
    ROS = "ros"

    @property
    def opencv_from_camera(self) -> Floats:
        """(3, 3): the columns are this convention's camera axes, in OpenCV's."""
        right, down, forward = np.eye(3)
        axes = {
            Convention.OPENCV: (right, down, forward),
            Convention.OPENGL: (right, -down, -forward),
            Convention.UNITY: (right, -down, forward),
            Convention.ROS: (forward, -right, -down),
        }
        return np.column_stack(axes[self])

    def swap_world(self, points: Floats) -> Floats:
        """(..., 3) points from the map's world axes to the client's, or back."""
        return points @ self._world

    def to_client(self, cam_from_world: Pose) -> Pose:
        """An OpenCV `cam_from_world` as the client's `world_from_cam`."""
        rotation = self._world @ cam_from_world.rotation.T @ self.opencv_from_camera
        return Pose(rotation, self.swap_world(cam_from_world.centre))

    def from_client(self, world_from_cam: Pose) -> Pose:
        """The inverse of `to_client`."""
        rotation = self._world @ world_from_cam.rotation @ self.opencv_from_camera.T
        return Pose(rotation, self.swap_world(world_from_cam.translation)).inverse()

    def covariance_to_client(self, covariance: Floats) -> Floats:
        # A mirror reverses the sense of a rotation, so rotation vectors also change sign.
        sense = -1.0 if self is Convention.UNITY else 1.0
        jacobian = np.kron(np.diag([1.0, sense]), self._world)
        moved: Floats = jacobian @ covariance @ jacobian.T
        return moved

    @property
    def _world(self) -> Floats:
        return np.eye(3)[[0, 2, 1]] if self is Convention.UNITY else np.eye(3)
