"""The camera that a user names, which may be that of a map."""

import os
import re
from pathlib import Path

from wheresplat.errors import InputError
from wheresplat.geometry import Camera
from wheresplat.geometry.camera_info import MAX_LENGTH
from wheresplat.maps.info import MapInfo


def read_camera(value: str) -> Camera:
    """A camera string, or the path of a file that holds one: text, a camera_info or a map."""
    if not os.path.isfile(value):  # noqa: PTH113 - Path.is_file raises for a long string
        if re.fullmatch(r".*\.(ya?ml|txt|json|wsmap)", value, re.IGNORECASE):
            raise InputError(f"the camera file {value} does not exist")
        return Camera.parse(value)
    if value.lower().endswith(".wsmap"):
        return _camera_of_map(value)
    try:
        with Path(value).open(encoding="utf-8-sig") as file:
            return Camera.parse(re.sub(r"(?m)^#.*", "", file.read(2 * MAX_LENGTH)))
    except (InputError, OSError, UnicodeDecodeError) as error:
        raise InputError(f"{value}: {error}") from None


def _camera_of_map(path: str) -> Camera:
    cameras = MapInfo.read(Path(path)).cameras
    if len(cameras) > 1:
        raise InputError(f"{path} was made with {len(cameras)} cameras, so it cannot stand for one")
    return cameras.pop()
