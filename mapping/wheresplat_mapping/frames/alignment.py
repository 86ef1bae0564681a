"""Giving a map the scale and frame of what the user measured."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from wheresplat import Map
from wheresplat.arrays import Floats, Mask
from wheresplat.errors import InputError
from wheresplat.geometry import Pose, Similarity
from wheresplat.geometry.earth import SEA_LEVEL, Georeference
from wheresplat.io.files import read_bytes, write_atomically
from wheresplat.maps.file import check_map_name
from wheresplat.maps.record import Record
from wheresplat_mapping.capture.photo_folder import counted
from wheresplat_mapping.frames.picks import keyframe_finder, locate_picks
from wheresplat_mapping.frames.plane import plan_from_world
from wheresplat_mapping.frames.similarity import (
    OUTLIER_RESIDUALS,
    fit_similarity,
    most_noise,
    residuals,
    rotation_std_degrees,
    typical_residual,
)
from wheresplat_mapping.frames.survey import Pick, Positions
from wheresplat_mapping.progress import Note

# Shares of the points' radius: their median distance from their middle.
MIN_TOLERANCE, MAX_TOLERANCE, MIN_NOISE = 0.01, 0.05, 0.002
MAX_ROTATION_STD_DEGREES = 3.0
UPRIGHT = 0.9  # the least z of what was up
MIN_SPAN = 0.05  # of the map's median depth; a shorter distance is lost in the picks' own error
DISTANCES_M = 1e-6, 1e7
LISTED = 12  # residuals in a refusal


@dataclass(frozen=True, eq=False)
class Alignment:
    site: Map  # in its new frame
    scale: float  # metres for each of the former units
    residuals: dict[str, float]  # metres, by point or photo
    bad: tuple[str, ...] = ()  # those left out of the fit


def align_to_distance(site: Map, picks: Sequence[Pick], metres: float, note: Note) -> Alignment:
    """Scale about the origin, so that the two picked points are this far apart."""
    if not DISTANCES_M[0] < metres < DISTANCES_M[1]:
        raise InputError(f"the distance must be a positive number of metres, not {metres:g}")
    if len(names := {pick.point for pick in picks}) != 2:
        raise InputError(f"a distance needs picks of exactly 2 points, not of {len(names)}")
    # Nothing would reveal a wrong depth here, and it would become the scale of the whole map.
    points = locate_picks(site, picks, note, lift=False)
    if lost := sorted(names - points.keys()):
        raise InputError(f"cannot find {' or '.join(lost)} in the map; pick it in more photos")
    length = math.dist(*(point.position for point in points.values()))
    if length < MIN_SPAN * site.world_from_map.scale:
        raise InputError("the two points are too close together to give a scale; measure further")
    scaling = Similarity(metres / length, Pose(np.eye(3), np.zeros(3)))
    return Alignment(move_map(site, scaling), scaling.scale, {})


def align_to_points(
    site: Map, picks: Sequence[Pick], known: Positions, tolerance: float | None, note: Note
) -> Alignment:
    picked = {pick.point for pick in picks}
    for line in (
        *counted(f"picked points missing from {known.source}", sorted(picked - {*known.values})),
        *counted("control points with no pick", sorted(known.values.keys() - picked)),
    ):
        note(line)
    found = locate_picks(site, [pick for pick in picks if pick.point in known.values], note)
    return _align(site, {name: point.position for name, point in found.items()}, known, tolerance)


def align_to_cameras(site: Map, known: Positions, tolerance: float | None, note: Note) -> Alignment:
    find = keyframe_finder(site)
    found = {
        name: site.world_from_map.apply(keyframe.cam_from_map.centre)
        for name in known.values
        if (keyframe := find(name))
    }
    missing = [name for name in known.values if name not in found]
    example = f"photos not in the map, whose names are like {site.keyframes[0].name}"
    for line in counted(example, missing):
        note(line)
    return _align(site, found, known, tolerance)


def move_map(site: Map, metres_from_world: Similarity) -> Map:
    return replace(
        site,
        world_from_map=metres_from_world @ site.world_from_map,
        units="metres",
        earth=site.earth and site.earth.moved(metres_from_world),
        record=_rescaled(site.record, metres_from_world.scale),
    )


def _rescaled(record: Record, scale: float) -> Record:
    """Only the self-check's errors are in the world's units."""
    record = copy.deepcopy(record)
    if check := record.get("check"):
        if check["median_error"] is not None:
            check["median_error"] *= scale
        for view in check["results"]:
            if view["error"] is not None:
                view["error"] *= scale
    return record


def save_aligned(site: Map, source: Path, output: Path) -> Path | None:
    """Write the map. If it replaces its `source`, that is first copied; returns the copy."""
    check_map_name(output)
    backup = None
    if output.exists() and output.samefile(source):
        backup = source.with_name(f"{source.name}.{site.version}.bak")
        write_atomically(backup, read_bytes(source), like=source)
    site.save(output)
    return backup


def _align(
    site: Map, found: dict[str, Floats], known: Positions, tolerance: float | None
) -> Alignment:
    if len(found) < 3:
        raise InputError(
            f"a frame needs at least 3 positions that are not on a line, and {len(found)} of the "
            f"{len(known.values)} in {known.source} could be found in the map"
        )
    source, target = np.array(list(found.values())), np.array([known.values[n] for n in found])
    earth = None
    if known.geodetic:
        datum = f"{SEA_LEVEL}, as" if known.above_sea else "that of the heights"
        earth = Georeference.among(target, f"{datum} in {known.source}")
        target = earth.to_world(target)
    fit, kept = _fit(list(found), source, target, tolerance)
    # The mirror image of points on a plane fits too, by tipping the map over.
    reach = (
        2 * residuals(fit, source, target)[kept].max() + MIN_NOISE * np.ptp(target, axis=0).max()
    )
    mirror, mirror_fits = fit_similarity(-source[kept], target[kept], reach)
    up = plan_from_world(site)[2]
    upright, mirror_upright = fit.rigid.rotation[2] @ up, -mirror.rigid.rotation[2] @ up
    if mirror_fits.all() and not known.ordered and upright < UPRIGHT < mirror_upright:
        raise InputError(
            "these positions would tip the map over, as swapped columns do. Give their "
            "order with a heading, such as 'name northing easting height' or 'name x y z'"
        )
    errors, site = residuals(fit, source, target), move_map(site, fit)
    if earth:
        site = replace(site, earth=replace(earth, error_m=math.sqrt(np.mean(errors[kept] ** 2))))
    bad = tuple(name for name, good in zip(found, kept, strict=True) if not good)
    return Alignment(site, fit.scale, dict(zip(found, errors.tolist(), strict=True)), bad)


def _fit(
    names: list[str], source: Floats, target: Floats, tolerance: float | None
) -> tuple[Similarity, Mask]:
    radius = float(np.median(np.linalg.norm(target - np.median(target, axis=0), axis=1)))
    if tolerance is None:
        usual = OUTLIER_RESIDUALS * typical_residual(source, target)
        tolerance = min(max(usual, MIN_TOLERANCE * radius), MAX_TOLERANCE * radius)
    elif not 0 < tolerance < math.inf:
        raise InputError(f"the tolerance must be a positive number of metres, not {tolerance:g}")
    fit, kept = fit_similarity(source, target, tolerance)
    errors = residuals(fit, source, target)
    listed = ", ".join(f"{names[i]} {errors[i]:.3g}" for i in np.argsort(-errors)[:LISTED])
    if not kept.all() and _is_mirrored(source, target, tolerance, kept):
        raise InputError(
            "the positions are a mirror image of the map: two of their columns are swapped, or "
            "their frame is left-handed. A heading such as 'name northing easting height' gives "
            "the columns' order"
        )
    # Any three fit nearly, so it takes a fourth to show that they are the right ones.
    if not kept.all() and kept.sum() < max(4, len(kept) // 2 + 1):
        raise InputError(
            f"only {kept.sum()} of the {len(kept)} positions fit the map within {tolerance:.3g} m; "
            f"{names[errors.argmax()]} fits worst. Residuals in metres: {listed}. Check them, add "
            "more, or raise --tolerance; degrees need the heading 'name latitude longitude height'"
        )
    noise = max(most_noise(errors[kept]), MIN_NOISE * radius)
    if rotation_std_degrees(target[kept], noise, int(kept.sum())) > MAX_ROTATION_STD_DEGREES:
        raise InputError(
            "the positions lie too nearly on a line, for their errors, to fix the rotation about "
            f"it; add one well off that line. Residuals in metres: {listed}"
        )
    return fit, kept


def _is_mirrored(source: Floats, target: Floats, tolerance: float, kept: Mask) -> bool:
    return bool(fit_similarity(-source, target, tolerance)[1].sum() > max(kept.sum(), 3))
