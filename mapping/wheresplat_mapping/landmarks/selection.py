"""Choosing the tracks that become key Gaussians and landmarks, and describing them."""

from dataclasses import replace
from typing import Any

import numpy as np

from wheresplat.arrays import Floats, Ints
from wheresplat.geometry.picture import rank_in_cell
from wheresplat.geometry.viewpoints import dot, unit
from wheresplat.maps.map import Map
from wheresplat.maps.parts import Landmarks, Observations, RenderedDescriptors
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


def select_landmarks(site: Map, tracks: Tracks, count: int, options: LandmarkOptions) -> Map:
    """Landmark i of the map, and its Gaussian, are track i's."""
    markers = site.gaussians.marker_logits[: len(tracks)].sigmoid().numpy()
    return with_landmarks(site, best_tracks(tracks, count, markers if options.by_marker else 1.0))


def with_landmarks(site: Map, rows: Ints) -> Map:
    """Only these, which are in rising order."""

    def owned(owners: Ints, *arrays: Floats | Ints) -> list[Any]:
        kept = np.isin(owners, rows)
        return [np.searchsorted(rows, owners[kept]), *(array[kept] for array in arrays)]

    old, rendered = site.landmarks, site.rendered
    owners, descriptors = owned(old.owners, old.descriptors)
    surfaces = old.gaussians[rows], old.normals[rows], old.covariances[rows]
    if rendered:
        rendered = RenderedDescriptors(*owned(rendered.owners, rendered.descriptors)[::-1])
    return replace(
        site,
        landmarks=Landmarks(*surfaces, descriptors, owners),
        observations=Observations(*owned(*vars(site.observations).values())),
        rendered=rendered if rendered and len(rendered.owners) else None,
    )


def describe_tracks(geometry: Geometry, options: LandmarkOptions) -> tuple[Landmarks, Observations]:
    """Every track as a landmark, on the Gaussian of its own row."""
    tracks, rows = geometry.tracks, np.arange(len(geometry.tracks))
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
