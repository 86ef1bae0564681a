"""The replies, as OpenAPI describes them."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from wheresplat.geometry.conventions import Convention
from wheresplat.localize.result import Reason


class Error(BaseModel):
    status: Literal["error"]
    message: str


class Vector(BaseModel):
    x: float
    y: float
    z: float


class Quaternion(Vector):
    w: float


class Placement(BaseModel):
    position: Vector
    orientation: Quaternion


class Frame(Placement):
    covariance: list[list[float]] = Field(description="6x6, if the pose that was sent is exact.")


class MapIdentity(BaseModel):
    name: str
    version: str = Field(description="A hash of the map's content.")
    units: Literal["metres", "arbitrary"]


class CameraUsed(BaseModel):
    model: str
    width: int
    height: int
    params: list[float]
    source: str = Field(description="`request` or `estimated`.")


class Earth(BaseModel):
    latitude: float
    longitude: float
    height: float
    heading: float = Field(description="Degrees clockwise from true north.")
    datum: str = Field(description="What the height is measured from.")
    georeference_error_m: float


class Details(BaseModel):
    match_pixels: list[list[float]]
    match_points: list[list[float]]
    photo: str = Field(description="A data URL of the pixels that the pose describes, reduced.")
    upright_degrees: int = Field(description="The anticlockwise turn that EXIF asks for.")


class Answer(BaseModel):
    timings_ms: dict[str, float]
    timestamp: str | None = None


class Localized(Answer, Placement):
    """`position` is the camera's centre and `orientation` is world_from_cam."""

    status: Literal["localized"]
    map: MapIdentity
    convention: Convention
    covariance: list[list[float]] = Field(
        description="6x6: x, y, z in map units, then rotation about the world's x, y, z in radians."
    )
    inliers: int
    refined: bool
    tracked: bool
    camera: CameraUsed
    earth: Earth | None = None
    map_from_tracking: Frame | None = None
    map_from_rig: Frame | None = None
    anchors: list[Vector] | None = Field(None, description="In the tracking frame.")
    points: list[Vector | None] | None = Field(None, description="null where there is no surface.")
    details: Details | None = None


class NotLocalized(Answer):
    status: Literal["not_localized"]
    reason: Reason
    message: str
    candidates: list[Placement] | None = None


class MapInfo(MapIdentity):
    earth: dict[str, Any] | None
    features: str
    gaussians: int
    landmarks: int
    keyframes: int
    camera_bounds: dict[str, list[float]]
    loaded: bool


class MapList(BaseModel):
    maps: list[MapInfo]


class Plan(BaseModel):
    image: str = Field(description="A data URL of the map seen from above.")
    pixels_from_world: list[list[float]] = Field(description="2x4, for points [x, y, z, 1].")
    cameras: list[list[float]] = Field(
        description="Where the mapping photos were taken, in pixels."
    )


class Health(BaseModel):
    status: str
