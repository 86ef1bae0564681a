"""Poses, cameras and frames, in OpenCV axes: x right, y down, z forward."""

from wheresplat.geometry.camera import Camera
from wheresplat.geometry.pose import Pose
from wheresplat.geometry.similarity import Similarity

__all__ = ["Camera", "Pose", "Similarity"]
