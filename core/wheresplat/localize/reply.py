"""The JSON of a reply, as the CLI prints it, Python returns it and HTTP sends and documents it.

They are plain dictionaries, so typing them costs a query nothing.
"""

from typing import Literal, NotRequired

from typing_extensions import TypedDict  # pydantic cannot read typing's before Python 3.12

CameraSource = Literal["request", "estimated"]


class _Documented(TypedDict):
    pass


# The text under each field becomes its description in OpenAPI.
_Documented.__pydantic_config__ = {"use_attribute_docstrings": True}  # type: ignore[attr-defined]


class Vector(TypedDict):
    x: float
    y: float
    z: float


class Quaternion(Vector):
    w: float


class Placement(TypedDict):
    position: Vector
    orientation: Quaternion


class Frame(Placement, _Documented):
    """A frame of the client's own, in the map."""

    covariance: list[list[float]]
    """6x6, if the pose that was sent is exact."""


class MapUsed(_Documented):
    name: str
    version: str
    """A hash of the map's content."""
    units: str
    """`metres` or `arbitrary`."""


class CameraUsed(TypedDict):
    model: str
    width: int
    height: int
    params: list[float]
    source: CameraSource


class Earth(_Documented):
    latitude: float
    longitude: float
    height: float
    heading: float
    """Degrees clockwise from true north."""
    datum: str
    """What the height is measured from."""
    georeference_error_m: float


class Details(_Documented):
    match_pixels: list[list[float]]
    match_points: list[list[float]]
    photo: str
    """A data URL of the pixels that the pose describes, reduced."""
    upright_degrees: int
    """The anticlockwise roll that EXIF asks for."""


class _Answer(_Documented):
    timings_ms: dict[str, float]
    timestamp: NotRequired[str]


class LocalizedReply(Placement, _Answer):
    """`position` is the camera's centre and `orientation` is world_from_cam."""

    status: Literal["localized"]
    map: MapUsed
    convention: Literal["opencv", "opengl", "unity", "ros"]
    covariance: list[list[float]]
    """6x6: x, y, z in map units, then rotation about the world's x, y, z in radians."""
    inliers: int
    refined: bool
    tracked: bool
    """Whether the pose was found from `previous`, without matching."""
    confidence: float
    """From 0.8 to 1: how far the photo bears the place out, against chance and look-alikes."""
    camera: CameraUsed
    earth: NotRequired[Earth]
    map_from_tracking: NotRequired[Frame]
    map_from_rig: NotRequired[Frame]
    anchors: NotRequired[list[Vector]]
    """In the tracking frame."""
    points: NotRequired[list[Vector | None]]
    """null where there is no surface."""
    details: NotRequired[Details]


class NotLocalizedReply(_Answer):
    status: Literal["not_localized"]
    reason: Literal["poor_image", "unknown_place", "ambiguous", "weak_geometry"]
    message: str
    candidates: NotRequired[list[Placement]]
    """The rival poses of an ambiguous photo."""


class ErrorReply(TypedDict):
    status: Literal["error"]
    message: str


Reply = LocalizedReply | NotLocalizedReply
