"""A map from above, in the units of an SVG drawing: x to the right, y down."""

from dataclasses import dataclass

import numpy as np

from wheresplat.arrays import Floats, Ints
from wheresplat.maps.map import Map
from wheresplat_mapping.frames.plane import plan_from_world

WIDTH, MAX_HEIGHT, MARGIN = 1000, 720, 56
STRAY_PERCENT = 1.5  # of landmarks on each side, which do not stretch the plan
MAX_DOTS = 20_000
COVERAGE_CELL = 0.06  # of the median depth seen
COVERAGE_STEPS = (4, 8)  # photos of a cell: fewer than the first is thin, the second is ample
MAX_BAR = 200


@dataclass(frozen=True, eq=False)
class Plan:
    height: int
    cameras: Floats  # (K, 2)
    gazes: Floats  # (K, 2) the optical axes, which are short where a camera looks down
    dots: list[Ints]  # (N, 2) landmarks, for each step of coverage
    bar: tuple[float, float]  # a round length in the world's units, and the same in the drawing's
    arrows: dict[str, Floats]  # (2,) the directions of the world's axes, or of north


def draw_plan(site: Map) -> Plan:
    page_from_world = plan_from_world(site)[:2] * [[1], [-1]]
    page_from_map = page_from_world @ site.world_from_map.rigid.rotation
    poses = [keyframe.cam_from_map for keyframe in site.keyframes]
    cameras = np.array([pose.centre for pose in poses]) @ page_from_map.T
    points = site.points @ page_from_map.T

    shown = np.vstack([cameras, np.percentile(points, [STRAY_PERCENT, 100 - STRAY_PERCENT], 0)])
    extent = np.ptp(shown, axis=0).clip(COVERAGE_CELL)
    zoom = float(((np.array([WIDTH, MAX_HEIGHT]) - 2 * MARGIN) / extent).min())
    size = np.array([WIDTH, round(zoom * extent[1]) + 2 * MARGIN])
    offset = size / 2 - zoom * (shown.min(0) + shown.max(0)) / 2

    every = slice(None, None, len(points) // MAX_DOTS + 1)
    steps = np.digitize(_photos_of_cell(site), COVERAGE_STEPS)[every]
    dots = np.rint((zoom * points[every] + offset).clip(-MARGIN, size + MARGIN)).astype(int)
    zoom_of_world = zoom / site.world_from_map.scale
    bar = _round_below(MAX_BAR / zoom_of_world)
    axes = {n: axis for n, axis in zip("xyz", page_from_world.T, strict=True) if axis @ axis > 0.4}
    return Plan(
        height=int(size[1]),
        cameras=zoom * cameras + offset,
        gazes=np.array([pose.rotation[2] for pose in poses]) @ page_from_map.T,
        dots=[np.unique(dots[steps == step], axis=0) for step in range(len(COVERAGE_STEPS) + 1)],
        bar=(bar, bar * zoom_of_world),
        arrows={"N": np.array([0.0, -1.0])} if site.earth else axes,
    )


def _photos_of_cell(site: Map) -> Ints:
    """(L,) how many photos see a landmark in the same cube as each."""
    cells = np.unique(site.points // COVERAGE_CELL, axis=0, return_inverse=True)[1].ravel()
    seen = site.observations
    pairs = np.unique(np.column_stack([cells[seen.landmarks], seen.keyframes]), axis=0)
    counts: Ints = np.bincount(pairs[:, 0], minlength=cells.max() + 1)[cells]
    return counts


def _round_below(length: float) -> float:
    power = 10 ** float(np.floor(np.log10(length)))
    return max(step * power for step in (0.5, 1, 2, 5) if step * power <= length)
