"""A map's parts. All are in the map's own frame, where the median depth seen is 1."""

import dataclasses
from dataclasses import dataclass

from torch import Tensor

from wheresplat.arrays import Floats, Ints
from wheresplat.geometry import Camera, Pose, Similarity
from wheresplat.geometry.earth import Georeference
from wheresplat.maps.record import Record
from wheresplat.splats import Gaussians


@dataclass(frozen=True, eq=False)
class Keyframe:
    """A mapping photo, undistorted and in grey."""

    name: str
    camera: Camera  # PINHOLE
    cam_from_map: Pose
    jpeg: bytes  # empty in a compact map, where the splat is rendered in its place
    source: Camera  # of the original photo, as stored


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Key Gaussians, pinned to triangulated points."""

    gaussians: Ints  # (L,) rows of the map's Gaussians
    normals: Floats  # (L, 3) of the surface
    covariances: Floats  # (L, 3, 3) of the position
    descriptors: Floats  # (D, size), of unit length; a landmark has one or more
    owners: Ints  # (D,) the landmark of each descriptor


@dataclass(frozen=True, eq=False)
class RenderedDescriptors:
    """How landmarks look in renders from where no photo was taken."""

    descriptors: Floats  # (R, size), each without its render's mean, and then of unit length
    owners: Ints  # (R,) the landmark of each


@dataclass(frozen=True, eq=False)
class Observations:
    """Where landmarks appear in keyframes, to a fraction of a pixel. Sorted by landmark."""

    landmarks: Ints  # (O,)
    keyframes: Ints  # (O,)
    pixels: Floats  # (O, 2)


@dataclass(frozen=True, eq=False)
class MapParts:
    """What a map file holds."""

    gaussians: Gaussians
    landmarks: Landmarks
    observations: Observations
    keyframes: tuple[Keyframe, ...]
    features: str  # the extractor: "xfeat" or "sift"
    weights: dict[str, Tensor]  # the extractor's
    world_from_map: Similarity  # to the frame of the user's capture
    units: str  # the world's: "metres" or "arbitrary"
    earth: Georeference | None = None  # where the world is on the Earth, if that is known
    record: Record = dataclasses.field(default_factory=lambda: Record())
    name: str = ""  # the file's stem, once loaded
    version: str = ""  # a hash of the file's content, once loaded
    background: Tensor | None = None  # (9, 3) harmonics of what shows through the splat
    field: Tensor | None = None  # (N, 32) a coded descriptor for each Gaussian; not with SIFT
    trust: Tensor | None = None  # (N,) in [0, 1]: how well the photos fix each Gaussian
    rendered: RenderedDescriptors | None = None
    decoder: dict[str, Tensor] | None = None  # that gives `field`, and is stored in its place
