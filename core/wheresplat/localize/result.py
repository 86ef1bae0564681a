"""What a query answers. `to_dict` is the reply of the CLI and of HTTP alike."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from typing import cast

from wheresplat.arrays import Floats
from wheresplat.geometry import Camera, Pose
from wheresplat.geometry.conventions import Convention
from wheresplat.geometry.earth import Georeference
from wheresplat.localize.reply import (
    CameraSource,
    Earth,
    LocalizedReply,
    NotLocalizedReply,
    Placement,
    Vector,
)


class Reason(StrEnum):
    POOR_IMAGE = "poor_image"
    UNKNOWN_PLACE = "unknown_place"
    AMBIGUOUS = "ambiguous"
    WEAK_GEOMETRY = "weak_geometry"


@dataclass(frozen=True)
class MapIdentity:
    name: str
    version: str  # a hash of the map's content
    units: str  # "metres" or "arbitrary"


@dataclass(frozen=True, eq=False)
class Localized:
    map: MapIdentity
    cam_from_world: Pose  # in the frame of the user's capture
    covariance: Floats  # (6, 6): position, then rotation about the world's axes
    inliers: int
    refined: bool
    confidence: float  # that the place is right, from 0.8 to 1
    camera: Camera  # in the pixels of the photo as sent
    camera_source: CameraSource
    unrefined_cam_from_world: Pose  # PnP's pose, to measure what refinement adds
    match_pixels: Floats  # (N, 2) where landmarks were found, in the photo as sent
    match_points: Floats  # (N, 3) those landmarks, in the user's frame
    earth: Georeference | None
    tracked: bool = False  # found from the previous pose, without matching
    timings_ms: dict[str, float] = field(default_factory=dict)

    def to_dict(self, axes: Convention = Convention.OPENCV) -> LocalizedReply:
        site, camera, covariance = self.map, self.camera, self.covariance
        if axes is Convention.UNITY:  # the only one that changes the world's axes
            covariance = axes.covariance_to_client(covariance)
        placed = placement(axes.to_client(self.cam_from_world))
        reply: LocalizedReply = {
            "status": "localized",
            "map": {"name": site.name, "version": site.version, "units": site.units},
            "position": placed["position"],
            "orientation": placed["orientation"],
            "convention": axes.value,
            "covariance": covariance.tolist(),
            "inliers": self.inliers,
            "refined": self.refined,
            "confidence": self.confidence,
            "tracked": self.tracked,
            "camera": {
                "model": camera.model,
                "width": camera.width,
                "height": camera.height,
                "params": list(camera.params),
                "source": self.camera_source,
            },
            "timings_ms": self.timings_ms,
        }
        if self.earth:
            reply["earth"] = cast(Earth, self.earth.place(self.cam_from_world))
        return reply


@dataclass(frozen=True, eq=False)
class NotLocalized:
    reason: Reason
    message: str
    candidates: tuple[Pose, ...] = ()  # the rival cam_from_world poses of an ambiguous photo
    timings_ms: dict[str, float] = field(default_factory=dict)

    def to_dict(self, axes: Convention = Convention.OPENCV) -> NotLocalizedReply:
        reply: NotLocalizedReply = {
            "status": "not_localized",
            "reason": self.reason.value,
            "message": self.message,
            "timings_ms": self.timings_ms,
        }
        if self.candidates:
            reply["candidates"] = [placement(axes.to_client(pose)) for pose in self.candidates]
        return reply


Result = Localized | NotLocalized


def placement(world_from_cam: Pose) -> Placement:
    w, x, y, z = world_from_cam.quaternion.tolist()
    return {
        "position": vector(world_from_cam.translation),
        "orientation": {"x": x, "y": y, "z": z, "w": w},
    }


def vector(point: Floats) -> Vector:
    x, y, z = point.tolist()
    return {"x": x, "y": y, "z": z}
