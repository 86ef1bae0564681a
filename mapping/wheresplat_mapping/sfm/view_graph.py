"""The matches between images, and those of them that two-view geometry confirms."""

from collections.abc import Sequence

import numpy as np

from wheresplat.arrays import Ints
from wheresplat_mapping.progress import Progress, reported
from wheresplat_mapping.sfm.colmap import Geometries, colmap_camera, pycolmap
from wheresplat_mapping.sfm.images import SfmImage
from wheresplat_mapping.sfm.matching import match
from wheresplat_mapping.sfm.pairs import Pair
from wheresplat_mapping.sfm.threads import in_threads

MIN_INLIERS = 15
MAX_ERROR_PX = 3.0
MAX_TRIALS = 1000
STILL_PX = 1.0  # what moves less between two images is a bumper, a time stamp or the same photo
NO_PARALLAX = pycolmap.TwoViewGeometryConfiguration.PLANAR_OR_PANORAMIC


class ViewGraph:
    def __init__(self, images: Sequence[SfmImage]) -> None:
        self.images = images
        self.matches: dict[Pair, Ints] = {}  # (M, 2) keypoints
        self.geometries: Geometries = {}  # only of the pairs that overlap

    def add(self, pairs: set[Pair], progress: Progress) -> int:
        """Match the pairs not yet tried. Returns how many of them overlap."""
        new, before = sorted(pairs - self.matches.keys()), len(self.geometries)
        for pair in reported(new, "Matching for poses", progress):  # torch has its own threads
            self.matches[pair] = self._match(pair)
        verified = in_threads(self._verify, new, "Checking matches", progress)
        for pair, geometry in zip(new, verified, strict=True):
            if len(geometry.inlier_matches) >= MIN_INLIERS:
                self.geometries[pair] = geometry
        return len(self.geometries) - before

    def lacks_parallax(self) -> bool:
        flat = sum(geometry.config == NO_PARALLAX for geometry in self.geometries.values())
        return flat > len(self.geometries) / 2

    def _match(self, pair: Pair) -> Ints:
        a, b = (self.images[index] for index in pair)
        rows = match(a.descriptors, b.descriptors)
        moves = np.linalg.norm(a.pixels[rows[:, 0]] - b.pixels[rows[:, 1]], axis=1)
        moved: Ints = rows[moves > STILL_PX].astype(np.uint32)
        return moved

    def _verify(self, pair: Pair) -> pycolmap.TwoViewGeometry:
        a, b = (self.images[index] for index in pair)
        ransac = {"random_seed": 0, "max_error": MAX_ERROR_PX, "max_num_trials": MAX_TRIALS}
        options = pycolmap.TwoViewGeometryOptions(min_num_inliers=MIN_INLIERS, ransac=ransac)
        return pycolmap.estimate_two_view_geometry(
            colmap_camera(a), a.pixels, colmap_camera(b), b.pixels, self.matches[pair], options
        )
