"""Picking the Gaussians that can matter for a view, without looking at all the others."""

import numpy as np
import torch
from torch import Tensor

from wheresplat.arrays import Floats, Ints
from wheresplat.geometry import Camera, Pose
from wheresplat.splats.gaussians import Gaussians

ALL_UP_TO = 150_000  # Gaussians: so few are projected sooner than they are picked
LEAF = 64  # Gaussians in each of the smallest boxes
BRANCHES = 16  # boxes in each larger one
REACH = 4.0  # deviations, beyond which a Gaussian draws nothing
MARGIN_PX = 2.0  # by which the smallest Gaussian is blurred
FAR_QUANTILE, FAR_RATIO = 0.98, 1.15  # of the depths of what is seen, which a few outliers exceed
CURVE_BITS = 20  # for each axis


class Culler:
    """A tree of boxes over the Gaussians, which are sorted along a space-filling curve."""

    def __init__(
        self, gaussians: Gaussians, device: torch.device, all_up_to: int = ALL_UP_TO
    ) -> None:
        self.gaussians = gaussians.to(device)
        self._levels: list[Floats] = []  # (boxes, 6) centres and half sizes, the largest first
        if len(gaussians) <= all_up_to:
            return
        means = gaussians.means.numpy()
        self._order = np.argsort(_curve(means)).astype(np.int32)
        reach = REACH * gaussians.log_scales.amax(1).exp().numpy()[self._order, None]
        means = means.take(self._order, 0)
        low, high, group = means - reach, means + reach, LEAF
        while len(low) > BRANCHES:
            starts, group = np.arange(0, len(low), group), BRANCHES
            low, high = np.fmin.reduceat(low, starts), np.fmax.reduceat(high, starts)
            self._levels.insert(0, np.hstack([high + low, high - low]) / 2)

    def rows(self, camera: Camera, cam_from_map: Pose, seen: Floats | None) -> Tensor | slice:
        """Of all that reach into a pinhole camera's view, and a few more.

        `seen` are (N, 3) points on the surfaces in view. What lies well beyond them all is taken
        to be behind a wall, and left out.
        """
        if not self._levels:
            return slice(None)
        far = np.inf
        if seen is not None and len(seen):
            far = FAR_RATIO * float(np.quantile(cam_from_map.apply(seen)[:, 2], FAR_QUANTILE))
        normals, offsets = _planes(camera, cam_from_map, far)
        weights, rows = np.vstack([normals.T, np.abs(normals.T)]), np.zeros(1, int)
        for boxes in self._levels:
            rows = _children(rows, BRANCHES, len(boxes))
            rows = rows[(boxes[rows] @ weights + offsets > 0).all(1)]
        rows = self._order[_children(rows, LEAF, len(self._order))]
        return torch.from_numpy(rows).to(self.gaussians.means.device)


def _children(rows: Ints, group: int, count: int) -> Ints:
    children: Ints = (rows[:, None] * group + np.arange(group)).ravel()
    return children[children < count]


def _planes(camera: Camera, cam_from_map: Pose, far: float) -> tuple[Floats, Floats]:
    """The view is where `normals @ point + offsets` is positive."""
    left, top = (-MARGIN_PX - camera.principal_point) / camera.focal
    size = np.array([camera.width, camera.height])
    right, bottom = (size + MARGIN_PX - camera.principal_point) / camera.focal
    sides = [[1, 0, -left], [-1, 0, right], [0, 1, -top], [0, -1, bottom]]
    normals = np.array([*sides, [0, 0, 1], [0, 0, -1]])
    return normals @ cam_from_map.rotation, normals @ cam_from_map.translation + [
        0,
        0,
        0,
        0,
        0,
        far,
    ]


def _curve(points: Floats) -> Ints:
    """Each point's place on a Z-order curve, along which near places are near in space."""
    low, high = np.quantile(points[:: 1 + len(points) // 10_000], [0.001, 0.999], axis=0).tolist()
    scale = 2**CURVE_BITS / (np.subtract(high, low).max() + 1e-30)
    steps = np.arange(2**CURVE_BITS)
    spread = sum((steps >> bit & 1) << 3 * bit for bit in range(CURVE_BITS))
    places = np.zeros(len(points), np.int64)
    for axis in range(3):
        cells = ((points[:, axis] - low[axis]) * scale).clip(0, 2**CURVE_BITS - 1).astype(np.int32)
        places |= np.take(spread, cells, mode="clip") << axis
    return places
