"""Open AR Cloud's GeoPose protocol, version 2. Fields that we have no use for are ignored."""

import base64
import math
import re
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat
from pydantic.alias_generators import to_camel
from starlette.exceptions import HTTPException

from wheresplat import Camera, InputError, Localized, Pose
from wheresplat.arrays import Pixels
from wheresplat.geometry.conventions import Convention
from wheresplat.geometry.earth import SEA_LEVEL
from wheresplat.io.photos import decode_photo
from wheresplat.localize.atlas import localize_among
from wheresplat.localize.reply import Quaternion, Reply
from wheresplat.localize.result import placement
from wheresplat_service.http.queries import NO_MAP, maps_near
from wheresplat_service.registry.coverage import Fix
from wheresplat_service.registry.registry import Registry

UNKNOWN_MODELS = (None, "UNKNOWN", "UNKNOWN_CAMERA")
CHANNELS = {"GRAY8": 1, "RGBA32": 4}
MAX_VALUES = 100_000
NO_GEOID = (
    "GeoPose heights are above the ellipsoid, and those of {!r} are above sea level, up to 100 m "
    "apart. Start the server with --geoid-height METRES, the geoid's height at that site"
)


class _Message(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class Echo(_Message):
    """What every reply repeats, a failure included."""

    id: str | int
    timestamp: int | FiniteFloat


class Orientation(_Message):
    mirrored: bool = False


class Parameters(_Message):
    model: str | None = None
    model_params: list[float] | None = Field(None, max_length=32)


class CameraReading(_Message):
    image_format: Literal["JPG", "GRAY8", "RGBA32", "DEPTH"]
    size: list[int] = Field(min_length=2, max_length=2)
    image_bytes: str
    image_orientation: Orientation | None = None
    params: Parameters | None = None


class GeolocationReading(_Message):
    latitude: float
    longitude: float
    accuracy: float | None = None


class Readings(_Message):
    camera_readings: list[CameraReading] | None = Field(None, fail_fast=True)
    geolocation_readings: list[GeolocationReading] | None = Field(None, fail_fast=True)


class GeoPoseRequest(Echo):
    type: Literal["geopose"] = "geopose"
    sensor_readings: Readings


class Accuracy(_Message):
    position: float
    orientation: float


class Position(_Message):
    lat: float
    lon: float
    h: float


class GeoPose(_Message):
    position: Position
    quaternion: Quaternion


class GeoPoseResponse(Echo):
    type: Literal["geopose"]
    accuracy: Accuracy
    geopose: GeoPose
    datum: str = Field(description="What `h` is measured from. Not part of the protocol.")


def read_echo(body: bytes) -> dict[str, Any]:
    # Parsing millions of tiny values would stall the event loop. Base64 has no commas.
    if body.count(b",") > MAX_VALUES:
        raise InputError(f"the request has more than {MAX_VALUES} values")
    return Echo.model_validate_json(body).model_dump()


def check_version(accept: str) -> None:
    asked = re.findall(r"vnd\.oscp\+json\s*;\s*version=\"?(\d+)", accept, re.IGNORECASE)
    if asked and "2" not in asked:
        raise InputError("this server speaks version 2 of the GeoPose protocol")


def locate(
    registry: Registry, request: GeoPoseRequest, geoid_height: float | None
) -> tuple[Reply, dict[str, Any] | None]:
    """Our own reply, and the protocol's if there is a pose."""
    readings = request.sensor_readings
    photos = [r for r in readings.camera_readings or () if r.image_format != "DEPTH"]
    if not photos:
        raise InputError("the request has no camera reading in JPG, GRAY8 or RGBA32")
    image, camera = _image(photos[0]), _camera(photos[0])
    placed = {name: entry.coverage for name, entry in registry.entries.items() if entry.coverage}
    if not placed:
        raise HTTPException(404, "GeoPose needs a georeferenced map, and this server has none")
    near = {k: v for k, v in maps_near(registry, _fix(readings)).items() if k in placed}
    result = localize_among(near, registry.open, image, camera) if near else NO_MAP
    if not isinstance(result, Localized):
        return result.to_dict(), None
    return result.to_dict(), _response(result, placed[result.map.name].spread_m, geoid_height)


def _response(result: Localized, spread_m: float, geoid_height: float | None) -> dict[str, Any]:
    earth, pose = result.earth, result.cam_from_world
    assert earth is not None
    latitude, longitude, height = earth.geodetic(pose.centre).tolist()
    datum = earth.datum
    if datum.startswith(SEA_LEVEL):
        if geoid_height is None:
            raise HTTPException(409, NO_GEOID.format(result.map.name))
        height, datum = height + geoid_height, "ellipsoid"
    enu_from_body = earth.enu_from_cam(pose) @ Convention.ROS.opencv_from_camera
    position, rotation = np.sqrt(result.covariance.diagonal().reshape(2, 3).sum(1))
    return {
        "type": "geopose",
        "accuracy": {
            "position": math.hypot(position * earth.enu_from_world.scale, earth.error_m),
            "orientation": math.degrees(math.hypot(rotation, earth.error_m / spread_m)),
        },
        "geopose": {
            "position": {"lat": latitude, "lon": longitude, "h": height},
            "quaternion": placement(Pose(enu_from_body, np.zeros(3)))["orientation"],
        },
        "datum": datum,
    }


def _image(reading: CameraReading) -> bytes | Pixels:
    try:
        data = base64.b64decode(reading.image_bytes)
    except ValueError:
        raise InputError("imageBytes is not base64") from None
    mirrored = reading.image_orientation is not None and reading.image_orientation.mirrored
    if reading.image_format == "JPG":
        return decode_photo(data, colour=False).pixels[:, ::-1] if mirrored else data
    (width, height), channels = reading.size, CHANNELS[reading.image_format]
    if min(width, height) < 1 or len(data) != width * height * channels:
        raise InputError(f"imageBytes has {len(data)} bytes, which is not its size in its format")
    pixels = np.frombuffer(data, np.uint8).reshape(height, width, channels)
    pixels = pixels[..., :3] if channels > 1 else pixels[..., 0]
    return np.ascontiguousarray(pixels[:, ::-1] if mirrored else pixels)


def _camera(reading: CameraReading) -> Camera | None:
    params = reading.params
    if params is None or not params.model_params or params.model in UNKNOWN_MODELS:
        return None
    return Camera.parse(" ".join(map(str, [params.model, *reading.size, *params.model_params])))


def _fix(readings: Readings) -> Fix | None:
    for reading in reversed(readings.geolocation_readings or ()):
        if reading.latitude or reading.longitude:  # clients with no fix send zeros
            return Fix(reading.latitude, reading.longitude, reading.accuracy or 0.0)
    return None
