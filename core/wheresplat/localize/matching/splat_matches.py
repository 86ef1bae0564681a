"""Keypoints matched with the splat: with its descriptor field, and with renders at a rough pose.

The field covers surfaces that have no landmark. Their depth may be a guess, but that serves for a
first pose, so trust plays no part here.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from wheresplat.arrays import Floats, Ints, Mask, Pixels
from wheresplat.features import Extractor
from wheresplat.features.base import DESCRIPTOR_SIZES, centred
from wheresplat.geometry.picture import lookup
from wheresplat.kernels.matches import Matches
from wheresplat.localize.matching.matches import view_of
from wheresplat.localize.options import LocalizeOptions, Source
from wheresplat.localize.pose.estimate import Estimate
from wheresplat.maps.index import DescriptorIndex, make_index
from wheresplat.maps.map import Map
from wheresplat.maps.splat_view import SplatView
from wheresplat.splats.field import SIZE, decode

MIN_OPACITY = 0.3  # of a Gaussian whose descriptor is indexed
INDEXED_PER_LANDMARK, MIN_INDEXED, MAX_INDEXED = 2, 30_000, 250_000  # Gaussians, by their markers
IN_VIEW = 4000  # Gaussians that are matched at a rough pose
FAR_RATIO = 2.0  # of the distance to the furthest inlier
BLOCK = 64  # keypoints compared at a time, whose similarities stay in the cache
REACH = 0.2  # focal lengths from where a rough pose expects it, at which a match loses...
REACH_PENALTY = 0.1  # ...this much similarity


class Keypoints(NamedTuple):
    pixels: Floats  # (N, 2) in the picture
    descriptors: Tensor  # (N, D) centred
    scale: float  # and the roll in degrees, of the picture as the extractor saw it
    degrees: float


def find_keypoints(
    extractor: Extractor, grey: Pixels, usable: Mask, scale: float, degrees: float, count: int
) -> Keypoints:
    view = view_of(grey, scale, degrees, 1)
    found = extractor(view.grey, count)
    pixels = found.pixels @ view.warp[:, :2].T + view.warp[:, 2]
    rows = np.flatnonzero(lookup(usable, pixels))
    return Keypoints(pixels[rows], centred(found.descriptors[rows]), scale, degrees)


class SplatIndex:
    """Descriptors at points. Unless warmed up it is built on first use, which may never come."""

    def __init__(self, read: Callable[[], tuple[Floats, Floats]], device: torch.device) -> None:
        self._read, self._device = read, device

    def match(self, keypoints: Keypoints, focal: float) -> Matches:
        points = self._table[1]
        if not len(points) or not len(keypoints.pixels):
            return _as_matches(np.empty((0, 2)), np.empty(0, int), points, focal)
        similarities, rows = self._index.search(keypoints.descriptors, 1)
        order = np.argsort(-similarities[:, 0], kind="stable")
        order = order[rows[order, 0] >= 0]
        return _as_matches(keypoints.pixels[order], rows[order, 0], points, focal)

    def match_in_view(
        self, keypoints: Keypoints, estimate: Estimate, usable: Mask, seen: Floats
    ) -> Matches:
        """With only the first few that this pose puts in the picture, and not far behind the
        points that it has `seen`."""
        descriptors, points = self._table
        rows, centre = (
            np.flatnonzero(lookup(usable, estimate.project(points))),
            estimate.cam_from_map.centre,
        )
        reach = FAR_RATIO * np.linalg.norm(seen - centre, axis=1).max()
        rows = rows[np.linalg.norm(points[rows] - centre, axis=1) < reach][:IN_VIEW]
        chosen = centred(torch.from_numpy(descriptors[rows]).to(self._device))
        return _match_nearby(keypoints, chosen, points[rows], estimate)

    def build(self) -> None:
        if len(self._table[1]):
            _ = self._index

    @cached_property
    def _table(self) -> tuple[Floats, Floats]:
        return self._read()

    @cached_property
    def _index(self) -> DescriptorIndex:
        return make_index(self._table[0], self._device)


def splat_indexes(
    site: Map, device: torch.device, options: LocalizeOptions
) -> dict[Source, SplatIndex]:
    """Those that the map has, and that the options allow."""
    indexes, rendered = {}, site.rendered
    if rendered and options.refinement.render:
        indexes[Source.RENDERS] = SplatIndex(
            lambda: (rendered.descriptors, site.points[rendered.owners]), device
        )
    if site.field is not None and DESCRIPTOR_SIZES[site.features] == SIZE and options.policy.field:
        indexes[Source.FIELD] = SplatIndex(
            partial(_read_field, site, options.matching.by_marker), device
        )
    return indexes


def indexes_nbytes(site: Map) -> int:
    """Roughly, once they are built: each holds its descriptors twice."""
    rendered = 2 * site.rendered.descriptors.nbytes if site.rendered else 0
    field = 0 if site.field is None else site.field.nbytes + 2 * 4 * SIZE * _field_rows(site)
    return rendered + field


def _field_rows(site: Map) -> int:
    most = np.clip(INDEXED_PER_LANDMARK * len(site.points), MIN_INDEXED, MAX_INDEXED)
    return min(int(most), len(site.gaussians))


def _read_field(site: Map, by_marker: bool) -> tuple[Floats, Floats]:
    assert site.field is not None
    gaussians = site.gaussians
    rows = (gaussians.opacity_logits.sigmoid() > MIN_OPACITY).nonzero()[:, 0]
    merits = gaussians.marker_logits[rows] if by_marker else rows.double() * 0.618034 % 1
    rows = rows[merits.argsort(descending=True, stable=True)[: _field_rows(site)]]
    descriptors = centred(F.normalize(decode(site.field[rows])))
    return descriptors.numpy(), gaussians.means[rows].double().numpy()


def match_render(
    extractor: Extractor, keypoints: Keypoints, view: SplatView, estimate: Estimate
) -> Matches:
    alike = keypoints.scale, keypoints.degrees, len(keypoints.pixels)
    rendered = find_keypoints(extractor, view.grey, view.depths > 0, *alike)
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
    theirs = torch.cat([descriptors, theirs], 1).T
    blocks = (block @ theirs for block in ours.split(BLOCK))
    bests, theirs_bests = zip(*((s.amax(1), s.amax(0)) for s in blocks), strict=True)
    # A mutual pair's best similarities are one value. argmax is not vectorized, where amax is.
    best, best_of_theirs = torch.cat(bests), torch.stack(theirs_bests).amax(0)
    _, rows, columns = np.intersect1d(best.cpu(), best_of_theirs.cpu(), return_indices=True)
    return _as_matches(keypoints.pixels[rows[::-1]], columns[::-1], points, focal)


def _as_matches(pixels: Floats, rows: Ints, points: Floats, focal: float) -> Matches:
    """Their `landmarks` are rows of these points, and not the map's landmarks."""
    ids = np.array(rows, np.int32).reshape(-1, 1)
    return Matches(np.ascontiguousarray(pixels), ids, points[ids], np.full(ids.shape, 1 / focal))
