"""Photos to a map: `build_map(capture, "site.wsmap")`."""

from wheresplat_mapping.build import build_map
from wheresplat_mapping.extend import extend_map
from wheresplat_mapping.options import BuildOptions

__all__ = ["BuildOptions", "build_map", "extend_map"]
