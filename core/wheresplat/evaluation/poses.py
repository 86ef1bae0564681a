"""Localizing a folder of queries, and scoring the answers against its true poses."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wheresplat.errors import InputError
from wheresplat.geometry import Camera, Pose
from wheresplat.io.lists import photo_name, read_intrinsics, read_poses
from wheresplat.io.photos import find_photos
from wheresplat.localize.pose.covariance import difference
from wheresplat.localize.result import Localized, NotLocalized, Result

# Distances are in hundredths of the map's unit: centimetres, if it is metric.
WRONG_CM, WRONG_DEGREES = 50.0, 5.0
BOUND_95 = 12.592  # of chi-squared with six degrees of freedom


@dataclass(frozen=True, eq=False)
class KnownQuery:
    name: str
    path: Path
    camera: Camera | None
    cam_from_world: Pose


def read_queries(folder: Path) -> list[KnownQuery]:
    """From truth.txt, any intrinsics.txt, and the photos under images/ or beside those."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    truth, listed = read_poses(folder / "truth.txt"), folder / "intrinsics.txt"
    if not truth:
        raise InputError(f"{folder / 'truth.txt'} lists no poses")
    cameras = read_intrinsics(listed) if listed.exists() else dict.fromkeys(truth)
    if missing := sorted(truth.keys() - cameras.keys()):
        raise InputError(f"{listed} has no line for {missing[0]}")
    images = folder / "images" if (folder / "images").is_dir() else folder
    paths = {photo_name(path.relative_to(images)): path for path in find_photos(images)}
    return [
        KnownQuery(name, paths.get(name, images / name), cameras[name], pose)
        for name, pose in truth.items()
    ]


def score(queries: list[KnownQuery], results: list[Result | None]) -> dict[str, Any]:
    """A result of None is a photo that could not be read. A median is None if it is infinite."""
    # Failures stay in every denominator and median; dropping them would flatter.
    errors = np.full((len(queries), 3), np.inf)
    for row, query, result in zip(errors, queries, results, strict=True):
        if isinstance(result, Localized):
            truth, pose = query.cam_from_world, result.cam_from_world
            first = result.unrefined_cam_from_world
            row[:] = (
                100 * pose.distance_to(truth),
                pose.degrees_to(truth),
                100 * first.distance_to(truth),
            )
    cm, degrees, _ = errors.T
    answered = np.isfinite(cm)
    medians = [float(m) if np.isfinite(m) else None for m in np.median(errors, axis=0)]
    bounded = [
        _within_bound(result, query.cam_from_world)
        for query, result in zip(queries, results, strict=True)
        if isinstance(result, Localized)
    ]
    timings = [result.timings_ms for result in results if result]
    return {
        "queries": len(queries),
        "answered": int(answered.sum()),
        "wrong": int((answered & ((cm > WRONG_CM) | (degrees > WRONG_DEGREES))).sum()),
        "refused": dict(Counter(r.reason.value for r in results if isinstance(r, NotLocalized))),
        "unreadable": sum(result is None for result in results),
        **dict(zip(("median_cm", "median_deg", "unrefined_median_cm"), medians, strict=True)),
        "recall_1cm_1deg": float(np.mean((cm < 1) & (degrees < 1))),
        "recall_5cm_5deg": float(np.mean((cm < 5) & (degrees < 5))),
        "within_95_bound": float(np.mean(bounded)) if bounded else None,
        "median_ms": {
            k: float(np.median([t[k] for t in timings])) for k in next(iter(timings), {})
        },
    }


def _within_bound(result: Localized, truth: Pose) -> bool:
    error = difference(result.cam_from_world, truth)
    return bool(error @ np.linalg.solve(result.covariance, error) < BOUND_95)
