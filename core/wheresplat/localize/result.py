"""What a query answers. `to_dict` is the reply of the CLI and of HTTP alike."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any, Literal

from wheresplat.arrays import Floats
from wheresplat.geometry import Camera, Pose
from wheresplat.geometry.earth import Georeference

CameraSource = Literal["request", "estimated"]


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
    camera: Camera  # in the pixels of the photo as sent
    camera_source: CameraSource
    unrefined_cam_from_world: Pose  # PnP's pose, to measure what refinement adds
    match_pixels: Floats  # (N, 2) where landmarks were found, in the photo as sent
    match_points: Floats  # (N, 3) those landmarks, in the user's frame
    earth: Georeference | None
    tracked: bool = False  # found from the previous pose, without matching
    timings_ms: dict[str, float] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        return {
            "status": "localized",
            "map": asdict(self.map),
            **placement(self.cam_from_world.inverse()),
            **({"earth": self.earth.place(self.cam_from_world)} if self.earth else {}),
            "convention": "opencv",
            "covariance": self.covariance.tolist(),
            "inliers": self.inliers,
            "refined": self.refined,
            "tracked": self.tracked,
            "camera": {
                **asdict(self.camera),
                "params": list(self.camera.params),
                "source": self.camera_source,
            },
            "timings_ms": self.timings_ms,
        }


@dataclass(frozen=True, eq=False)
class NotLocalized:
    reason: Reason
    message: str
    candidates: tuple[Pose, ...] = ()  # the rival cam_from_world poses of an ambiguous photo
    timings_ms: dict[str, float] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        rivals = {"candidates": [placement(pose.inverse()) for pose in self.candidates]}
        return {
            "status": "not_localized",
            "reason": self.reason.value,
            "message": self.message,
            **(rivals if self.candidates else {}),
            "timings_ms": self.timings_ms,
        }


Result = Localized | NotLocalized


def placement(world_from_cam: Pose) -> dict[str, dict[str, float]]:
    w, x, y, z = world_from_cam.quaternion.tolist()
    return {
        "position": vector(world_from_cam.translation),
        "orientation": {"x": x, "y": y, "z": z, "w": w},
    }


def vector(point: Floats) -> dict[str, float]:
    return dict(zip("xyz", point.tolist(), strict=True))
