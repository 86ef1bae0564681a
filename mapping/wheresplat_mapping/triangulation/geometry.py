"""The first stage of a build: keypoints, tracks, and the map's own frame."""

from dataclasses import asdict, dataclass, replace
from itertools import pairwise

import numpy as np
import torch

from wheresplat.arrays import Floats, Ints
from wheresplat.errors import InputError
from wheresplat.features import Extractor, Features
from wheresplat.features.roll import extract_rolled
from wheresplat.geometry import Camera, Pose, Similarity
from wheresplat.maps.container import Container, flatten
from wheresplat_mapping.capture.views import Photos, Views
from wheresplat_mapping.options import TriangulationOptions
from wheresplat_mapping.progress import Progress, reported
from wheresplat_mapping.triangulation import Tracks, track_views
from wheresplat_mapping.triangulation.matching import match_views
from wheresplat_mapping.triangulation.pose_faults import likely_fault

MIN_TRACKS = 50
MIN_AGREEMENT = 0.15  # of neighbours' matches with the poses; wrong poses score under 0.1


@dataclass(frozen=True, eq=False)
class Keypoints:
    """Of all views, one view after another."""

    starts: Ints  # (views + 1,)
    pixels: Floats  # (K, 2)
    scores: Floats  # (K,)
    descriptors: Floats  # (K, size) float16

    def of_views(self, views: Ints) -> "Keypoints":
        spans = [np.arange(*self.starts[view : view + 2]) for view in views]
        starts, rows = np.cumsum([0, *map(len, spans)]), np.concatenate(spans)
        return Keypoints(starts, self.pixels[rows], self.scores[rows], self.descriptors[rows])


@dataclass(frozen=True, eq=False)
class Geometry:
    views: Views
    keypoints: Keypoints
    tracks: Tracks

    def part(self, views: Ints, observations: Ints) -> tuple["Geometry", Ints]:
        """These views (in rising order) with their observations; and the rows of its tracks."""
        tracks, rows = self.tracks.within(views, observations)
        return Geometry(self.views.select(views), self.keypoints.of_views(views), tracks), rows

    def pack(self) -> Container:
        frame = self.views.world_from_map
        header = {
            "cameras": [asdict(camera) for camera in self.views.cameras],
            "scale": frame.scale,
            "origin": frame.rigid.translation.tolist(),
        }
        return Container(header, flatten(keypoints=vars(self.keypoints), tracks=vars(self.tracks)))

    @staticmethod
    def unpack(packed: Container, photos: Photos) -> "Geometry":
        header = packed.header
        cameras = [Camera(**entry) for entry in header["cameras"]]
        return Geometry(
            Views(photos, cameras, _frame(header["scale"], np.array(header["origin"]))),
            Keypoints(**packed.section("keypoints")),
            Tracks(**packed.section("tracks")),
        )


def find_geometry(
    photos: Photos,
    extractor: Extractor,
    options: TriangulationOptions,
    device: torch.device,
    progress: Progress,
) -> Geometry:
    centres = np.array([photo.cam_from_world.centre for photo in photos.posed])
    origin = centres.mean(0)
    spread = float(np.linalg.norm(centres - origin, axis=1).mean())
    if not spread > 1e-12 * np.abs(centres).max():
        raise InputError("the photos were all taken from one spot; move sideways between them")
    cameras, features = _detect(photos, extractor, options, progress)
    keypoints, features = _pooled(features)
    views = Views(photos, cameras, _frame(spread, origin))
    matches = match_views(views.viewpoints, features, options, progress)
    if matches.agreement < MIN_AGREEMENT:
        if fault := likely_fault(views, features, options, MIN_AGREEMENT):
            raise InputError(f"the poses do not fit the photos, and seem to be {fault}")
        raise InputError(
            f"only {matches.agreement:.0%} of the matches between neighbouring photos fit their "
            "poses. The poses must be cam_from_world, with x right, y down and z forward; "
            "the camera must be the right one; and the photos must overlap"
        )
    tracks = track_views(views, features, matches, progress)
    if tracks is None or len(tracks) < MIN_TRACKS:
        raise InputError(
            f"only {len(tracks or ())} points could be triangulated. The photos need texture, "
            "overlap and sideways movement between them, and poses in OpenCV's axes"
        )
    depth = float(np.median(views.viewpoints[tracks.anchors].project(tracks.points)[1]))
    views = Views(photos, cameras, _frame(spread * depth, origin))
    return Geometry(views, keypoints, tracks.scaled(1 / depth))


def _detect(
    photos: Photos, extractor: Extractor, options: TriangulationOptions, progress: Progress
) -> tuple[list[Camera], list[Features]]:
    cameras, features, rolls = [], [], photos.upright_rolls()
    for view in reported(range(len(photos)), "Finding keypoints", progress):
        grey = photos.grey(view)
        cameras.append(grey.camera)
        count = min(options.max_keypoints, grey.pixels.size // options.pixels_per_keypoint)
        found = extract_rolled(extractor, grey.pixels, count, rolls[view])
        features.append(replace(found, descriptors=found.descriptors.half()))  # all are held
    return cameras, features


def _pooled(features: list[Features]) -> tuple[Keypoints, list[Features]]:
    """All keypoints, and the same features as slices of them, so that they are held only once."""
    starts = np.cumsum([0, *(len(found.pixels) for found in features)])
    pixels = np.concatenate([found.pixels for found in features])
    scores = np.concatenate([found.scores for found in features])
    descriptors = torch.cat([found.descriptors for found in features])
    spans = [slice(*span) for span in pairwise(starts.tolist())]
    return (
        Keypoints(starts, pixels, scores, descriptors.cpu().numpy()),
        [Features(pixels[span], scores[span], descriptors[span]) for span in spans],
    )


def _frame(scale: float, origin: Floats) -> Similarity:
    return Similarity(scale, Pose(np.eye(3), origin))
