"""The core's requests with their photos, read from a form, or a raw body and the query string."""

from collections import defaultdict
from contextlib import suppress
from typing import Annotated, Any, TypeVar, get_origin

from pydantic import BaseModel, ConfigDict, Field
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
from wheresplat_service.http.multipart import Part, read_parts
from wheresplat_service.registry.coverage import Fix
from wheresplat_service.settings import MAX_SHOTS

FILES = ("image", "mask")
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


async def read_form(request: HttpRequest, model: type[F]) -> F:
    sent: dict[str, list[str | bytes]] = defaultdict(list)
    for part in await _parts(request):
        name, data = part.name, part.data
        if name in FILES and data and not part.is_file:
            raise InputError(f"`{name}` came as text: send it as a file, with a filename")
        # Forms send their empty fields too. In a rig, dropping one would shift the others.
        if data or name == "image" or (model is RigForm and name == "camera"):
            sent[name].append(data if name in FILES else _as_text(name, data))
    if "image" not in sent:
        raise InputError("no photo was sent: put it in the form's `image` field")
    fields: dict[str, Any] = {}
    known = model.model_fields
    for name, values in sent.items():
        if name not in known:
            raise InputError(_unknown(name, model))
        many = get_origin(known[name].annotation) is list
        if len(values) > 1 and not many:
            raise InputError(f"`{name}` was sent {len(values)} times, and this route takes one")
        fields[name] = values if many else values[0]
    return model.read(fields)


def _unknown(name: str, model: type[Request]) -> str:
    if name in OneMapForm.model_fields:
        return f"`{name}` is for one photo in a named map: send it to /v1/maps/NAME/localize"
    return f"unknown field {name[:40]!r}; use {', '.join(model.model_fields)}"


async def _parts(request: HttpRequest) -> list[Part]:
    query = request.query_params.multi_items() if request.scope["query_string"] else []
    parts = [Part(name, value.encode(), is_file=False) for name, value in query]
    kind = request.headers.get("content-type", "")
    if kind.lower().startswith("multipart/"):
        return parts + await read_parts(kind, request.stream())
    return [*parts, Part("image", await request.body(), is_file=True)]


def _as_text(name: str, data: bytes) -> str:
    """A field may come as a file: `curl -F camera=@camera.txt`."""
    if len(data) <= MAX_TEXT_BYTES:
        with suppress(UnicodeError):
            return data.decode("utf-8-sig").strip()
    raise InputError(f"{name[:40]!r} is not short UTF-8 text; a photo goes in `image`")
