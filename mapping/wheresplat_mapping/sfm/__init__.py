"""Structure from motion: the poses of bare photos and videos."""

from wheresplat_mapping.sfm.reconstruct import reconstruct_capture
from wheresplat_mapping.sfm.video import is_video

__all__ = ["is_video", "reconstruct_capture"]
