"""What a map's header must hold. A checksum shows only that a file is as it was written."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from wheresplat.geometry.camera import MAX_FOCAL, Camera
from wheresplat.geometry.pose import MAX_COORDINATE
from wheresplat.maps.bounds import Number, Size, of_length
from wheresplat.maps.record import Record

ROTATION_TOLERANCE = 1e-4
MAX_KEYFRAME_AREA = 110_000_000  # px^2, as of any photo
MIN_FOCAL = 1.0  # px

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


class _Part(BaseModel):
    model_config = ConfigDict(strict=True)


class _Similarity(_Part):
    scale: float = Field(gt=1 / MAX_COORDINATE, lt=MAX_COORDINATE)
    rigid: Annotated[list[list[Number]], AfterValidator(check_rigid)]


class _Earth(_Part):
    origin: list[Number] = of_length(3)
    enu_from_world: _Similarity
    datum: str
    error_m: Size


class _Camera(_Part):
    model: str
    width: Side
    height: Side
    params: list[Number]


def _check_working_camera(entry: _Camera) -> _Camera:
    if entry.model != "PINHOLE" or entry.width * entry.height > MAX_KEYFRAME_AREA:
        raise ValueError(f"it is not a PINHOLE camera of at most {MAX_KEYFRAME_AREA:,} pixels")
    return _check_camera(entry)


class _Keyframe(_Part):
    name: str
    camera: Annotated[_Camera, AfterValidator(_check_working_camera)]
    source: Annotated[_Camera, AfterValidator(_check_camera)]


class _Header(_Part):
    features: Literal["xfeat", "sift"]
    units: Literal["metres", "arbitrary"]
    earth: _Earth | None
    record: Record
    world_from_map: _Similarity
    keyframes: list[_Keyframe] = Field(min_length=1)
