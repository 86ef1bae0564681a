"""Keypoints matched with the splat: with its descriptor field, and with renders at a rough pose.

The field covers surfaces that have no landmark. Both sides' descriptors lose their mean first,
since a change of light moves them all alike.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from wheresplat.arrays import Floats, Ints
from wheresplat.features import Extractor
from wheresplat.geometry.picture import lookup
from wheresplat.kernels.matches import Matches
from wheresplat.localize.matching.matches import View
from wheresplat.localize.pose.estimate import Estimate
from wheresplat.localize.query import Query
from wheresplat.maps.index import DescriptorIndex, make_index
from wheresplat.maps.map import Map
from wheresplat.maps.splat_view import MIN_TRUST, SplatView
from wheresplat.splats.field import decode

MIN_OPACITY = 0.3  # of a Gaussian whose descriptor is indexed
INDEXED_PER_LANDMARK, MIN_INDEXED, MAX_INDEXED = 2, 30_000, 250_000  # Gaussians, by their markers
FIELD_SAMPLES = 5000  # of one render
REACH = 0.2  # focal lengths from where a rough pose expects it, at which a match loses...
REACH_PENALTY = 0.1  # ...this much similarity


class Keypoints(NamedTuple):
    pixels: Floats  # (N, 2) in the picture
    descriptors: Tensor  # (N, D) centred


def find_keypoints(extractor: Extractor, view: View, count: int) -> Keypoints:
    found = extractor(view.grey, count)
    return Keypoints(
        found.pixels @ view.warp[:, :2].T + view.warp[:, 2], _centred(found.descriptors)
    )


def query_keypoints(extractor: Extractor, query: Query, view: View, count: int) -> Keypoints:
    pixels, descriptors = find_keypoints(extractor, view, count)
    inside = np.flatnonzero(lookup(query.interior, pixels))
    return Keypoints(pixels[inside], descriptors[inside])


class FieldIndex:
    """It is built on first use, since most queries never need it."""

    def __init__(self, site: Map, device: torch.device, by_marker: bool) -> None:
        self._site, self._device, self._by_marker = site, device, by_marker

    def match(self, keypoints: Keypoints, focal: float) -> Matches:
        index, points = self._indexed
        if index is None or not len(keypoints.pixels):
            return _as_matches(np.empty((0, 2)), np.empty(0, int), points, focal)
        similarities, rows = index.search(keypoints.descriptors, 1)
        order = np.argsort(-similarities[:, 0], kind="stable")
        order = order[rows[order, 0] >= 0]
        return _as_matches(keypoints.pixels[order], rows[order, 0], points, focal)

    @cached_property
    def _indexed(self) -> tuple[DescriptorIndex | None, Floats]:
        site, gaussians = self._site, self._site.gaussians
        assert site.field is not None
        usable = gaussians.opacity_logits.sigmoid() > MIN_OPACITY
        usable &= True if site.trust is None else site.trust > MIN_TRUST
        rows = usable.nonzero()[:, 0]
        merits = gaussians.marker_logits[rows] if self._by_marker else rows * 0.618034 % 1
        count = int(np.clip(INDEXED_PER_LANDMARK * len(site.points), MIN_INDEXED, MAX_INDEXED))
        rows = rows[merits.argsort(descending=True, stable=True)[:count]]
        descriptors = _centred(F.normalize(decode(site.field[rows]))).numpy()
        index = make_index(descriptors, self._device) if len(rows) else None
        return index, gaussians.means[rows].double().numpy()


def match_field_view(keypoints: Keypoints, view: SplatView, estimate: Estimate) -> Matches:
    y, x = np.nonzero(view.depths)
    pixels = np.stack([x, y], 1)[np.argsort(np.arange(len(x)) * 0.618034 % 1)[:FIELD_SAMPLES]] + 0.5
    descriptors = _centred(view.describe(pixels))
    return _match_nearby(keypoints, descriptors, view.lift(pixels)[0], estimate)


def match_render(
    keypoints: Keypoints, rendered: Keypoints, view: SplatView, estimate: Estimate
) -> Matches:
    points, smooth = view.lift(rendered.pixels)
    rows = np.flatnonzero(smooth)
    return _match_nearby(keypoints, rendered.descriptors[rows], points[rows], estimate)


def _match_nearby(
    keypoints: Keypoints, descriptors: Tensor, points: Floats, estimate: Estimate
) -> Matches:
    """Mutual nearest neighbours, with a preference for those near where they are expected."""
    focal = float(estimate.camera.focal.mean())
    if not len(points) or not len(keypoints.pixels):
        return _as_matches(np.empty((0, 2)), np.empty(0, int), points, focal)
    ours, theirs = (
        descriptors.new_tensor((pixels - estimate.camera.principal_point) / (REACH * focal))
        for pixels in (keypoints.pixels, estimate.project(points))
    )
    # Minus the squared distance, as four more terms of the one product.
    ours = torch.cat([ours, ours.square().sum(1, True), torch.ones_like(ours[:, :1])], 1)
    theirs = torch.cat(
        [2 * theirs, -torch.ones_like(theirs[:, :1]), -theirs.square().sum(1, True)], 1
    )
    ours = torch.cat([keypoints.descriptors, REACH_PENALTY * ours], 1)
    similarities = ours @ torch.cat([descriptors, theirs], 1).T
    best, best_of_theirs = similarities.amax(1), similarities.amax(0)  # argmax is not vectorized
    _, rows, columns = np.intersect1d(best.cpu(), best_of_theirs.cpu(), return_indices=True)
    return _as_matches(keypoints.pixels[rows[::-1]], columns[::-1], points, focal)


def _as_matches(pixels: Floats, rows: Ints, points: Floats, focal: float) -> Matches:
    """Their `landmarks` are rows of these points, and not the map's landmarks."""
    ids = np.array(rows, np.int32).reshape(-1, 1)
    return Matches(np.ascontiguousarray(pixels), ids, points[ids], np.full(ids.shape, 1 / focal))


def _centred(descriptors: Tensor) -> Tensor:
    return F.normalize(descriptors - descriptors.mean(0))
