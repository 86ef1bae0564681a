"""The core's requests with their photos, read from a form, or a raw body and the query string."""

import sys
from collections import defaultdict
from typing import Annotated, Any, TypeVar, get_origin

from pydantic import BaseModel, ConfigDict, Field
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request as HttpRequest

from wheresplat import InputError
from wheresplat.geometry.conventions import Convention
from wheresplat.localize.hints import read_numbers
from wheresplat.localize.request import (
    AS_FILE,
    CAMERA,
    CameraField,
    ConventionField,
    MapRequest,
    PhotoRequest,
    PoseField,
    Request,
    RigRequest,
    from_text,
)
from wheresplat_service.registry.coverage import Fix
from wheresplat_service.settings import MAX_SHOTS

FILES = ("image", "mask")
MAX_PARTS = 64
MAX_TEXT_BYTES = 500_000  # of one field

File = Annotated[bytes, AS_FILE]


def _fix(text: str) -> Fix:
    expected = "expected the finite numbers 'latitude longitude [accuracy]'"
    return Fix(*read_numbers(text, expected, (2, 3)).tolist())


class _Upload(BaseModel):
    image: File = Field(description="JPEG, PNG, WebP, HEIC, TIFF or BMP.")
    details: bool = Field(False, description="Add the matches, and a small copy of the photo.")


class OneMapForm(MapRequest, _Upload):
    pass


class AnyMapForm(PhotoRequest, _Upload):
    gps: Annotated[Fix, from_text(_fix)] | None = Field(
        None, description="'latitude longitude [accuracy]', in degrees and metres."
    )


class RigForm(RigRequest):
    image: list[File] = Field(min_length=1, max_length=MAX_SHOTS)


class ViewForm(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    convention: ConventionField = Convention.OPENCV
    camera: CameraField = Field(description=CAMERA)
    pose: PoseField = Field(description="'x y z qx qy qz qw': the camera in the map.")


F = TypeVar("F", bound=Request)


class _MemoryParser(MultiPartParser):
    spool_max_size = sys.maxsize  # a photo never reaches the disk


async def read_form(request: HttpRequest, model: type[F]) -> F:
    sent: dict[str, list[str | bytes]] = defaultdict(list)
    for name, value in [*request.query_params.multi_items(), *await _read_parts(request)]:
        if name in FILES and value and isinstance(value, str):
            raise InputError(f"`{name}` came as text: send it as a file, with a filename")
        # Forms send their empty fields too. In a rig, dropping one would shift the others.
        if value or name == "image" or (model is RigForm and name == "camera"):
            sent[name].append(value if name in FILES else _as_text(name, value))
    if "image" not in sent:
        raise InputError("no photo was sent: put it in the form's `image` field")
    fields: dict[str, Any] = {}
    for name, values in sent.items():
        if name not in model.model_fields:
            raise InputError(_unknown(name, model))
        many = get_origin(model.model_fields[name].annotation) is list
        if len(values) > 1 and not many:
            raise InputError(f"`{name}` was sent {len(values)} times, and this route takes one")
        fields[name] = values if many else values[0]
    return model.read(fields)


def _unknown(name: str, model: type[Request]) -> str:
    if name in OneMapForm.model_fields:
        return f"`{name}` is for one photo in a named map: send it to /v1/maps/NAME/localize"
    return f"unknown field {name[:40]!r}; use {', '.join(model.model_fields)}"


async def _read_parts(request: HttpRequest) -> list[tuple[str, str | bytes]]:
    if not request.headers.get("content-type", "").lower().startswith("multipart/"):
        return [("image", await request.body())]
    parser = _MemoryParser(
        request.headers,
        request.stream(),
        max_files=MAX_PARTS,
        max_fields=MAX_PARTS,
        max_part_size=MAX_TEXT_BYTES,
    )
    try:
        form = await parser.parse()
    except MultiPartException as error:
        raise InputError(f"the form cannot be read: {error.message}") from None
    try:
        return [(k, v if isinstance(v, str) else await v.read()) for k, v in form.multi_items()]
    finally:
        await form.close()


def _as_text(name: str, value: str | bytes) -> str:
    """A field may come as a file: `curl -F camera=@camera.txt`."""
    try:
        data = value if isinstance(value, bytes) else value.encode()
        if len(data) <= MAX_TEXT_BYTES:
            return data.decode("utf-8-sig").strip()
    except UnicodeError:
        pass
    raise InputError(f"{name[:40]!r} is not short UTF-8 text; a photo goes in `image`")
