"""Adding a later visit to a map, without moving its frame."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
from scipy.spatial.distance import pdist

from wheresplat import Localized, Localizer, Map
from wheresplat.arrays import Floats
from wheresplat.errors import InputError
from wheresplat.geometry import Pose, Similarity
from wheresplat.localize.pose.visits import visit_placement
from wheresplat.maps.record import Visit, VisitPlacement
from wheresplat_mapping.capture import Capture
from wheresplat_mapping.frames.similarity import fit_similarity
from wheresplat_mapping.options import BuildOptions
from wheresplat_mapping.pipeline.merge import merge_maps
from wheresplat_mapping.pipeline.stages import Network, Stages
from wheresplat_mapping.pipeline.work import work_folder
from wheresplat_mapping.progress import Note, Progress, reported, silent

MIN_ANCHORS = 3  # photos of the visit that the map must localize
MIN_AGREEING = 0.75  # of those
MAX_CHECK_LOSS = 0.3  # of the self-check's photos
TOLERANCE = 0.01  # of the distance to what they see: how far they may be from the visit's own poses
MIN_BASELINE = 0.05  # likewise: their spread, which gives the visit its scale


def extend_map(
    map_path: str | PathLike[str],
    capture: str | PathLike[str],
    output: str | PathLike[str],
    options: BuildOptions | None = None,
    *,
    progress: Progress = silent,
    note: Note = lambda _: None,
) -> Map:
    """Add a capture in any frame, or in none. It must show some of what the map already does."""
    options, output, site = options or BuildOptions(), Path(output), Map.load(map_path)
    if options.features not in ("auto", site.features) or options.weights:
        raise InputError(
            f"a map keeps its extractor and weights, and this one's is {site.features}"
        )
    if options.points or options.splat:
        raise InputError(
            "a map is extended with photos or video, not with a point cloud or a splat"
        )
    if not any(keyframe.jpeg for keyframe in site.keyframes):  # it must go on holding no photos
        options = replace(options, compact=True)
    localizer = Localizer(site, device=options.device)
    with work_folder(output, options.work) as folder:
        stages = Stages(options, folder, progress, note)
        visit = stages.read(Path(capture))
        if visit.splat:
            raise InputError(
                f"a map is extended with photos or video; {visit.splat.path} is a splat"
            )
        world_from_visit, placement, astray = _register(visit, localizer, progress, note)
        map_from_visit = site.world_from_map.inverse() @ world_from_visit
        # Rotated before it is mapped, so that no Gaussian needs rotating afterwards.
        rotation = Similarity(1.0, Pose(map_from_visit.rigid.rotation, np.zeros(3)))
        photos = (
            replace(photo, cam_from_world=rotation.move_camera(photo.cam_from_world))
            for photo in visit.photos
            if photo.name not in astray
        )
        visit = Capture(tuple(photos), notes=(), left_out=visit.left_out | astray)
        added = stages.map(visit, Network(site.features, site.weights))
        merged = merge_maps(site, added, map_from_visit @ rotation.inverse() @ added.world_from_map)
        visit_record: Visit = {
            "keyframes": [len(site.keyframes), len(merged.keyframes)],
            **placement,
        }
        visits = [*site.record.get("visits", ()), visit_record]
        merged = stages.checked(replace(merged, record={**merged.record, "visits": visits}), visit)
        if _passed(merged) < _passed(site) - MAX_CHECK_LOSS:
            raise InputError(
                f"the visit would spoil the map: its self-check falls from {_passed(site):.0%} "
                f"to {_passed(merged):.0%} of photos localized. Nothing was written"
            )
        merged.save(output)
    return Map.load(output)


def _passed(site: Map) -> float:
    check = site.record.get("check")
    return check["localized"] / check["views"] if check else 0.0


def _register(
    visit: Capture, localizer: Localizer, progress: Progress, note: Note
) -> tuple[Similarity, VisitPlacement, dict[str, str]]:
    """The visit keeps its own shape, so that it may reach beyond the map.

    Also gives the covariance of its placement, and the photos that the map places elsewhere.
    """
    names, own, found, distances, covariances = [], [], [], [], []
    for photo in reported(visit.photos, "Localizing the visit", progress):
        result = localizer.localize(photo.path, photo.camera)
        if isinstance(result, Localized):
            names.append(photo.name)
            own.append(photo.cam_from_world)
            found.append(result.cam_from_world)
            covariances.append(result.covariance)
            offsets = result.match_points - result.cam_from_world.centre
            distances.append(np.median(np.linalg.norm(offsets, axis=1)))
    counted = f"{len(found)} of the visit's {len(visit.photos)} photos"
    distance = float(np.median(distances)) if found else 0.0
    if len(found) < MIN_ANCHORS or _spread(found) < MIN_BASELINE * distance or _spread(own) == 0:
        raise InputError(
            f"the map localizes {counted}, and needs {MIN_ANCHORS} taken from different spots; "
            "start the visit in a part that is already mapped"
        )
    # Centres alone leave a straight walk free to roll, so each photo also lends its axes.
    reach = distance / 2
    source, target = _tripods(own, reach * _spread(own) / _spread(found)), _tripods(found, reach)
    world_from_visit, fits = fit_similarity(source, target, TOLERANCE * distance)
    agreeing = np.asarray(fits.reshape(len(found), -1).all(1))
    if agreeing.sum() < max(MIN_ANCHORS, MIN_AGREEING * len(found)):
        raise InputError(
            f"the map localizes {counted}, but not where the visit's own poses put them"
        )
    residuals = np.linalg.norm(world_from_visit.apply(source) - target, axis=1)
    note(f"Placed by {counted}, a median {np.median(residuals):.3g} map units from the fit")
    cause = "the map and the visit's own poses disagree on where it was taken"
    astray = {name: cause for name, agrees in zip(names, agreeing, strict=True) if not agrees}
    if astray:
        note(f"Left out {len(astray)} of them, which do not fit")
    to_map, rows = localizer.map.world_from_map.inverse(), np.flatnonzero(agreeing)
    placement = visit_placement(
        [(to_map @ world_from_visit).move_camera(own[row]) for row in rows],
        [to_map.move_camera(found[row]) for row in rows],
        [to_map.move_covariance(covariances[row]) for row in rows],
    )
    return world_from_visit, placement, astray


def _spread(poses: list[Pose]) -> float:
    """The median distance between two of the cameras."""
    return float(np.median(pdist([pose.centre for pose in poses[:: 1 + len(poses) // 500]])))


def _tripods(poses: list[Pose], reach: float) -> Floats:
    """Each camera's centre, and a point ahead of it and one to its right."""
    local = np.array([[0, 0, 0], [0, 0, reach], [reach, 0, 0]])
    return np.concatenate([pose.inverse().apply(local) for pose in poses])
