"""Fitting a similarity to pairs of points, some of which are wrong."""

import itertools
import math

import numpy as np
from scipy.special import chdtri

from wheresplat.arrays import Floats, Mask
from wheresplat.errors import InputError
from wheresplat.geometry import Pose, Similarity

TRIALS = 500  # triples of points; they find the fit when as few as a quarter are right
REFITS = 5
OUTLIER_RESIDUALS = 3.5  # typical residuals: a point further off is taken to be wrong
CONFIDENCE = 0.95


def fit_similarity(source: Floats, target: Floats, tolerance: float) -> tuple[Similarity, Mask]:
    """`target_from_source` for (N, 3) points, and which it brings within `tolerance` of target.

    Few points may fit, or those that do may lie on a line: see `rotation_std_degrees`.
    """
    fit = min(
        _guesses(source, target),
        key=lambda guess: (np.minimum(residuals(guess, source, target), tolerance) ** 2).sum(),
    )
    for _ in range(REFITS):
        inliers = residuals(fit, source, target) <= tolerance
        if inliers.sum() >= 3:
            fit = least_squares(source[inliers], target[inliers]) or fit
    return fit, residuals(fit, source, target) <= tolerance


def typical_residual(source: Floats, target: Floats) -> float:
    """The size of a good point's residual, even if nearly half of the points are wrong."""
    rank = min(len(source) - 1, max(3, (len(source) + 1) // 2))  # any three fit almost exactly
    guesses = _guesses(source, target)
    return min(float(np.sort(residuals(guess, source, target))[rank]) for guess in guesses)


def residuals(target_from_source: Similarity, source: Floats, target: Floats) -> Floats:
    lengths: Floats = np.linalg.norm(target_from_source.apply(source) - target, axis=1)
    return lengths


def most_noise(errors: Floats) -> float:
    """The most noise on each axis that a fit's residuals plausibly come from; few may be lucky."""
    return math.sqrt((errors**2).sum() / chdtri(3 * len(errors) - 7, CONFIDENCE))


def breadth(points: Floats) -> float:
    """The root mean square distance of points from the line that best fits them."""
    extents = np.linalg.svd(points - points.mean(0), compute_uv=False)
    return float(np.linalg.norm(extents[1:]) / math.sqrt(len(points)))


def rotation_std_degrees(points: Floats, noise: float, independent: int) -> float:
    """The standard deviation of a fit's least certain rotation: that about the points' own line.

    Each coordinate has this `noise`, and the errors of so many points are `independent`.
    """
    return math.degrees(math.atan2(noise, breadth(points) * math.sqrt(independent)))


def least_squares(source: Floats, target: Floats) -> Similarity | None:
    """Umeyama's fit, or None if either set is a single point."""
    from_centre, to_centre = source - source.mean(0), target - target.mean(0)
    left, extents, right = np.linalg.svd(to_centre.T @ from_centre)
    signs = np.array([1, 1, np.sign(np.linalg.det(left @ right))])
    if not (np.ptp(source, axis=0).any() and np.ptp(target, axis=0).any() and extents[0] > 0):
        return None
    scale, rotation = float(extents @ signs / (from_centre**2).sum()), (left * signs) @ right
    return Similarity(scale, Pose(rotation, target.mean(0) - scale * rotation @ source.mean(0)))


def _guesses(source: Floats, target: Floats) -> list[Similarity]:
    count, rng = len(source), np.random.default_rng(0)
    if count < 3:
        raise InputError(f"a fit needs at least 3 points, not {count}")
    if math.comb(count, 3) <= TRIALS:
        samples = [np.array(triple) for triple in itertools.combinations(range(count), 3)]
    else:
        samples = [rng.choice(count, 3, replace=False) for _ in range(TRIALS)]
    fits = (least_squares(source[rows], target[rows]) for rows in [np.arange(count), *samples])
    if guesses := [fit for fit in fits if fit]:
        return guesses
    raise InputError("the points are all in one place")
