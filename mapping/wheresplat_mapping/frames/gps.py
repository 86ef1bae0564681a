"""Tying posed photos to the Earth by the GPS fixes in their EXIF."""

from dataclasses import replace

import numpy as np

from wheresplat.arrays import Floats, Mask
from wheresplat.errors import InputError
from wheresplat.geometry import Similarity
from wheresplat.geometry.earth import SEA_LEVEL, Georeference
from wheresplat_mapping.capture.model import Capture, PosedPhoto
from wheresplat_mapping.capture.photo_folder import counted
from wheresplat_mapping.frames.exif import Fix, read_fix
from wheresplat_mapping.frames.similarity import (
    OUTLIER_RESIDUALS,
    breadth,
    fit_similarity,
    most_noise,
    residuals,
    rotation_std_degrees,
    typical_residual,
)

DATUM = f"{SEA_LEVEL}, as the photos' GPS altitudes give it"
MIN_FIXES = 5
USUAL_NOISE_M = 2.0  # on each axis, unless the photos state theirs; drift hides in small residuals
INDEPENDENT_FIXES = 20  # at most: a receiver's error drifts slowly, so more do not average it out
MAX_ROTATION_STD_DEGREES = 5.0
MAX_RESIDUAL_M = 15.0  # the median
MAX_UNIT_MISMATCH = 1.25  # between a metric capture's metre and the fixes'


def georeference(capture: Capture) -> Capture:
    """Set `earth` if the fixes determine it, and say so or why not. The frame is kept."""
    if capture.earth:
        return capture
    fixes = {photo: fix for photo in capture.photos if (fix := read_fix(photo.path))}
    if not fixes:
        return capture
    try:
        earth, notes = _fit(fixes, capture)
    except InputError as error:
        earth, notes = None, [f"GPS not used, so the map is not tied to the Earth: {error}"]
    return replace(capture, earth=earth, notes=tuple(dict.fromkeys([*capture.notes, *notes])))


def move_capture(capture: Capture, new_from_world: Similarity) -> Capture:
    photos = tuple(
        replace(photo, cam_from_world=new_from_world.move_camera(photo.cam_from_world))
        for photo in capture.photos
    )
    earth = capture.earth and capture.earth.moved(new_from_world)
    return replace(capture, photos=photos, earth=earth)


def _fit(found: dict[PosedPhoto, Fix], capture: Capture) -> tuple[Georeference, list[str]]:
    fixes = {photo: fix for photo, fix in found.items() if fix.height is not None}
    if not any(fix.height for fix in fixes.values()):  # 0 throughout stands for "unknown"
        fixes = {}
    if len(fixes) < MIN_FIXES:
        raise InputError(
            f"{len(fixes)} photos have a fix with an altitude, and it takes {MIN_FIXES}"
        )
    geodetic = np.array([fix.geodetic for fix in fixes.values()])
    tangent = Georeference.among(geodetic, DATUM)
    places = tangent.to_world(geodetic)
    centres = np.array([photo.cam_from_world.centre for photo in fixes])
    stated = float(np.median([abs(fix.error_m or USUAL_NOISE_M) for fix in fixes.values()]))
    if not np.ptp(places, axis=0).any():
        raise InputError("all the photos have the same fix")
    tolerance = OUTLIER_RESIDUALS * max(typical_residual(centres, places), stated)
    fit, kept = fit_similarity(centres, places, tolerance)
    errors = residuals(fit, centres, places)
    _check(fit.apply(centres[kept]), errors, kept, stated)
    if capture.units == "metres" and max(fit.scale, 1 / fit.scale) > MAX_UNIT_MISMATCH:
        raise InputError(f"by the fixes, a metre of the poses is {fit.scale:.3g} m long")
    error = float(np.sqrt(np.mean(errors[kept] ** 2)))
    notes = [
        f"Georeferenced by {kept.sum()} GPS fixes of {len(capture.photos)} photos; residuals: "
        f"median {np.median(errors[kept]):.2f} m, largest {errors[kept].max():.2f} m"
    ]
    wrong = [f"{p.name} by {errors[i]:.0f} m" for i, p in enumerate(fixes) if not kept[i]]
    notes += counted("GPS fixes dropped for being off", wrong)
    return replace(tangent, enu_from_world=fit, error_m=error), notes


def _check(cameras: Floats, errors: Floats, kept: Mask, stated: float) -> None:
    median, count = float(np.median(errors)), len(cameras)
    if count < MIN_FIXES or median > MAX_RESIDUAL_M:
        raise InputError(
            f"the fixes do not fit the cameras' path (the median residual is {median:.1f} m, and "
            f"{count} of {len(errors)} agree)"
        )
    noise = max(stated, most_noise(errors[kept]))
    if (
        rotation_std_degrees(cameras, noise, min(count, INDEPENDENT_FIXES))
        > MAX_ROTATION_STD_DEGREES
    ):
        raise InputError(
            f"the cameras lie on a line or too close together for fixes good to {noise:.1f} m: "
            f"they spread {breadth(cameras):.1f} m across their path (the median residual is "
            f"{median:.1f} m). Cover a wider area, or use `wheresplat align`"
        )
