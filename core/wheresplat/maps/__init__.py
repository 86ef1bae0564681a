"""The map, its file and its search index."""

from wheresplat.maps.map import Keyframe, Landmarks, Map, Observations

__all__ = ["Keyframe", "Landmarks", "Map", "Observations"]
