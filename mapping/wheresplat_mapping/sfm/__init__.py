"""Recovering the poses of bare photos and videos."""

from wheresplat_mapping.sfm.recover import recover_capture
from wheresplat_mapping.sfm.video import is_video

__all__ = ["is_video", "recover_capture"]
