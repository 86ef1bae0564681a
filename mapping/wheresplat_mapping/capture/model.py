"""What every capture format is read into."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

from wheresplat.geometry import Camera, Pose
from wheresplat.geometry.earth import Georeference
from wheresplat_mapping.capture.formats.cloud import Cloud
from wheresplat_mapping.capture.formats.splat import Splat


@dataclass(frozen=True)
class DepthFile:
    path: Path
    metres: float = 0.001  # of one step of an integer value; floating-point values are in metres


@dataclass(frozen=True, eq=False)
class PosedPhoto:
    name: str  # relative to the folder of photos, with forward slashes
    path: Path
    camera: Camera  # for the file's stored size
    cam_from_world: Pose
    masks: tuple[Path, ...] = ()  # of the photo's shape; what is black in any is ignored
    depth: DepthFile | None = None  # of the photo's shape


@dataclass(frozen=True, eq=False)
class Capture:
    photos: tuple[PosedPhoto, ...]  # sorted by name
    notes: tuple[str, ...]  # what was left out and why, to show to the user
    left_out: dict[str, str] = field(default_factory=dict)  # photo name -> why it is not among them
    units: str = "arbitrary"  # or "metres", where the capture itself says so
    earth: Georeference | None = None
    cloud: Cloud | None = None
    splat: Splat | None = None  # one that the user trained, which the map imports
    from_sfm: bool = False  # the poses are ours, in a frame that the user has never seen

    def with_splat(self, splat: Splat) -> Capture:
        notes = (*self.notes, *splat.notes, f"adopting the splat {splat.path}, without training")
        return replace(self, notes=notes, splat=splat, units=splat.units)
