"""One robust, uncertainty-weighted fit of a pose, and if need be a camera, to points and pixels."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from wheresplat.arrays import Floats, Ints
from wheresplat.geometry import Camera, Pose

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

    points: Tensor  # (N, 3)
    pixels: Tensor  # (N, 2)
    covariances: Tensor  # (N, 2, 2) px^2, of each by itself
    weights: Tensor  # (N,); 0 for one that failed

    @staticmethod
    def of_keypoints(
        points: Floats, pixels: Floats, noise_px: float, device: torch.device
    ) -> "Measurements":
        arrays = (
            points,
            pixels,
            np.tile(noise_px**2 * np.eye(2), (len(points), 1, 1)),
            np.ones(len(points)),
        )
        return Measurements(*(torch.from_numpy(a).float().to(device) for a in arrays))

    def found(self) -> Floats:
        """The pixels, with NaN for those that failed."""
        return self.pixels.masked_fill(self.weights[:, None] == 0, torch.nan).cpu().numpy()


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
    points, pixels, own, weights = (
        torch.cat(parts).double()
        for parts in zip(*(vars(s).values() for s in sources), strict=True)
    )
    usable = (weights > 0) & (points.sum(1) + pixels.sum(1) + own.sum((1, 2))).isfinite()
    rows = usable.nonzero()[:, 0]
    sizes = torch.stack(
        [part.sum() for part in usable.split([len(s.points) for s in sources])]
    ).tolist()
    if len(rows) < 6:
        return None
    points, pixels, own, weights = (
        points[rows].T,
        pixels[rows].T,
        own[rows].flatten(1).T,
        weights[rows],
    )
    source = torch.from_numpy(np.repeat(np.arange(len(sizes)), sizes)).to(points.device)
    camera = start.camera
    centre = points.new_tensor([camera.width / 2, camera.height / 2])
    lens = points.new_tensor([*camera.params[:4], camera.lens.terms.get("k1", 0.0)])
    pose = points.new_tensor(start.cam_from_map.matrix[:3])
    deviations = EXIF_DEVIATION if start.exif_focal else CAMERA_PRIOR[0], *CAMERA_PRIOR[1:]
    prior = np.diag([0.0] * 6 + [deviation**-2 for deviation in deviations])
    stiffness = points.new_tensor(prior) * max(1, len(rows) / INDEPENDENT_MEASUREMENTS)
    unknowns, expected_focal = 10 if free_camera else 6, start.exif_focal or camera.params[0]
    noise = points.new_ones(len(sizes))  # px^2

    for step in range(steps + 1):
        residuals, jacobians = _linearize(pose, lens, points, pixels)
        if step == 0:
            noise = _medians(residuals.square().sum(0), sizes).clamp_min(NOISE_PX[0] ** 2)
        both = _whiten(torch.cat([residuals[:, None], jacobians], 1), own, noise[source])
        squares = both[:, 0].square().sum(0)
        both = both * (weights / (1 + squares / CAUCHY_DEVIATIONS**2)).sqrt()
        if step == steps:
            break
        noise = noise * (_medians(squares, sizes) / MEDIAN_SQUARED_DEVIATION)
        noise = noise.clamp(NOISE_PX[0] ** 2, NOISE_PX[1] ** 2)
        moments = (both @ both.mT).sum(0)[1 : unknowns + 1, : unknowns + 1]
        normal, pull = moments[:, 1:], moments[:, 0]
        if free_camera:
            normal = normal + stiffness
            away = [(lens[:1] / expected_focal).log(), (lens[2:4] - centre) / lens[:2], lens[4:]]
            pull[FOCAL:] -= stiffness.diagonal()[FOCAL:] * torch.cat(away)
        change = torch.linalg.solve_ex(normal, pull)[0]
        pose = _moved(pose, change)
        if free_camera:
            zoom = change[FOCAL].clamp(-0.5, 0.5).exp()
            lens = torch.cat(
                [lens[:2] * zoom, lens[2:4] + lens[:2] * change[CENTRE], lens[4:] + change[9]]
            )

    matrix, params, whitened = (
        pose.cpu().numpy(),
        lens.tolist(),
        both.permute(2, 0, 1).cpu().numpy(),
    )
    if not (np.isfinite(matrix).all() and np.isfinite(params).all()):
        return None
    if free_camera:
        camera = Camera("OPENCV", camera.width, camera.height, (*params, 0, 0, 0))
    return Fit(
        Estimate(Pose.from_matrix(matrix), camera, start.exif_focal),
        free_camera,
        noise.sqrt().cpu().numpy(),
        pixels.T.cpu().numpy(),
        whitened[..., 1:],
        whitened[..., 0],
        prior,
    )


def _medians(values: Tensor, sizes: list[int]) -> Tensor:
    return torch.stack([part.median() for part in values.split(sizes)]).nan_to_num(1.0)


def _linearize(pose: Tensor, lens: Tensor, points: Tensor, pixels: Tensor) -> tuple[Tensor, Tensor]:
    """(2, N) residuals and (2, 10, N) Jacobians, which leave out the distortion's own stretch."""
    local = torch.addmm(pose[:, 3:], pose[:, :3], points)
    inverse_depth = 1 / local[2:].clamp_min(1e-6)
    xy = local[:2] * inverse_depth
    squares = xy.square()
    bend = xy * squares.sum(0)
    focal = lens[:2, None]
    residuals = pixels - torch.addcmul(lens[2:4, None], focal, torch.addcmul(xy, lens[4], bend))
    terms = [torch.ones_like(inverse_depth), xy, squares, xy[:1] * xy[1:], bend]
    terms += [inverse_depth, xy * inverse_depth]
    return residuals, (focal[..., None] * _jacobian_terms(pose.device)) @ torch.cat(terms)


@cache
@torch.inference_mode(False)  # the cached tensor must also serve autograd
def _jacobian_terms(device: torch.device) -> Tensor:
    """(2, 10, 11): each derivative of x and y as a sum of `_linearize`'s terms."""
    one, x, y, xx, yy, xy, bend_x, bend_y, inverse, x_inverse, y_inverse = np.eye(11)
    zero = 0 * one
    of_x = [inverse, zero, -x_inverse, -xy, one + xx, -y, x, one, zero, bend_x]
    of_y = [zero, inverse, -y_inverse, -one - yy, xy, x, y, zero, one, bend_y]
    return torch.from_numpy(np.array([of_x, of_y])).to(device)


def _whiten(values: Tensor, own: Tensor, shared: Tensor) -> Tensor:
    """Divide (2, C, N) values by the Cholesky factors of (4, N) covariances plus (N,) variances."""
    xx = own[0] + shared
    slope = own[1] / xx
    rest = (own[3] - slope * own[1]).clamp_min(0) + shared
    return torch.stack([values[0] * xx.rsqrt(), (values[1] - slope * values[0]) * rest.rsqrt()])


def _moved(pose: Tensor, change: Tensor) -> Tensor:
    """Turn a (3, 4) pose by the Cayley map of change[3:6], and shift it by change[:3]."""
    half = change[3:6, None] / 2
    side = torch.linalg.cross(half, pose, dim=0)
    turned: Tensor = pose + (side + torch.linalg.cross(half, side, dim=0)) * (
        2 / (1 + half.square().sum())
    )
    turned[:, 3] += change[:3]
    return turned
