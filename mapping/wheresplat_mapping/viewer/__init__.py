"""Flying through a map in a web browser: `Viewer(site)`. It needs the `view` extra."""

from importlib.util import find_spec

from wheresplat.errors import InputError

if find_spec("viser") is None:
    raise InputError(
        "the viewer needs viser: install wheresplat with its extra, 'wheresplat[view]'"
    )

from wheresplat_mapping.viewer.viewer import Viewer

__all__ = ["Viewer"]
