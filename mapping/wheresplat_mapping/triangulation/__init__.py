"""From posed photos to 3D points, each tracked through the photos to a fraction of a pixel."""

from wheresplat_mapping.triangulation.tracker import track_views
from wheresplat_mapping.triangulation.tracks import Tracks

__all__ = ["Tracks", "track_views"]
