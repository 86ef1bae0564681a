"""What every capture format is read into."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from wheresplat.geometry import Camera, Pose
from wheresplat.geometry.earth import Georeference


@dataclass(frozen=True, eq=False)
class Frame:
    name: str  # relative to the folder of photos, with forward slashes
    path: Path
    camera: Camera  # for the file's stored size
    cam_from_world: Pose
    mask: Path | None = None  # of the photo's shape; what is black in it is ignored


@dataclass(frozen=True, eq=False)
class Capture:
    frames: tuple[Frame, ...]  # sorted by name
    notes: tuple[str, ...]  # what was left out and why, to show to the user
    left_out: dict[str, str] = field(default_factory=dict)  # photo name -> why it is not a frame
    units: str = "arbitrary"  # or "metres", where the capture itself says so
    earth: Georeference | None = None


@dataclass(frozen=True, eq=False)
class View:
    """A photo as a model lists it, before its file is found."""

    name: str
    camera_id: int
    cam_from_world: Pose
