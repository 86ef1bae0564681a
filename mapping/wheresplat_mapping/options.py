"""What a build can be told."""

from dataclasses import dataclass
from pathlib import Path

from wheresplat.errors import InputError
from wheresplat.geometry import Camera
from wheresplat_mapping.presets import PRESETS

CHOICES = {
    "preset": tuple(PRESETS),
    "features": ("auto", "xfeat", "sift"),
    "units": ("arbitrary", "metres"),
}


@dataclass(frozen=True, kw_only=True)
class BuildOptions:
    preset: str = "default"
    compact: bool = False  # a map about a quarter of the size
    features: str = "auto"
    weights: Path | None = None  # XFeat's, instead of downloading them
    camera: Camera | None = None  # instead of the capture's
    points: Path | None = None  # a point cloud in the capture's frame, as seed geometry
    splat: Path | None = None  # a trained splat in the capture's frame, instead of training one
    units: str = "arbitrary"  # of the capture's poses
    work: Path | None = None  # where stages are kept afterwards
    device: str = "auto"
    seed: int = 0

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise InputError(f"{name} must be one of {', '.join(choices)}")
        for name in ("weights", "points", "splat", "work"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, Path(getattr(self, name)))
        if not 0 <= self.seed < 2**63:
            raise InputError("the seed must be a whole number from 0 to 2^63 - 1")
        if self.weights and self.features == "sift":
            raise InputError("SIFT takes no weights")
