"""Keypoint matches between neighbouring views, checked against the given poses."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from wheresplat.arrays import Floats, Ints, Mask
from wheresplat.features import Features
from wheresplat.geometry.viewpoints import Viewpoints, dot, unit
from wheresplat_mapping.progress import Progress, reported

# A view is matched with its nearest neighbours, and with a few further off for their parallax.
NEIGHBOUR_RANKS = (1, 2, 3, 4, 6, 9, 14, 22, 36)
MAX_AXIS_DEGREES = 90
EPIPOLAR_PX = 4.0


@dataclass(frozen=True, eq=False)
class Matches:
    partners: list[dict[int, Ints]]  # view -> other view -> each keypoint's match there, or -1
    agreement: float  # the share of the nearest neighbours' matches that fit the poses


def nearest_views(viewpoints: Viewpoints, view: int) -> Ints:
    """The other views that look the same way, by distance (in median distances) plus angle."""
    distances = np.linalg.norm(viewpoints.centres - viewpoints.centres[view], axis=1)
    angles = np.arccos((viewpoints.forward @ viewpoints.forward[view]).clip(-1, 1))
    typical = np.median(np.sort(distances)[:100])  # of the neighbourhood, not of a whole site
    order: Ints = np.argsort(distances / max(typical, 1e-9) + 2 * angles, kind="stable")
    facing: Mask = angles[order] < np.radians(MAX_AXIS_DEGREES)
    return order[facing & np.not_equal(order, view)]


def match_views(viewpoints: Viewpoints, features: list[Features], progress: Progress) -> Matches:
    ranks: dict[tuple[int, int], int] = {}
    for a in range(len(features)):
        for rank, b in enumerate(nearest_views(viewpoints, a).tolist()[: NEIGHBOUR_RANKS[-1]], 1):
            if rank in NEIGHBOUR_RANKS:
                pair = min(a, b), max(a, b)
                ranks[pair] = min(rank, ranks.get(pair, rank))
    partners: list[dict[int, Ints]] = [{} for _ in features]
    shares = []
    for a, b in reported(sorted(ranks), "Matching photos", progress):
        in_a, in_b = _mutual_neighbours(features[a].descriptors, features[b].descriptors)
        errors = _epipolar_errors(
            viewpoints[a], features[a].pixels[in_a], viewpoints[b], features[b].pixels[in_b]
        )
        fits = errors < EPIPOLAR_PX
        if ranks[a, b] == 1:
            shares.append(fits.sum() / max(1, len(fits)))
        for view, other, mine, theirs in ((a, b, in_a, in_b), (b, a, in_b, in_a)):
            partners[view][other] = np.full(len(features[view].pixels), -1, np.int16)
            partners[view][other][mine[fits]] = theirs[fits]
    return Matches(partners, float(np.median(shares)) if shares else 0.0)


def _mutual_neighbours(a: Tensor, b: Tensor) -> tuple[Ints, Ints]:
    if min(len(a), len(b)) == 0:
        return np.empty(0, int), np.empty(0, int)
    similarity = a @ b.T
    # amax is vectorized where argmax is not, so only the mutual rows are searched.
    best_of_a, best_of_b = similarity.amax(1), similarity.amax(0)
    mutual = np.intersect1d(best_of_a.cpu().numpy(), best_of_b.cpu().numpy(), return_indices=True)
    in_a, in_b = mutual[1:]
    real = (similarity[in_a, in_b] == best_of_a[in_a]).cpu().numpy()
    return in_a[real], in_b[real]


def _epipolar_errors(a: Viewpoints, in_a: Floats, b: Viewpoints, in_b: Floats) -> Floats:
    """How far, in b's pixels, b's rays pass from the planes through a's rays and both centres."""
    planes = unit(np.cross(b.centres - a.centres, a.rays(in_a)))
    errors: Floats = np.abs(dot(planes, b.rays(in_b))) * b.focals
    return errors
