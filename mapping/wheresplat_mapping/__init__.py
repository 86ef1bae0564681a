"""Photos to a map: `build_map(capture, "site.wsmap")`."""

from wheresplat_mapping.build import BuildOptions, build_map

__all__ = ["BuildOptions", "build_map"]
