"""Choosing the tracks that become key Gaussians and landmarks, and describing them."""

import numpy as np

from wheresplat.arrays import Floats, Ints
from wheresplat.geometry.picture import rank_in_cell
from wheresplat.geometry.viewpoints import dot, unit
from wheresplat.maps.parts import Landmarks, Observations
from wheresplat.splats import Gaussians
from wheresplat_mapping.options import LandmarkOptions
from wheresplat_mapping.triangulation import Tracks
from wheresplat_mapping.triangulation.geometry import Geometry

SPREAD_CELL = 48  # px
BATCH = 50_000  # landmarks described at a time, which bounds the memory


def best_tracks(tracks: Tracks, count: int, markers: Floats | float = 1.0) -> Ints:
    """The best `count` tracks, spread out: each part of each photo chooses its best in rounds."""
    observed = np.bincount(tracks.tracks)
    detected = np.bincount(tracks.tracks, tracks.keypoints >= 0)
    quality = (markers * np.sqrt((observed - 1) * detected))[tracks.tracks]
    ranks = rank_in_cell(tracks.pixels, SPREAD_CELL, quality, tracks.views)
    best_rank = np.full(len(tracks), np.inf)
    np.minimum.at(best_rank, tracks.tracks, ranks + 1 / (1 + quality))
    return np.sort(np.argsort(best_rank, kind="stable")[:count])


def select_landmarks(
    geometry: Geometry, gaussians: Gaussians, count: int, options: LandmarkOptions
) -> tuple[Landmarks, Observations]:
    """Row i of `gaussians` is the key Gaussian of track i."""
    markers = gaussians.marker_logits[: len(geometry.tracks)].sigmoid().numpy()
    rows = best_tracks(geometry.tracks, count, markers if options.by_marker else 1.0)
    tracks = geometry.tracks.select(rows)
    detected = tracks.keypoints >= 0
    keypoints = geometry.keypoints.starts[tracks.views[detected]] + tracks.keypoints[detected]
    observed, seen = geometry.keypoints.descriptors, tracks.tracks[detected]
    batches = (seen // BATCH == batch for batch in np.unique(seen // BATCH))
    parts = [
        _summarize(observed[keypoints[b]].astype(np.float32), seen[b], options.min_similarity)
        for b in batches
    ]
    descriptors, owners = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(tracks.tracks, kind="stable")
    return (
        Landmarks(rows, tracks.normals, tracks.covariances, descriptors, owners),
        Observations(tracks.tracks[order], tracks.views[order], tracks.pixels[order]),
    )


def _summarize(observed: Floats, owners: Ints, min_similarity: float) -> tuple[Floats, Ints]:
    """Each landmark's mean descriptor, and a second for the observations that look unlike it."""
    means, landmarks = _means(observed, owners)
    unlike = dot(observed, means[np.searchsorted(landmarks, owners)]) < min_similarity
    others, their_landmarks = _means(observed[unlike], owners[unlike])
    return np.concatenate([means, others]), np.concatenate([landmarks, their_landmarks])


def _means(descriptors: Floats, owners: Ints) -> tuple[Floats, Ints]:
    order = np.argsort(owners, kind="stable")
    landmarks, starts = np.unique(owners[order], return_index=True)
    return unit(np.add.reduceat(descriptors[order], starts)), landmarks
