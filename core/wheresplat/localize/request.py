"""What a client may send with a photo. The CLI's options and HTTP's forms are these fields.

Each is given as text, or as the value that the text stands for, in the client's own convention.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Annotated, Any, Self

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    WithJsonSchema,
)

from wheresplat.arrays import Floats
from wheresplat.errors import InputError
from wheresplat.geometry import Camera, Pose
from wheresplat.geometry.camera import as_camera
from wheresplat.geometry.conventions import Convention
from wheresplat.localize.client import Client
from wheresplat.localize.hints import (
    Hints,
    Prior,
    read_anchors,
    read_convention,
    read_gravity,
    read_pixels,
    read_placement,
    read_prior,
)
from wheresplat.localize.localizer import Localizer
from wheresplat.localize.reply import Reply
from wheresplat.localize.result import Localized, Result, vector
from wheresplat.localize.rig import Shot


def from_text(read: Callable[[Any], Any]) -> PlainValidator:
    return PlainValidator(read, json_schema_input_type=str)


AS_FILE = WithJsonSchema({"type": "string", "format": "binary"})
# A client sends the same camera again and again, and checking its lens takes a while.
CameraField = Annotated[Camera, from_text(lru_cache(maxsize=32)(as_camera))]
PoseField = Annotated[Pose, from_text(read_placement)]
PriorField = Annotated[Prior, from_text(read_prior)]
ConventionField = Annotated[
    Convention,
    BeforeValidator(read_convention),
    Field(description="The axes of poses, both ways."),
]

CAMERA = "'MODEL width height params...', such as 'PINHOLE 640 480 525 525 320 240'."
PRIOR = "'x y z radius': a ball that holds the camera, in the convention's world axes."


class Request(BaseModel):
    # A misspelt `convention` that was ignored would give a pose in the wrong axes.
    model_config = ConfigDict(extra="forbid", frozen=True, arbitrary_types_allowed=True)

    convention: ConventionField = Convention.OPENCV
    timestamp: str | None = Field(None, max_length=64, description="Echoed, as text.")

    @classmethod
    def read(cls, fields: Mapping[str, Any]) -> Self:
        """Raises InputError, naming the first bad field."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise InputError(first_mistake(error.errors())) from None

    @cached_property
    def client(self) -> Client:
        return Client(self.convention)

    def reply(self, result: Result) -> Reply:
        reply = self.client.reply(result)
        if self.timestamp is not None:
            reply["timestamp"] = self.timestamp
        return reply


class PhotoRequest(Request):
    """For one photo, whether or not its map is known."""

    camera: CameraField | None = Field(None, description=f"{CAMERA} Estimated if left out.")
    # Never a path, which over HTTP would name a file of the server's.
    mask: Annotated[bytes | np.ndarray, AS_FILE] | None = Field(
        None, description="An image, black where the photo is to be ignored."
    )
    gravity: Annotated[Floats, from_text(read_gravity)] | None = Field(
        None, description="'x y z': down, in the convention's camera axes."
    )
    tracking_pose: PoseField | None = Field(
        None, description="'x y z qx qy qz qw': the camera in the client's own frame, in metres."
    )
    anchors: Annotated[Floats, from_text(read_anchors)] | None = Field(
        None, description="'x y z x y z ...': points of the map, to give back in that frame."
    )
    pixels: Annotated[Floats, from_text(read_pixels)] | None = Field(
        None, description="'x y x y ...': pixels of the photo to turn into points of the map."
    )

    @cached_property
    def client(self) -> Client:
        return Client(self.convention, tracking_pose=self.tracking_pose, anchors=self.anchors)

    def reply_in(self, localizer: Localizer, result: Result) -> Reply:
        """With the points at `pixels`, which takes the map that the photo was found in."""
        reply = self.reply(result)
        if isinstance(result, Localized) and self.pixels is not None:
            assert reply["status"] == "localized"
            found = localizer.lift(result.camera, result.cam_from_world, self.pixels)
            points = self.convention.swap_world(found)
            reply["points"] = [vector(p) if np.isfinite(p).all() else None for p in points]
        return reply


class MapRequest(PhotoRequest):
    """For one photo in a named map, so it may hold places in that map."""

    prior: PriorField | None = Field(None, description=PRIOR)
    previous: PoseField | None = Field(
        None, description="'x y z qx qy qz qw': the last reply's pose, to track from."
    )
    previous_camera: CameraField | None = Field(
        None, description="The last reply's camera, to track with if no `camera` is sent."
    )

    @property
    def hints(self) -> Hints:
        prior, gravity = self.client.prior(self.prior), self.client.gravity(self.gravity)
        return {"prior": prior, "gravity": gravity, "mask": self.mask}

    def localize(self, localizer: Localizer, image: bytes) -> Result:
        self.client.check_units(localizer.map.name, localizer.map.units)
        previous = self.client.previous(self.previous, self.previous_camera)
        return localizer.localize(image, self.camera, previous=previous, **self.hints)


class RigRequest(Request):
    """For several photos with known relative poses."""

    camera: list[CameraField] = Field(description=f"One for each image, or one for all. {CAMERA}")
    rig_pose: list[PoseField] = Field(
        min_length=1,
        description="'x y z qx qy qz qw' for each image: its camera in the rig, in metres.",
    )
    prior: PriorField | None = Field(None, description=PRIOR)

    @cached_property
    def client(self) -> Client:
        return Client(self.convention, tracking_pose=self.rig_pose[0])

    def localize(self, localizer: Localizer, images: Sequence[bytes]) -> Result:
        count = len(images)
        if len(self.rig_pose) != count or len(self.camera) not in (1, count):
            raise InputError(
                f"{count} images need {count} of `rig_pose`, and one `camera` each or one for "
                f"all; got {len(self.rig_pose)} and {len(self.camera)}"
            )
        self.client.check_units(localizer.map.name, localizer.map.units)
        cameras = self.camera * (count // len(self.camera))
        poses = map(self.convention.from_client, self.rig_pose)
        shots = [Shot(*parts) for parts in zip(images, cameras, poses, strict=True)]
        return localizer.localize_rig(shots, prior=self.client.prior(self.prior))

    def reply(self, result: Result) -> Reply:
        reply = super().reply(result)
        if reply["status"] == "localized":
            reply["map_from_rig"] = reply.pop("map_from_tracking")
        return reply


def first_mistake(errors: Sequence[Mapping[str, Any]]) -> str:
    """Of those that pydantic lists."""
    where = ".".join(str(part)[:40] for part in errors[0]["loc"]) or "the request"
    return f"{where}: {errors[0]['msg'].removeprefix('Value error, ')}"
