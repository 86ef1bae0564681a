"""Visual localization in a map of 3D Gaussians: `Localizer(Map.load(path)).localize(photo)`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wheresplat.errors import InputError
    from wheresplat.geometry import Camera, Pose
    from wheresplat.io.video import Video
    from wheresplat.localize.client import Client
    from wheresplat.localize.hints import Previous
    from wheresplat.localize.localizer import Localizer
    from wheresplat.localize.result import Localized, NotLocalized, Reason
    from wheresplat.localize.rig import Shot
    from wheresplat.localize.tracking import Tracker, track_video
    from wheresplat.maps.map import Map
    from wheresplat.maps.renderer import Renderer

__all__ = [
    "Camera",
    "Client",
    "InputError",
    "Localized",
    "Localizer",
    "Map",
    "NotLocalized",
    "Pose",
    "Previous",
    "Reason",
    "Renderer",
    "Shot",
    "Tracker",
    "Video",
    "track_video",
]

# Imported on first use, so that the CLI answers --help without loading torch.
_HOMES = {
    "Camera": "geometry",
    "Client": "localize.client",
    "InputError": "errors",
    "Localized": "localize.result",
    "Localizer": "localize.localizer",
    "Map": "maps.map",
    "NotLocalized": "localize.result",
    "Pose": "geometry",
    "Previous": "localize.hints",
    "Reason": "localize.result",
    "Renderer": "maps.renderer",
    "Shot": "localize.rig",
    "Tracker": "localize.tracking",
    "Video": "io.video",
    "track_video": "localize.tracking",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'wheresplat' has no attribute {name!r}")
    return getattr(import_module(f"wheresplat.{_HOMES[name]}"), name)
