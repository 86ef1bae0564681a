"""What every capture format is read into."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from wheresplat.geometry import Camera, Pose


@dataclass(frozen=True, eq=False)
class Frame:
    name: str  # relative to the folder of photos, with forward slashes
    path: Path
    camera: Camera  # for the file's stored size
    cam_from_world: Pose


@dataclass(frozen=True, eq=False)
class Capture:
    frames: tuple[Frame, ...]  # sorted by name
    notes: tuple[str, ...]  # what was left out and why, to show to the user


@dataclass(frozen=True, eq=False)
class View:
    """A photo as a model lists it, before its file is found."""

    name: str
    camera_id: int
    cam_from_world: Pose
