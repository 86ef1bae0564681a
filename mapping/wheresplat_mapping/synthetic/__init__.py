"""Generated rooms, photographed by ray casting, so that their poses and depths are exact."""

from wheresplat_mapping.synthetic.room import Room
from wheresplat_mapping.synthetic.scene import write_scene

__all__ = ["Room", "write_scene"]
