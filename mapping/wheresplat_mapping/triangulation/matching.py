"""Keypoint matches between neighbouring views, checked against the given poses."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from torch import Tensor

from wheresplat.arrays import Floats, Ints, Mask
from wheresplat.features import Features
from wheresplat.geometry.viewpoints import Viewpoints, dot, unit
from wheresplat_mapping.options import TriangulationOptions
from wheresplat_mapping.progress import Progress, reported

MAX_AXIS_DEGREES = 90
NEARBY_VIEWS = 1000  # by position alone, among which a view's neighbours are sought
MAX_NEIGHBOURS, SURE_NEIGHBOURS = 200, 16  # the latter are taken to overlap it, linked or not
LINK_SHARE = 0.15  # of a pair's matches, that fit the poses; photos of different places score less
LINK_STEPS = 3


@dataclass(frozen=True, eq=False)
class Matches:
    partners: list[dict[int, Ints]]  # view -> other view -> each keypoint's match there, or -1
    overlapping: list[Ints]  # view -> the views that may show the same surfaces
    agreement: float  # the share of the nearest neighbours' matches that fit the poses


def match_views(
    viewpoints: Viewpoints,
    features: list[Features],
    options: TriangulationOptions,
    progress: Progress,
) -> Matches:
    ranks: dict[tuple[int, int], int] = {}
    nearest = _nearest_views(viewpoints)
    for a, others in enumerate(nearest):
        for rank, b in enumerate(others[: max(options.neighbour_ranks)].tolist(), 1):
            if rank in options.neighbour_ranks:
                pair = min(a, b), max(a, b)
                ranks[pair] = min(rank, ranks.get(pair, rank))
    partners: list[dict[int, Ints]] = [{} for _ in features]
    shares = []
    links: list[set[int]] = [set() for _ in features]
    for a, b in reported(sorted(ranks), "Matching photos", progress):
        in_a, in_b = _mutual_neighbours(features[a].descriptors, features[b].descriptors)
        errors = _epipolar_errors(
            viewpoints[a], features[a].pixels[in_a], viewpoints[b], features[b].pixels[in_b]
        )
        fits = errors < options.epipolar_px
        share = fits.sum() / max(1, len(fits))
        if ranks[a, b] == 1:
            shares.append(share)
        for view, other, mine, theirs in ((a, b, in_a, in_b), (b, a, in_b, in_a)):
            partners[view][other] = np.full(len(features[view].pixels), -1, np.int16)
            partners[view][other][mine[fits]] = theirs[fits]
            if share > LINK_SHARE:
                links[view].add(other)
    overlapping = [_linked(links, view, others) for view, others in enumerate(nearest)]
    return Matches(partners, overlapping, float(np.median(shares)) if shares else 0.0)


def _nearest_views(viewpoints: Viewpoints) -> list[Ints]:
    """Each view's others that look the same way, by distance (in median distances) plus angle."""
    tree, forward, nearest = KDTree(viewpoints.centres), viewpoints.forward, []
    for view, centre in enumerate(viewpoints.centres):
        distances, others = np.atleast_1d(*tree.query(centre, min(NEARBY_VIEWS, len(forward))))
        angles = np.arccos((forward[others] @ forward[view]).clip(-1, 1))
        typical = np.median(distances[:100])  # of the neighbourhood, not of a whole site
        order = np.argsort(distances / max(typical, 1e-9) + 2 * angles, kind="stable")
        facing = (angles < np.radians(MAX_AXIS_DEGREES)) & (others != view)
        nearest.append(others[order[facing[order]][:MAX_NEIGHBOURS]])
    return nearest


def _linked(links: list[set[int]], view: int, nearest: Ints) -> Ints:
    """By its pose, a photo in the next room sees all that this one does. Only matches show the
    wall between them."""
    reached = {view}
    for _ in range(LINK_STEPS):
        reached = reached.union(*(links[other] for other in reached))
    linked: Mask = np.isin(nearest, list(reached)) | (np.arange(len(nearest)) < SURE_NEIGHBOURS)
    return nearest[linked]


def _mutual_neighbours(a: Tensor, b: Tensor) -> tuple[Ints, Ints]:
    if min(len(a), len(b)) == 0:
        return np.empty(0, int), np.empty(0, int)
    similarity = a.float() @ b.float().T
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
