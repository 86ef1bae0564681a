"""Finding in a map the points that the user picked in its photos, or in later ones."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path

import numpy as np

from wheresplat import Camera, Localized, Localizer, Map, Pose
from wheresplat.arrays import Floats
from wheresplat.errors import InputError
from wheresplat.geometry.picture import prepare, resize
from wheresplat.geometry.viewpoints import unit
from wheresplat.io.photos import decode_photo, read_photo
from wheresplat.localize.pose.covariance import difference
from wheresplat.localize.result import vector
from wheresplat.maps.parts import Keyframe
from wheresplat.tables import Row
from wheresplat_mapping.frames.survey import Pick
from wheresplat_mapping.progress import Note

MAX_RESIDUAL = 0.006  # radians: how far a pick may be from its point, about 0.5% of a photo's width
MIN_RAY_DEGREES = 2.0  # between a point's rays; with less, the map's surface gives its depth
# Two pictures are the same if this share of their thumbnails is within so many grey levels.
SAME_POSE = 40.0  # a squared Mahalanobis distance, in six dimensions
THUMBNAIL, SAME_SHARE, SAME_GREY = 96, 0.7, 2


@dataclass(frozen=True, eq=False)
class Point:
    position: Floats  # in the world
    triangulated: bool  # or else its depth is that of the map's surface


@dataclass(frozen=True, eq=False)
class _View:
    name: str
    camera: Camera
    cam_from_world: Pose


def keyframe_finder(site: Map) -> Callable[[str], Keyframe | None]:
    """By name, in any letter case unless that is ambiguous."""
    exact, folded = {k.name: k for k in site.keyframes}, defaultdict(list)
    for keyframe in site.keyframes:
        folded[keyframe.name.casefold()].append(keyframe)

    def find(name: str) -> Keyframe | None:
        alike = folded[name.casefold()]
        return exact.get(name, alike[0] if len(alike) == 1 else None)

    return find


def measure_picks(
    site: Map, picks: Sequence[Pick], camera: Camera | None = None, note: Note = lambda _: None
) -> list[Row]:
    """A row for each point. `camera` is that of the photos that are not the map's own."""
    points, rows = locate_picks(site, picks, note, camera), []
    find = keyframe_finder(site)
    absent = (p.photo for p in picks if not (p.folder and (p.folder / p.photo).is_file()))
    if assumed := [name for name in dict.fromkeys(absent) if find(name)]:
        note(f"Not beside the picks, so taken to be the map's own: {', '.join(assumed)}")
    for name in dict.fromkeys(pick.point for pick in picks):
        row: Row = {"point": name, "status": "not_found"}
        if point := points.get(name):
            row["status"] = "triangulated" if point.triangulated else "on_surface"
            row |= site.earth.describe(point.position) if site.earth else {}
            row |= {**vector(point.position), "units": site.units}
        rows.append(row)
    return rows


def locate_picks(
    site: Map, picks: Sequence[Pick], note: Note, camera: Camera | None = None, *, lift: bool = True
) -> dict[str, Point]:
    """`note` hears of the picks and points that are left out.

    With `lift`, a point picked from one side only takes its depth from the map's surface.
    """
    views, points = _Views(site, camera), {}
    seen: dict[str, dict[_View, Floats]] = defaultdict(dict)
    for pick in picks:
        if isinstance(view := views.of(pick), str):
            note(f"Left out the pick of {pick.point} in {pick.photo}: {view}")
        else:
            seen[pick.point][view] = _checked_pixel(pick, view.camera)
    if views.localized:
        note(f"Localized, as they are not the map's own: {', '.join(views.localized)}")
    for name, pixels in seen.items():
        if _has_parallax(pixels):
            point, agreeing = _triangulate(pixels)
            if len(agreeing) <= len(pixels) / 2:
                note(f"Left out {name}: its picks in {_names(list(pixels))} are not of one point")
                continue
            if wrong := [view for view in pixels if view not in agreeing]:
                note(f"Left out the pick of {name} in {_names(wrong)}: the others disagree with it")
            points[name] = Point(point, triangulated=True)
            continue
        if not lift:
            note(f"Left out {name}: it is picked from one side only")
            continue
        view, pixel = next(iter(pixels.items()))
        point = views.localizer.lift(view.camera, view.cam_from_world, pixel)[0]
        if np.isfinite(point).all():
            points[name] = Point(point, triangulated=False)
            note(f"{name} takes its depth from the map's surface; pick it from another side too")
        else:
            note(f"Left out {name}: the map has no surface there; pick it from another side too")
    return points


class _Views:
    """The cameras and poses of the photos that picks name."""

    def __init__(self, site: Map, camera: Camera | None) -> None:
        self._site, self._camera, self._find = site, camera, keyframe_finder(site)
        self._known: dict[tuple[str, Path | None], _View | str] = {}
        self.localized: list[str] = []  # the photos that are not the map's own

    @cached_property
    def localizer(self) -> Localizer:
        return Localizer(self._site, device="cpu")

    def of(self, pick: Pick) -> _View | str:
        """Or why there is none."""
        if (key := (pick.photo, pick.folder)) not in self._known:
            self._known[key] = self._view(*key)
        return self._known[key]

    def _view(self, name: str, folder: Path | None) -> _View | str:
        own = self._find(name)
        mapped = own and _View(own.name, own.source, self._site.to_world(own.cam_from_map))
        if folder is None or not (folder / name).is_file():
            return mapped or "no such photo is in the map, or beside the picks"
        try:
            # Cameras reuse file names, so a later photo may have that of one of the map's.
            if own and mapped and own.jpeg and _same_picture(folder / name, own):
                return mapped
            result = self.localizer.localize(folder / name, self._camera)
        except InputError as error:
            return str(error)
        if not isinstance(result, Localized):
            return result.message
        if own and mapped and not own.jpeg and _same_pose(result, mapped):
            return mapped
        self.localized.append(name)
        return _View(name, result.camera, result.cam_from_world)


def _same_pose(result: Localized, mapped: _View) -> bool:
    """A compact map has no photo to compare with."""
    offset = difference(result.cam_from_world, mapped.cam_from_world)
    return bool(offset @ np.linalg.solve(result.covariance, offset) < SAME_POSE)


def _same_picture(path: Path, keyframe: Keyframe) -> bool:
    """At any size. Not all of it need agree: a keyframe is painted over where it was masked."""
    photo, size = read_photo(path, colour=False), (THUMBNAIL, THUMBNAIL)
    try:
        camera = photo.pixel_camera(keyframe.source.fitted_to(photo.width, photo.height))
    except InputError:
        return False
    ours = prepare(photo.pixels, camera, min(1, keyframe.camera.width / camera.width)).pixels
    theirs = decode_photo(keyframe.jpeg, colour=False).pixels
    change = resize(ours, size).astype(int) - resize(theirs, size)
    return bool(np.quantile(np.abs(change), SAME_SHARE) <= SAME_GREY)


def _checked_pixel(pick: Pick, camera: Camera) -> Floats:
    pixel = np.array(pick.pixel)
    inside = (pixel >= 0).all() and (pixel <= (camera.width, camera.height)).all()
    if not (inside and np.isfinite(camera.unproject(pixel)).all()):
        raise InputError(
            f"{pick.point} is picked at ({pixel[0]:g}, {pixel[1]:g}), outside {pick.photo}, which "
            f"is {camera.width}x{camera.height} as stored, before any EXIF rotation"
        )
    return pixel


def _rays(pixels: dict[_View, Floats]) -> tuple[Floats, Floats]:
    """Origins and unit directions, in the world."""
    directions = [v.camera.unproject(p) @ v.cam_from_world.rotation for v, p in pixels.items()]
    return np.array([v.cam_from_world.centre for v in pixels]), unit(np.array(directions))


def _has_parallax(pixels: dict[_View, Floats]) -> bool:
    directions = _rays(pixels)[1]
    return bool((directions @ directions.T).min() < np.cos(np.radians(MIN_RAY_DEGREES)))


def _triangulate(pixels: dict[_View, Floats]) -> tuple[Floats, list[_View]]:
    """The point on which most rays agree, and their views."""
    origins, directions = _rays(pixels)
    across = np.eye(3) - directions[:, :, None] * directions[:, None]

    def meet(rows: Sequence[int]) -> Floats:
        projectors = across[list(rows)]
        target = (projectors @ origins[list(rows), :, None]).sum(0)[:, 0]
        point: Floats = np.linalg.lstsq(projectors.sum(0), target)[0]
        return point

    def residuals(rows: Sequence[int]) -> Floats:
        angles: Floats = np.linalg.norm(unit(meet(rows) - origins) - directions, axis=1)
        return angles

    subsets = [range(len(origins)), *combinations(range(len(origins)), 2)]
    best = min(subsets, key=lambda rows: np.minimum(residuals(rows), MAX_RESIDUAL).sum())
    rows = np.flatnonzero(residuals(best) < MAX_RESIDUAL).tolist()
    agreeing = [list(pixels)[row] for row in rows]
    if len(rows) < 2 or not _has_parallax({view: pixels[view] for view in agreeing}):
        return meet(best), []
    return meet(rows), agreeing


def _names(views: list[_View]) -> str:
    return ", ".join(view.name for view in views)
