"""A pose and its camera as one row of float64s, which kernels improve in place."""

import math

from wheresplat.arrays import Floats, Mask
from wheresplat.kernels.algebra import Vector, dot, mix
from wheresplat.kernels.language import helper, kernel

STATE = 0  # kernels pass over an estimate unless it is RUNNING
POSE = 1  # twelve values: cam_from_map's [R | t], row by row
FX, FY, CX, CY, K1, WIDTH, HEIGHT = range(13, 20)
FREE_CAMERA = 20  # 1 if fits change the camera too
PRIOR_FOCAL, PRIOR_CX, PRIOR_CY = range(21, 24)  # px, that it is expected near; a focal of 0 is any
NOISE = 24  # two values, px^2: what the measurements of each source share
INLIER_PX, NEEDED, INLIERS = range(26, 29)  # RANSAC's threshold, and its counts of landmarks
LENGTH = 29

FAILED, RUNNING, PAUSED = 0.0, 1.0, -1.0
BEHIND_PX = -1e6


@helper
def stopped(estimate: Floats) -> bool:
    return bool(estimate[STATE] != RUNNING)


@helper
def axis(estimate: Floats, row: int) -> Vector:
    """The camera's x, y or z axis, in the map."""
    at = POSE + 4 * row
    return estimate[at], estimate[at + 1], estimate[at + 2]


@helper
def centre(estimate: Floats) -> Vector:
    x, y, z = estimate[POSE + 3], estimate[POSE + 7], estimate[POSE + 11]
    return mix(1.0, mix(-x, axis(estimate, 0), -y, axis(estimate, 1)), -z, axis(estimate, 2))


@helper
def in_camera(estimate: Floats, point: Vector) -> Vector:
    return (
        dot(axis(estimate, 0), point) + estimate[POSE + 3],
        dot(axis(estimate, 1), point) + estimate[POSE + 7],
        dot(axis(estimate, 2), point) + estimate[POSE + 11],
    )


@helper
def project(estimate: Floats, point: Vector) -> tuple[float, float]:
    """Far outside the picture for a point behind the camera."""
    x, y, z = in_camera(estimate, point)
    if not z > 0.2 * max(abs(x), abs(y)):
        return BEHIND_PX, BEHIND_PX
    x, y = x / z, y / z
    stretch = 1 + estimate[K1] * (x * x + y * y)
    return estimate[FX] * x * stretch + estimate[CX], estimate[FY] * y * stretch + estimate[CY]


@helper
def residual_px(estimate: Floats, point: Vector, u: float, v: float) -> float:
    x, y = project(estimate, point)
    return math.sqrt((x - u) ** 2 + (y - v) ** 2)


@helper
def is_set(mask: Mask, u: float, v: float) -> bool:
    """False outside the mask."""
    return bool(0 <= u < mask.shape[1] and 0 <= v < mask.shape[0] and mask[int(v), int(u)])


@kernel
def project_points(i: int, estimate: Floats, points: Floats, pixels: Floats) -> None:
    pixels[i, 0], pixels[i, 1] = project(estimate, (points[i, 0], points[i, 1], points[i, 2]))


@kernel
def copy(i: int, source: Floats, target: Floats) -> None:
    target[i] = source[i]


@kernel
def resume(_: int, estimate: Floats) -> None:
    estimate[STATE] = abs(estimate[STATE])
