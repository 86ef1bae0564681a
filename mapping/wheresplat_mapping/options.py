"""What a build can be told. A stage's own options are for experiments, and have no flags. Where its
result is kept in the work folder, they are part of the key."""

from dataclasses import dataclass
from pathlib import Path

from wheresplat.errors import InputError
from wheresplat.geometry import Camera
from wheresplat_mapping.presets import PRESETS, Preset

CHOICES = {
    "preset": tuple(PRESETS),
    "features": ("auto", "xfeat", "sift"),
    "units": ("arbitrary", "metres"),
}


@dataclass(frozen=True, kw_only=True)
class SfmOptions:
    photo_keypoints: int = 5000
    video_keypoints: int = 2500
    sequential_gaps: tuple[int, ...] = (1, 2, 3)  # between matched images, in the order of names
    retrieved_pairs: int = 8  # for each image


@dataclass(frozen=True, kw_only=True)
class SplatImportOptions:
    """The search for viewpoints in a splat that comes with no cameras."""

    views: int = 45  # each is rendered twice, for parallax
    first_candidates: int = 270
    offspring: int = 90  # candidates in each later round


@dataclass(frozen=True, kw_only=True)
class TriangulationOptions:
    pixels_per_keypoint: int = 150
    max_keypoints: int = 8192
    # A view is matched with its nearest neighbours, and with a few further off for their parallax.
    neighbour_ranks: tuple[int, ...] = (1, 2, 3, 4, 6, 9, 14, 22, 36)
    epipolar_px: float = 4.0


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    stereo: bool = True  # or else depth is only interpolated between tracks, as `fast` does
    depth_weight: float = 3.0
    normal_weight: float = 0.1
    ncc_weight: float = 0.15
    round_trip_weight: float = 0.03
    varied_light: float = 0.045  # the `light_variation` over which lights are learned
    block_views: int = 150  # a larger site is trained in blocks of about so many
    # Of a group of views' inner ties: tied this much to another, it joins that at any size.
    same_place: float = 0.5


@dataclass(frozen=True, kw_only=True)
class LandmarkOptions:
    by_marker: bool = True  # or else by their tracks alone
    # A cosine: an observation further than this from the mean earns another descriptor.
    min_similarity: float = 0.8


@dataclass(frozen=True, kw_only=True)
class CompactionOptions:
    by_saliency: bool = True  # or else landmarks are only spread out
    # For each 100 photos or fewer:
    landmarks: int = 6_500
    decoder_steps: int = 600


@dataclass(frozen=True, kw_only=True)
class BuildOptions:
    preset: str | Preset = "default"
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

    sfm: SfmOptions = SfmOptions()
    splat_import: SplatImportOptions = SplatImportOptions()
    triangulation: TriangulationOptions = TriangulationOptions()
    training: TrainingOptions = TrainingOptions()
    landmarks: LandmarkOptions = LandmarkOptions()
    compaction: CompactionOptions = CompactionOptions()

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            value = getattr(self, name)
            if value not in choices and not (name == "preset" and isinstance(value, Preset)):
                raise InputError(f"{name} must be one of {', '.join(choices)}")
        for name in ("weights", "points", "splat", "work"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, Path(getattr(self, name)))
        if not 0 <= self.seed < 2**63:
            raise InputError("the seed must be a whole number from 0 to 2^63 - 1")
        if self.weights and self.features == "sift":
            raise InputError("SIFT takes no weights")
