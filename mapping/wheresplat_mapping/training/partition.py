"""Splitting a large site into blocks of views that see the same things."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.spatial import KDTree

from wheresplat.arrays import Floats, Ints
from wheresplat_mapping.options import TrainingOptions
from wheresplat_mapping.triangulation import Tracks

NEAR_VIEWS, NEAR_TIE = 8, 1e-3  # in shared tracks: a view that shares none still joins a block
NEAR_TRACKS = 24  # that vote on a track's block, so that borders are smooth
OVERLAP_SHARE = 0.15  # of a view's tracks: a block that owns so many also trains on that view


@dataclass(frozen=True, eq=False)
class Partition:
    views: list[Ints]  # of each block; a view near a border is in several
    owners: Ints  # (T,) the block that draws each track and its surroundings


def partition(tracks: Tracks, centres: Floats, options: TrainingOptions) -> Partition:
    """Blocks have up to `block_views` views besides their overlap, unless all show one place."""
    ones = np.ones(len(tracks.views), np.float32)
    seen = csr_array((ones, (tracks.tracks, tracks.views)), shape=(len(tracks), len(centres)))
    groups = _group(seen.T @ seen + _near_ties(centres), options)
    votes = seen @ _members(groups)
    near = KDTree(tracks.points).query(tracks.points, min(NEAR_TRACKS, len(tracks)))[1]
    # Only a block that sees a track may own it: its neighbours may be behind a wall.
    smoothed = (votes + _incidence(near, len(tracks)) @ votes) * (votes > 0)
    blocks, owners = np.unique(smoothed.argmax(axis=1), return_inverse=True)
    shares = (seen.T @ _members(owners)).toarray() / seen.sum(0).clip(1)[:, None]
    trains = (shares > OVERLAP_SHARE) | (groups[:, None] == blocks)
    return Partition([np.flatnonzero(column) for column in trains.T], owners)


def _group(ties: csr_array, options: TrainingOptions) -> Ints:
    """Each view's group, by average linkage: in each round, groups that prefer each other join."""
    groups = np.arange(ties.shape[0])
    while True:
        sizes, pairs = np.bincount(groups), coo_array(ties)
        (a, b), inner = pairs.coords, ties.diagonal()
        same_place = pairs.data > options.same_place * np.minimum(inner[a], inner[b])
        allowed = (a < b) & ((sizes[a] + sizes[b] <= options.block_views) | same_place)
        if not allowed.any():
            return groups
        a, b, strengths = a[allowed], b[allowed], pairs.data[allowed]
        ranks = np.argsort(np.argsort(-strengths / (sizes[a] * sizes[b])))
        best = np.full(len(sizes), len(ranks))
        np.minimum.at(best, np.concatenate([a, b]), np.tile(ranks, 2))
        mutual, joined = (best[a] == ranks) & (best[b] == ranks), np.arange(len(sizes))
        joined[b[mutual]] = a[mutual]
        joined = np.unique(joined, return_inverse=True)[1]
        groups, ties = joined[groups], _members(joined).T @ ties @ _members(joined)


def _near_ties(centres: Floats) -> csr_array:
    near = _incidence(
        KDTree(centres).query(centres, min(NEAR_VIEWS, len(centres)))[1], len(centres)
    )
    return NEAR_TIE * (near + near.T)


def _members(labels: Ints) -> csr_array:
    return _incidence(labels[:, None], labels.max() + 1)


def _incidence(columns: Ints, width: int) -> csr_array:
    """Row i has ones in `columns[i]`."""
    starts = np.arange(len(columns) + 1) * columns.shape[1]
    return csr_array(
        (np.ones(columns.size, np.float32), columns.ravel(), starts), (len(columns), width)
    )
