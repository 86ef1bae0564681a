"""Dense depth from posed photos, for training and for the mesh."""

from wheresplat_mapping.stereo.depth_map import DepthMap
from wheresplat_mapping.stereo.matcher import Stereo, StereoOptions

__all__ = ["DepthMap", "Stereo", "StereoOptions"]
