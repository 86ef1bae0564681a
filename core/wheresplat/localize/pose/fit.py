"""One robust, uncertainty-weighted fit of a pose, and if need be a camera, to points and pixels.

It runs on the host: on a GPU, launching its steps takes many times longer than computing them.
"""

import math
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from wheresplat.arrays import Floats, Ints, Mask
from wheresplat.geometry import Camera, Pose
from wheresplat.kernels.jit import kernel

MIN_MEASUREMENTS = 6
CAUCHY_DEVIATIONS = 2.0
MEDIAN_SQUARED_DEVIATION = 1.386  # of a two-dimensional normal distribution
NOISE_PX = (0.02, 3.0)  # bounds on the noise that a source's measurements share
NOISE_RATIO, NOISE_MARGIN_PX = 3.0, 0.15
# What is known of a camera beforehand, as deviations: its log focal length, its principal
# point from the picture's centre in focal lengths, and its radial distortion.
CAMERA_PRIOR = (1.0, 0.01, 0.01, 0.05)
EXIF_DEVIATION = 0.02  # of a log focal length from EXIF
INDEPENDENT_MEASUREMENTS = 25  # errors are shared, so against a prior any number count as this many
# The unknowns: a shift and a turn in the camera's frame, then the camera's four.
POSE, FOCAL, CENTRE = slice(0, 6), 6, slice(7, 9)


@dataclass(frozen=True, eq=False)
class Estimate:
    cam_from_map: Pose
    camera: Camera  # PINHOLE, or OPENCV with only k1 once it has been estimated
    exif_focal: float | None = None  # px, which an estimated camera is expected to be near

    def project(self, points: Floats) -> Floats:
        """(..., 2) pixels; far outside the picture for a point behind the camera."""
        local = self.cam_from_map.apply(points)
        x, y, z = np.moveaxis(local, -1, 0)
        behind = ~(z > 0.2 * np.maximum(np.abs(x), np.abs(y)))
        local[behind] = 1
        pixels = self.camera.project(local)
        pixels[behind] = -1e6
        return pixels

    def errors(self, points: Floats, pixels: Floats) -> Floats:
        misses = self.project(points) - pixels
        distances: Floats = np.sqrt(misses[..., 0] ** 2 + misses[..., 1] ** 2)
        return distances

    def step_px(self, other: "Estimate", points: Floats, share: float = 0.9) -> float:
        """The distance that this share of the points moves less than, between the two estimates."""
        steps = np.sort(self.errors(points, other.project(points)))
        return float(steps[int(share * len(steps))])

    def regions(self, pixels: Floats, count: int) -> Ints:
        """Each pixel's cell in a `count` by `count` grid over the picture."""
        size = self.camera.width, self.camera.height
        x, y = (pixels / size * count).clip(0, count - 1).astype(int).T
        cells: Ints = y * count + x
        return cells


@dataclass(frozen=True, eq=False)
class Measurements:
    """From one source, whose shared noise the fit estimates."""

    points: Floats  # (N, 3)
    pixels: Floats  # (N, 2); NaN for one that failed
    covariances: Floats  # (N, 2, 2) px^2, of each by itself
    weight: float = 1.0

    @staticmethod
    def of_keypoints(points: Floats, pixels: Floats, noise_px: float) -> "Measurements":
        return Measurements(points, pixels, np.tile(noise_px**2 * np.eye(2), (len(points), 1, 1)))

    def __getitem__(self, rows: Mask) -> "Measurements":
        return Measurements(
            self.points[rows], self.pixels[rows], self.covariances[rows], self.weight
        )


@dataclass(frozen=True, eq=False)
class Fit:
    estimate: Estimate
    free_camera: bool
    noise_px: Floats  # for each source
    # For each measurement, the sources one after another:
    pixels: Floats  # (N, 2)
    jacobians: Floats  # (N, 2, 10), whitened and weighted
    residuals: Floats  # (N, 2), likewise
    prior: Floats  # (10, 10) information

    def as_sharp_as(self, map_noise_px: float) -> bool:
        """Whether the first source fits about as well as the map fits itself."""
        return bool(self.noise_px[0] < NOISE_RATIO * map_noise_px + NOISE_MARGIN_PX)


def fit_pose(
    start: Estimate, sources: list[Measurements], *, free_camera: bool, steps: int = 5
) -> Fit | None:
    """Gauss-Newton with Cauchy weights. None if the measurements do not determine a pose."""
    sources = [
        s[np.isfinite(s.pixels[:, 0] + s.pixels[:, 1] + s.covariances[:, 0, 0])] for s in sources
    ]
    sizes = [len(source.points) for source in sources]
    if sum(sizes) < MIN_MEASUREMENTS:
        return None
    points, pixels, own = (
        np.concatenate([getattr(source, part) for source in sources], dtype=float)
        for part in ("points", "pixels", "covariances")
    )
    weights = np.repeat([source.weight for source in sources], sizes)
    camera, pose = start.camera, start.cam_from_map
    centre = np.array([camera.width, camera.height]) / 2
    lens = np.array([*camera.params[:4], camera.lens.terms.get("k1", 0.0)])
    deviations = EXIF_DEVIATION if start.exif_focal else CAMERA_PRIOR[0], *CAMERA_PRIOR[1:]
    prior = np.diag([0.0] * 6 + [deviation**-2 for deviation in deviations])
    stiffness = prior * max(1, len(points) / INDEPENDENT_MEASUREMENTS)
    unknowns, expected_focal = 10 if free_camera else 6, start.exif_focal or lens[0]
    noise = _medians(start.errors(points, pixels) ** 2, sizes).clip(NOISE_PX[0] ** 2)  # px^2

    for step in range(steps + 1):
        shared = np.repeat(noise, sizes)
        rows, squares, moments = linearize(pose.matrix, lens, points, pixels, own, shared, weights)
        if not np.isfinite(moments).all():
            return None
        if step == steps:
            break
        noise *= _medians(squares, sizes) / MEDIAN_SQUARED_DEVIATION
        noise = noise.clip(NOISE_PX[0] ** 2, NOISE_PX[1] ** 2)
        away = [np.log(lens[0] / expected_focal), *(lens[2:4] - centre) / lens[:2], lens[4]]
        normal = moments[:-1, :-1] + stiffness + np.diag(1e-12 * moments.diagonal()[:-1] + 1e-9)
        pull = moments[:-1, -1] - stiffness[:, FOCAL:] @ away
        change = np.linalg.solve(normal[:unknowns, :unknowns], pull[:unknowns])
        pose, lens = moved(pose, lens, np.append(change, np.zeros(10 - unknowns)))

    if free_camera:
        camera = Camera("OPENCV", camera.width, camera.height, (*lens, 0, 0, 0))
    estimate = Estimate(pose, camera, start.exif_focal)
    return Fit(estimate, free_camera, np.sqrt(noise), pixels, rows[..., :-1], rows[..., -1], prior)


def moved(pose: Pose, lens: Floats, change: Floats) -> tuple[Pose, Floats]:
    """Apply a change in the ten unknowns. A lens is fx, fy, cx, cy and k1."""
    x, y, z = change[3:6] / 2
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    turn = np.eye(3) + 2 / (1 + x * x + y * y + z * z) * (cross + cross @ cross)  # Cayley's map
    zoom = math.exp(min(max(change[FOCAL], -0.5), 0.5))
    shifted = lens[2:4] + lens[:2] * change[CENTRE]
    return Pose(turn, change[:3]) @ pose, np.array(
        [*lens[:2] * zoom, *shifted, lens[4] + change[9]]
    )


def _medians(values: Floats, sizes: list[int]) -> Floats:
    parts = [values[end - size : end] for end, size in zip(accumulate(sizes), sizes, strict=True)]
    return np.array([np.sort(part)[len(part) // 2] if len(part) else 1.0 for part in parts])


@kernel
def linearize(
    pose: Floats,
    lens: Floats,
    points: Floats,
    pixels: Floats,
    own: Floats,
    shared: Floats,
    weights: Floats,
) -> tuple[Floats, Floats, Floats]:
    """(N, 2, 11) rows of ten derivatives and a residual, whitened and weighted; the (N,) squared
    deviations; and the rows' (11, 11) moments. Derivatives leave out the distortion's stretch."""
    rows, squares, moments = (
        np.empty((len(points), 2, 11)),
        np.empty(len(points)),
        np.zeros((11, 11)),
    )
    fx, fy, cx, cy, k1 = lens[0], lens[1], lens[2], lens[3], lens[4]
    for n in range(len(points)):
        a, b, c = points[n, 0], points[n, 1], points[n, 2]
        d = 1 / max(pose[2, 0] * a + pose[2, 1] * b + pose[2, 2] * c + pose[2, 3], 1e-6)
        x = (pose[0, 0] * a + pose[0, 1] * b + pose[0, 2] * c + pose[0, 3]) * d
        y = (pose[1, 0] * a + pose[1, 1] * b + pose[1, 2] * c + pose[1, 3]) * d
        rr = x * x + y * y
        miss_x = (pixels[n, 0] - cx) / fx - x * (1 + k1 * rr)
        miss_y = (pixels[n, 1] - cy) / fy - y * (1 + k1 * rr)
        of_x = d, 0.0, -x * d, -x * y, 1 + x * x, -y, x, 1.0, 0.0, x * rr, miss_x
        of_y = 0.0, d, -y * d, -1 - y * y, x * y, x, y, 0.0, 1.0, y * rr, miss_y
        # The Cholesky factor of the covariance.
        first = own[n, 0, 0] + shared[n]
        slope = own[n, 0, 1] / first
        second = max(own[n, 1, 1] - slope * own[n, 0, 1], 0.0) + shared[n]
        squares[n] = (fx * miss_x) ** 2 / first + (fy * miss_y - slope * fx * miss_x) ** 2 / second
        weight = weights[n] / (1 + squares[n] / CAUCHY_DEVIATIONS**2)
        scale_x, scale_y = math.sqrt(weight / first), math.sqrt(weight / second)
        for i in range(11):
            rows[n, 0, i] = scale_x * fx * of_x[i]
            rows[n, 1, i] = scale_y * (fy * of_y[i] - slope * fx * of_x[i])
        for i in range(11):
            for j in range(11):
                moments[i, j] += rows[n, 0, i] * rows[n, 0, j] + rows[n, 1, i] * rows[n, 1, j]
    return rows, squares, moments
