"""Choosing where to render a splat from, when it comes with no cameras.

Training leaves its many small Gaussians in front, as its photos saw them. From behind or from
outside, a few large ones hide the rest. So a good view is one in which many Gaussians show.
Random views are scored by that, and the set that covers the splat best is bred for a few rounds.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch

from wheresplat.arrays import Floats, Ints
from wheresplat.errors import InputError
from wheresplat.geometry import Camera, Pose
from wheresplat.geometry.viewpoints import unit
from wheresplat.splats import Gaussians
from wheresplat_mapping.capture.formats.splat import Splat
from wheresplat_mapping.options import SplatImportOptions
from wheresplat_mapping.progress import Progress, reported
from wheresplat_mapping.training.splat_import.visibility import contributions, pinhole_within

CAMERA = Camera.pinhole(640, 480, 525, 525, 320, 240)
BASELINE = 0.1  # between a view's two renders, as a share of the distance to what they see
LOW_RES_AREA = 20_000  # pixels
MAX_GAUSSIANS = 300_000
VISIBLE_PX = 0.1  # of a low-resolution render, that a Gaussian must draw to count
ROUNDS = 6
SIZES_PX = 0.7, 4.0  # of the median Gaussian in the first candidates, which sets their distances
INSIDE = 0.15  # of the splat's radius: or a coarse interior would be tried only from outside
MUTATION = 0.25  # of the distance
REPEAT_WORTH = 0.7  # of a Gaussian, each time that a chosen view has already shown it
DOWNS = np.array([[0.0, 1, 0], [0, 0, -1]])  # COLMAP's usual one, and a z-up frame's


@dataclass(frozen=True, eq=False)
class _Candidate:
    centre: Floats
    target: Floats  # on its axis, at the median depth that it sees
    visible: Ints


def choose_viewpoints(
    splat: Splat, camera: Camera, options: SplatImportOptions, progress: Progress
) -> list[Pose]:
    """cam_from_splat."""
    rng, small = np.random.default_rng(0), pinhole_within(camera, LOW_RES_AREA)
    gaussians = _thinned(splat.gaussians, rng)
    size = float(gaussians.log_scales.median(1).values.median().exp())
    targets = gaussians.means.numpy()[rng.integers(len(gaussians), size=options.first_candidates)]
    focal = pinhole_within(camera, CAMERA.width * CAMERA.height).focal[0]
    far, near = size * focal / np.array(SIZES_PX)
    distances = np.geomspace(far, near if near < 1 else INSIDE, len(targets))[:, None]
    centres = targets + unit(rng.normal(size=targets.shape)) * distances
    chosen: list[_Candidate] = []
    for _ in reported(range(1 + ROUNDS), "Choosing viewpoints", progress):
        scored = [_score(gaussians, small, *pair) for pair in zip(centres, targets, strict=True)]
        chosen = _cover(
            chosen + [found for found in scored if found], len(gaussians), options.views
        )
        if not chosen:
            raise InputError(f"{splat.path} is too faint to see from anywhere")
        parents = np.resize(
            [(view.centre, view.target) for view in chosen], (options.offspring, 2, 3)
        )
        steps = MUTATION * np.linalg.norm(np.diff(parents, axis=1), axis=2, keepdims=True)
        centres, targets = (parents + steps * rng.normal(size=parents.shape)).swapaxes(0, 1)
    # Photos are mostly taken level, so down is whichever the views look along least.
    axes = unit(np.array([view.target - view.centre for view in chosen]))
    down = DOWNS[np.abs(axes @ DOWNS.T).mean(0).argmin()]
    poses = []
    for view in chosen:
        pose = _look(view.centre, view.target, down)
        step = BASELINE * np.linalg.norm(view.target - view.centre) * pose.rotation[0]
        poses += [pose, _look(view.centre + step, view.target, down)]
    return poses


def _thinned(gaussians: Gaussians, rng: np.random.Generator) -> Gaussians:
    count = min(len(gaussians), MAX_GAUSSIANS)
    kept = gaussians[torch.from_numpy(rng.permutation(len(gaussians))[:count])]
    growth = 0.5 * math.log(len(gaussians) / count)  # closes the gaps
    return replace(kept, log_scales=kept.log_scales + growth, harmonics=kept.harmonics[:, :1])


def _score(
    gaussians: Gaussians, camera: Camera, centre: Floats, target: Floats
) -> _Candidate | None:
    pose, everywhere = _look(centre, target, DOWNS[0]), torch.ones(1, camera.height, camera.width)
    areas = contributions(gaussians, camera, pose, everywhere)
    visible = np.flatnonzero(areas.numpy() > VISIBLE_PX)
    if len(visible) == 0:
        return None
    depth = np.median(pose.apply(gaussians.means.numpy()[visible])[:, 2])
    return _Candidate(centre, centre + depth * pose.rotation[2], visible)


def _cover(candidates: list[_Candidate], gaussians: int, views: int) -> list[_Candidate]:
    """Greedily, by what each adds, weighted by all that it shows: poor views add much, badly."""
    worth, chosen = np.ones(gaussians), []
    for _ in range(min(views, len(candidates))):
        gains = [worth[view.visible].sum() * len(view.visible) for view in candidates]
        chosen.append(candidates.pop(int(np.argmax(gains))))
        worth[chosen[-1].visible] *= REPEAT_WORTH
    return chosen


def _look(centre: Floats, target: Floats, down: Floats) -> Pose:
    forward = unit(target - centre)
    right = unit(np.cross(down, forward))
    return Pose(np.column_stack([right, np.cross(forward, right), forward]), centre).inverse()
