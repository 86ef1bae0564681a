"""Finding in a map the points that the user picked in its photos."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations

import numpy as np

from wheresplat import Localizer, Map
from wheresplat.arrays import Floats
from wheresplat.errors import InputError
from wheresplat.geometry.viewpoints import unit
from wheresplat.maps import Keyframe
from wheresplat_mapping.frames.survey import Pick

MAX_MISS = 0.006  # radians: how far a pick may be from its point, about 0.5% of a photo's width
MIN_RAY_DEGREES = 2.0  # between a point's rays; with less, the map's surface gives its depth


def keyframe_finder(site: Map) -> Callable[[str], Keyframe | None]:
    """By name, in any letter case unless that leaves a doubt."""
    exact, folded = {k.name: k for k in site.keyframes}, defaultdict(list)
    for keyframe in site.keyframes:
        folded[keyframe.name.casefold()].append(keyframe)

    def find(name: str) -> Keyframe | None:
        alike = folded[name.casefold()]
        return exact.get(name, alike[0] if len(alike) == 1 else None)

    return find


def locate_picks(
    site: Map, picks: Sequence[Pick], note: Callable[[str], None], *, lift: bool = True
) -> dict[str, Floats]:
    """Each point in the world's frame. `note` hears of the picks and points that are left out.

    With `lift`, a point picked from one side only takes its depth from the map's surface.
    """
    find, points = keyframe_finder(site), {}
    seen: dict[str, dict[Keyframe, Floats]] = defaultdict(dict)
    for pick in picks:
        if (keyframe := find(pick.photo)) is None:
            note(f"Left out the pick of {pick.point} in {pick.photo}: no such photo is in the map")
        else:
            seen[pick.point][keyframe] = _checked_pixel(pick, keyframe)
    localizer = cache(lambda: Localizer(site, device="cpu"))
    for name, pixels in seen.items():
        if _has_parallax(pixels):
            point, agreeing = _triangulate(pixels)
            if len(agreeing) <= len(pixels) / 2:
                note(f"Left out {name}: its picks in {_names(list(pixels))} are not of one point")
                continue
            if wrong := [keyframe for keyframe in pixels if keyframe not in agreeing]:
                note(f"Left out the pick of {name} in {_names(wrong)}: the others disagree with it")
            points[name] = site.world_from_map.apply(point)
            continue
        if not lift:
            note(f"Left out {name}: it is picked from one side only")
            continue
        keyframe, pixel = next(iter(pixels.items()))
        cam_from_world = site.world_from_map.move_camera(keyframe.cam_from_map)
        point = localizer().lift(keyframe.source, cam_from_world, pixel)[0]
        if np.isfinite(point).all():
            points[name] = point
            note(f"{name} takes its depth from the map's surface; a second pick would be surer")
        else:
            note(f"Left out {name}: the map has no surface there; pick it from another side too")
    return points


def _checked_pixel(pick: Pick, keyframe: Keyframe) -> Floats:
    pixel, camera = np.array(pick.pixel), keyframe.source
    inside = (pixel >= 0).all() and (pixel <= (camera.width, camera.height)).all()
    if not (inside and np.isfinite(camera.unproject(pixel)).all()):
        raise InputError(
            f"{pick.point} is picked at ({pixel[0]:g}, {pixel[1]:g}), outside {pick.photo}, which "
            f"is {camera.width}x{camera.height} as stored, before any EXIF rotation"
        )
    return pixel


def _rays(pixels: dict[Keyframe, Floats]) -> tuple[Floats, Floats]:
    """Origins and unit directions, in the map's frame."""
    directions = [k.source.unproject(p) @ k.cam_from_map.rotation for k, p in pixels.items()]
    return np.array([k.cam_from_map.centre for k in pixels]), unit(np.array(directions))


def _has_parallax(pixels: dict[Keyframe, Floats]) -> bool:
    directions = _rays(pixels)[1]
    return bool((directions @ directions.T).min() < np.cos(np.radians(MIN_RAY_DEGREES)))


def _triangulate(pixels: dict[Keyframe, Floats]) -> tuple[Floats, list[Keyframe]]:
    """The point on which most rays agree, and their keyframes."""
    origins, directions = _rays(pixels)
    across = np.eye(3) - directions[:, :, None] * directions[:, None]

    def meet(rows: Sequence[int]) -> Floats:
        pulls = across[list(rows)]
        target = (pulls @ origins[list(rows), :, None]).sum(0)[:, 0]
        point: Floats = np.linalg.lstsq(pulls.sum(0), target)[0]
        return point

    def misses(rows: Sequence[int]) -> Floats:
        angles: Floats = np.linalg.norm(unit(meet(rows) - origins) - directions, axis=1)
        return angles

    subsets = [range(len(origins)), *combinations(range(len(origins)), 2)]
    best = min(subsets, key=lambda rows: np.minimum(misses(rows), MAX_MISS).sum())
    rows = np.flatnonzero(misses(best) < MAX_MISS).tolist()
    agreeing = [list(pixels)[row] for row in rows]
    if len(rows) < 2 or not _has_parallax({keyframe: pixels[keyframe] for keyframe in agreeing}):
        return meet(best), []
    return meet(rows), agreeing


def _names(keyframes: list[Keyframe]) -> str:
    return ", ".join(keyframe.name for keyframe in keyframes)
