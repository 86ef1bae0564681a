"""What a map's header must hold. A checksum shows only that a file is as it was written."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from wheresplat.geometry.camera import MAX_FOCAL, Camera
from wheresplat.geometry.pose import MAX_COORDINATE

ROTATION_TOLERANCE = 1e-4
MIN_FOCAL = 1.0  # px

Number = Annotated[float, Field(gt=-MAX_COORDINATE, lt=MAX_COORDINATE)]
Size = Annotated[float, Field(ge=0, lt=MAX_COORDINATE)]
Count = Annotated[int, Field(ge=0, lt=2**31)]
Side = Annotated[int, Field(gt=0, lt=2**16)]


def check_header(header: dict[str, Any]) -> None:
    """Raises ValueError. Keys from later versions are ignored."""
    try:
        _Header.model_validate(header)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None


def check_rigid(matrices: Any) -> Any:
    """(..., 3, 4) rotations and translations."""
    rows = np.array(matrices)
    if rows.shape[-2:] == (3, 4) and (np.abs(rows) < MAX_COORDINATE).all():
        turns = rows[..., :3]
        if np.allclose(turns @ turns.mT, np.eye(3), atol=ROTATION_TOLERANCE):
            return matrices
    raise ValueError("a transform is not a rotation and a translation")


def _check_camera(entry: "_Camera") -> "_Camera":
    focal = Camera(entry.model, entry.width, entry.height, tuple(entry.params)).focal
    if not MIN_FOCAL <= focal.min() <= focal.max() <= MAX_FOCAL * max(entry.width, entry.height):
        raise ValueError("its focal length is implausible")
    return entry


def _of_length(count: int) -> Any:
    return Field(min_length=count, max_length=count)


class _Part(BaseModel):
    model_config = ConfigDict(strict=True)


class _Similarity(_Part):
    scale: float = Field(gt=1 / MAX_COORDINATE, lt=MAX_COORDINATE)
    rigid: Annotated[list[list[Number]], AfterValidator(check_rigid)]


class _Earth(_Part):
    origin: list[Number] = _of_length(3)
    enu_from_world: _Similarity
    datum: str
    error_m: Size


class _Camera(_Part):
    model: str
    width: Side
    height: Side
    params: list[Number]


class _Keyframe(_Part):
    name: str
    camera: Annotated[_Camera, AfterValidator(_check_camera)]
    source: Annotated[_Camera, AfterValidator(_check_camera)]


class _Result(_Part):
    name: str
    error: Size | None
    deg: Size | None
    reason: str | None


class _Check(_Part):
    views: Annotated[Count, Field(gt=0)]
    localized: Count
    median_error: Size | None
    median_deg: Size | None
    results: list[_Result]


class _Visit(_Part):
    keyframes: list[Count] = _of_length(2)
    centre: list[Number] = _of_length(3)
    covariance: list[Annotated[list[Number], _of_length(7)]] = _of_length(7)


class _Record(_Part):
    left_out: dict[str, str] = {}
    check: _Check | None = None
    visits: list[_Visit] = []


class _Header(_Part):
    features: Literal["xfeat", "sift"]
    units: Literal["metres", "arbitrary"]
    earth: _Earth | None
    record: _Record
    world_from_map: _Similarity
    keyframes: list[_Keyframe] = Field(min_length=1)
