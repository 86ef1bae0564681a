"""From images to posed photos: the stages of structure from motion, and the checks on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wheresplat.arrays import Floats
from wheresplat.errors import InputError
from wheresplat.geometry import Camera, Pose
from wheresplat.geometry.viewpoints import dot, unit
from wheresplat_mapping.capture.model import PosedPhoto
from wheresplat_mapping.options import SfmOptions
from wheresplat_mapping.progress import Progress
from wheresplat_mapping.sfm.colmap import camera_of, pycolmap
from wheresplat_mapping.sfm.images import SfmImage, share_cameras
from wheresplat_mapping.sfm.mapper import MIN_IMAGES, Known, find_model, refine
from wheresplat_mapping.sfm.pairs import first_pairs, more_pairs, rank_by_retrieval
from wheresplat_mapping.sfm.parallax import is_pure_rotation
from wheresplat_mapping.sfm.view_graph import ViewGraph

MIN_POINTS = 30  # that an image must see for its pose to be trusted
MIN_PARALLAX_DEGREES = 2.0  # between the outermost rays to a point, for the median point
MIN_AXIS_SPREAD_DEGREES = 5.0  # of the viewing directions, for them to fix a focal length
CLOSE_FIT_PX = 0.5
OWN_CAMERAS_GAIN = 1.15  # in closely fitting observations, to believe that cameras differ

NO_PARALLAX = (
    "the photos show no parallax, as when the camera turns on the spot or only sees far-off "
    "things. Walk sideways or round the subject, taking a step between photos"
)
NO_OVERLAP = (
    "too few of the photos overlap to recover their poses. Take a step between photos, keep "
    "about two thirds of each in the next, and include things with texture"
)


@dataclass(frozen=True, eq=False)
class Registration:
    photos: list[PosedPhoto]
    points: Floats  # (P, 3)
    error_px: float  # the mean reprojection error, in working pixels
    left_out: dict[str, str]


def register_images(
    images: Sequence[SfmImage],
    calibrated: bool,
    options: SfmOptions,
    scratch: Path,
    progress: Progress,
) -> Registration:
    graph, owners = ViewGraph(images), share_cameras(images)
    ranked = rank_by_retrieval(images, options)
    known = Known.LENS if calibrated else Known.NOTHING
    graph.add(first_pairs(images, ranked, options), progress)
    if is_pure_rotation(graph):
        raise InputError(NO_PARALLAX)
    model = find_model(graph, owners, known, scratch, progress)
    unregistered = sorted(set(range(len(images))) - set(model.reg_image_ids()))
    if graph.add(more_pairs(unregistered, ranked), progress):
        again = find_model(graph, owners, known, scratch, progress)
        model = max(again, model, key=lambda m: m.num_reg_images())
    # Without EXIF, photos of one size are usually from one camera at one zoom, but not always.
    apart = [
        o if images[o].focal_known or images[o].source.video else i for i, o in enumerate(owners)
    ]
    if apart != owners:
        other = find_model(graph, apart, known, scratch, progress)
        if _close_fits(other) > OWN_CAMERAS_GAIN * _close_fits(model):
            model, owners = other, apart
    if model.num_reg_images() < MIN_IMAGES:
        raise InputError(NO_PARALLAX if graph.lacks_parallax() else NO_OVERLAP)
    if not calibrated and all(image.focal_known for image in images) and _all_look_one_way(model):
        # A longer lens then fits as well from further off, so the estimate drifts: trust EXIF.
        held = find_model(graph, owners, Known.FOCAL, scratch, progress)
        if held.num_reg_images() >= model.num_reg_images():
            model, known = held, Known.FOCAL
    progress("Refining poses", 0, 1)
    model = refine(model, graph, owners, known, scratch)
    progress("Refining poses", 1, 1)
    return _checked(model, graph)


def _all_look_one_way(model: pycolmap.Reconstruction) -> bool:
    axes = np.array([model.images[index].viewing_direction() for index in model.reg_image_ids()])
    return bool((axes @ unit(axes.mean(0))).min() > np.cos(np.radians(MIN_AXIS_SPREAD_DEGREES)))


def _close_fits(model: pycolmap.Reconstruction) -> int:
    model.update_point_3d_errors()
    return sum(p.track.length() for p in model.points3D.values() if p.error < CLOSE_FIT_PX)


def _checked(model: pycolmap.Reconstruction, graph: ViewGraph) -> Registration:
    photos, left_out = [], {}
    registered, linked = set(model.reg_image_ids()), {i for pair in graph.geometries for i in pair}
    for index, image in enumerate(graph.images):
        if index not in linked:
            left_out[image.source.name] = "it overlaps no other photo"
        elif index not in registered or model.images[index].num_points3D < MIN_POINTS:
            left_out[image.source.name] = "it overlaps the largest group of photos too little"
        elif (camera := _plausible_camera(image, model, index)) is None:
            left_out[image.source.name] = "its lens could not be estimated"
        else:
            pose = Pose.from_matrix(model.images[index].cam_from_world().matrix())
            photos.append(PosedPhoto(image.source.name, image.source.path, camera, pose))
    if len(photos) < MIN_IMAGES or _parallax_degrees(model) < MIN_PARALLAX_DEGREES:
        panoramic = len(photos) >= MIN_IMAGES or graph.lacks_parallax()
        raise InputError(NO_PARALLAX if panoramic else NO_OVERLAP)
    points = np.array([model.points3D[key].xyz for key in sorted(model.point3D_ids())])
    return Registration(photos, points, model.compute_mean_reprojection_error(), left_out)


def _plausible_camera(image: SfmImage, model: pycolmap.Reconstruction, index: int) -> Camera | None:
    try:
        return Camera.parse(str(image.stored(camera_of(model, index))))
    except InputError:
        return None


def _parallax_degrees(model: pycolmap.Reconstruction) -> float:
    centres = {index: model.images[index].projection_center() for index in model.reg_image_ids()}
    ends = []
    for point in model.points3D.values():
        seen_by = [element.image_id for element in point.track.elements]
        ends.append([centres[min(seen_by)] - point.xyz, centres[max(seen_by)] - point.xyz])
    first, last = unit(np.array(ends)).swapaxes(0, 1)
    return float(np.degrees(np.arccos(min(1.0, float(np.median(dot(first, last)))))))
