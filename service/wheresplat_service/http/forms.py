"""What a client sends, and reading it from a form, or from a raw body and the query string."""

from collections import defaultdict
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, get_origin

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, WithJsonSchema
from pydantic_core import core_schema
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from wheresplat import Camera, InputError, Pose
from wheresplat.arrays import Floats
from wheresplat.geometry.conventions import Convention
from wheresplat.localize.hints import (
    MAX_POINTS,
    Prior,
    read_anchors,
    read_gravity,
    read_numbers,
    read_placement,
    read_prior,
)
from wheresplat_service.registry.coverage import Fix
from wheresplat_service.settings import MAX_BODY_BYTES, MAX_SHOTS

FILES = ("image", "mask")
MAX_PARTS = 64
MAX_TEXT_BYTES = 500_000  # of one field


def _fix(text: str) -> Fix:
    expected = "expected the finite numbers 'latitude longitude [accuracy]'"
    return Fix(*read_numbers(text, expected, (2, 3)).tolist())


def _pixels(text: str) -> Floats:
    expected = f"expected the finite numbers 'x y x y ...' of up to {MAX_POINTS} pixels"
    return read_numbers(text, expected, range(2, 2 * MAX_POINTS + 1, 2)).reshape(-1, 2)


def _text(parse: Callable[[str], Any]) -> GetPydanticSchema:
    schema = core_schema.no_info_after_validator_function(parse, core_schema.str_schema())
    return GetPydanticSchema(lambda *_: schema)


File = Annotated[bytes, WithJsonSchema({"type": "string", "format": "binary"})]
CameraText = Annotated[Camera, _text(Camera.parse)]
PoseText = Annotated[Pose, _text(read_placement)]
PriorText = Annotated[Prior, _text(read_prior)]

CAMERA = "'MODEL width height params...', such as 'PINHOLE 640 480 525 525 320 240'."
PRIOR = "'x y z radius': a ball that holds the camera, in the convention's world axes."


class Form(BaseModel):
    # A misspelt `convention` that was ignored would give a pose in the wrong axes.
    model_config = ConfigDict(extra="forbid", frozen=True)

    convention: Convention = Field(Convention.OPENCV, description="The axes of poses, both ways.")


class QueryForm(Form):
    timestamp: str | None = Field(None, max_length=64, description="Echoed, as text.")


class PhotoForm(QueryForm):
    image: File = Field(description="JPEG, PNG, WebP, HEIC, TIFF or BMP.")
    camera: CameraText | None = Field(None, description=f"{CAMERA} Estimated if left out.")
    mask: File | None = Field(None, description="An image, black where the photo is to be ignored.")
    gravity: Annotated[Floats, _text(read_gravity)] | None = Field(
        None, description="'x y z': down, in the convention's camera axes."
    )
    tracking_pose: PoseText | None = Field(
        None, description="'x y z qx qy qz qw': the camera in the client's own frame, in metres."
    )
    anchors: Annotated[Floats, _text(read_anchors)] | None = Field(
        None, description="'x y z x y z ...': points of the map, to give back in that frame."
    )
    pixels: Annotated[Floats, _text(_pixels)] | None = Field(
        None, description="'x y x y ...': pixels of the photo to turn into points of the map."
    )
    details: bool = Field(False, description="Add the matches, and a small copy of the photo.")


class OneMapForm(PhotoForm):
    prior: PriorText | None = Field(None, description=PRIOR)


class AnyMapForm(PhotoForm):
    gps: Annotated[Fix, _text(_fix)] | None = Field(
        None, description="'latitude longitude [accuracy]', in degrees and metres."
    )


class RigForm(QueryForm):
    image: list[File] = Field(min_length=1, max_length=MAX_SHOTS)
    camera: list[CameraText] = Field(description=f"One for each image, or one for all. {CAMERA}")
    rig_pose: list[PoseText] = Field(
        description="'x y z qx qy qz qw' for each image: its camera in the rig, in metres."
    )
    prior: PriorText | None = Field(None, description=PRIOR)


class ViewForm(Form):
    camera: CameraText = Field(description=CAMERA)
    pose: PoseText = Field(description="'x y z qx qy qz qw': the camera in the map.")


F = TypeVar("F", bound=Form)


class _MemoryParser(MultiPartParser):
    spool_max_size = MAX_BODY_BYTES  # a photo never reaches the disk


async def read_form(request: Request, model: type[F]) -> F:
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
            raise InputError(f"unknown field {name[:40]!r}; use {', '.join(model.model_fields)}")
        many = get_origin(model.model_fields[name].annotation) is list
        if len(values) > 1 and not many:
            raise InputError(f"`{name}` was sent {len(values)} times, and this route takes one")
        fields[name] = values if many else values[0]
    return model.model_validate(fields)


async def _read_parts(request: Request) -> list[tuple[str, str | bytes]]:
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
