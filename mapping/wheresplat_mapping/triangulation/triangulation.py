"""Points and surface normals from their observations in posed views."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from wheresplat.arrays import Floats, Ints, Mask
from wheresplat.geometry.viewpoints import Viewpoints, dot, unit

CONSENSUS_PX = 4.0
MIN_NOISE_PX = 0.05
OUTLIER_DEVIATIONS = 3.5
WARP_NOISE = 0.05  # of an entry of a measured affine warp
MAX_SLOPE = 4.0  # the tangent of a surface's tilt from its anchor view


@dataclass(frozen=True, eq=False)
class Triangulation:
    points: Floats  # (T, 3)
    covariances: Floats  # (T, 3, 3)
    inliers: Mask  # (O,)


def consensus_points(
    anchor: Viewpoints, pixels: Floats, others: Viewpoints, matched: Floats
) -> tuple[Floats, Mask]:
    """For (T, 2) anchor pixels matched at (T, V, 2), NaN for none: the point on each ray that
    most matches agree on, and which (T, V) matches do."""
    ray, other_rays = anchor.rays(pixels)[:, None], others.rays(matched)
    normal = np.cross(ray, other_rays)
    parallax = dot(normal, normal)
    depths = dot(np.cross(others.centres - anchor.centres, other_rays), normal) / (parallax + 1e-18)
    candidates = anchor.centres + depths[..., None] * ray  # (T, V, 3)
    tracks, views = np.nonzero(depths > 0)
    projected, projected_depths = others.project(candidates[tracks, views][:, None])
    residuals = projected - matched[tracks]
    agree = np.zeros((*depths.shape, depths.shape[1]), bool)
    agree[tracks, views] = (dot(residuals, residuals) < CONSENSUS_PX**2) & (projected_depths > 0)
    best = np.arange(len(pixels)), (agree.sum(2) + np.nan_to_num(parallax).clip(0, 0.9)).argmax(1)
    return candidates[best], agree[best]


def triangulate(
    points: Floats,
    anchor: Viewpoints,
    anchor_pixels: Floats,
    tracks: Ints,
    seen_by: Viewpoints,
    pixels: Floats,
    covariances: Floats,
) -> Triangulation:
    """Refine (T, 3) points on their anchor pixels and O further observations, robustly.

    The noise that all observations share, from errors in the poses, is estimated on the way.
    """
    total = _summing(tracks, len(points))
    noise = 1.0  # px
    for _ in range(4):
        jacobian, anchor_jacobian = (
            seen_by.projection_jacobian(points[tracks]),
            anchor.projection_jacobian(points),
        )
        residuals = pixels - seen_by.project(points[tracks])[0]
        information = _invert_2x2(covariances + noise**2 * np.eye(2))
        deviations = np.einsum("ni,nij,nj->n", residuals, information, residuals)
        weighted = jacobian.mT @ (information / (1 + deviations / 6)[:, None, None])
        normal = (total @ (weighted @ jacobian).reshape(-1, 9)).reshape(-1, 3, 3)
        normal += anchor_jacobian.mT @ anchor_jacobian / noise**2
        normal += 1e-9 * np.trace(normal, axis1=1, axis2=2)[:, None, None] * np.eye(3)
        gradient = total @ np.einsum("nij,nj->ni", weighted, residuals)
        anchor_residuals = anchor_pixels - anchor.project(points)[0]
        gradient += np.einsum("nji,nj->ni", anchor_jacobian, anchor_residuals) / noise**2
        points = points + np.linalg.solve(normal, gradient[..., None])[..., 0]
        projected, depths = seen_by.project(points[tracks])
        residuals = pixels - projected
        noise = max(MIN_NOISE_PX, float(np.sqrt(np.median(dot(residuals, residuals)))))
    information = _invert_2x2(covariances + noise**2 * np.eye(2))
    fits = np.einsum("ni,nij,nj->n", residuals, information, residuals) < OUTLIER_DEVIATIONS**2
    inliers = fits & (dot(residuals, residuals) < CONSENSUS_PX**2) & (depths > 0)
    return Triangulation(points, np.linalg.inv(normal), inliers)


def fit_normals(
    points: Floats, anchor: Viewpoints, tracks: Ints, seen_by: Viewpoints, warps: Floats
) -> Floats:
    """The planes that best explain (O, 2, 2) affine warps measured from the anchor view."""
    offsets = points - anchor.centres
    facing = anchor.surface_jacobian(points, offsets)
    jacobian = seen_by.projection_jacobian(points[tracks])
    parallax = np.einsum("nij,nj->ni", jacobian, offsets[tracks]) / anchor.focals
    total = _summing(tracks, len(points))
    evidence = total @ np.einsum("nij,ni->nj", warps - jacobian @ facing[tracks], parallax)
    slopes = evidence / (total @ dot(parallax, parallax) + WARP_NOISE**2)[:, None]
    slopes = slopes.clip(-MAX_SLOPE, MAX_SLOPE) / anchor.focals
    surface = facing + offsets[:, :, None] * slopes[:, None]
    return unit(np.cross(unit(surface[..., 1]), unit(surface[..., 0])))


def _summing(tracks: Ints, count: int) -> csr_array:
    """The (T, O) matrix that sums each track's observations."""
    ones = np.ones(len(tracks))
    return csr_array((ones, (tracks, np.arange(len(tracks)))), shape=(count, len(tracks)))


def _invert_2x2(matrices: Floats) -> Floats:
    a, b, c, d = matrices.reshape(-1, 4).T
    inverse: Floats = np.stack([d, -b, -c, a], 1) / (a * d - b * c)[:, None]
    return inverse.reshape(-1, 2, 2)
