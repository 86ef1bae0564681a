"""Recovering the poses of bare photos and videos."""

from wheresplat_mapping.recovery.recover import recover_capture
from wheresplat_mapping.recovery.video import is_video

__all__ = ["is_video", "recover_capture"]
