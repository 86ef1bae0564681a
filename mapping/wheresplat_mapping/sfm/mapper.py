"""Poses from matches: COLMAP's incremental mapper, run lightly, then one careful adjustment.

Ceres runs on one thread, because its sums on several are not repeatable.
"""

import itertools
from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto
from pathlib import Path

import numpy as np

from wheresplat_mapping.progress import Progress
from wheresplat_mapping.sfm.colmap import Geometries, camera_of, database, pycolmap
from wheresplat_mapping.sfm.view_graph import MIN_INLIERS, NO_PARALLAX, ViewGraph

MIN_IMAGES = 3
POSE_ERROR_PX, POINT_ERROR_PX, RAY_ERROR_DEGREES = 8.0, 2.0, 0.5
MIN_POINTS, MIN_INLIER_SHARE = 20, 0.15  # to register an image; a corner of a building has few
EPIPOLAR_PX = 1.5
MIN_AGREEING = 0.2  # of a pair's matches; fewer fit the poses by chance
MIN_EXPLAINED = 0.8  # of the matches; a model that explains fewer is grown again from other pairs
RESTARTS = 3
RESTART_GAIN = 1.15  # in matches explained, to prefer another model
LOSS_SCALE_PX = 0.4
MIN_IMAGES_FOR_CENTRE = 5  # of each camera, to estimate its principal point
MAX_OFF_CENTRE = 0.02  # of the longer side; an estimate further off is not determined


class Known(Enum):
    """What of the cameras is held as it is."""

    NOTHING = auto()
    FOCAL = auto()
    LENS = auto()


def find_model(
    graph: ViewGraph, owners: Sequence[int], known: Known, scratch: Path, progress: Progress
) -> pycolmap.Reconstruction:
    """The largest model, which is empty if there is none.

    A mostly flat scene fits a first pair in two ways. The wrong one still registers every image,
    in a bent model, which shows in how few of the matches it explains.
    """
    model = _grow(graph, owners, _options(known), scratch, progress)
    explained, matches = _explained(model, graph)
    for pair in _other_starts(model, graph):
        if explained >= MIN_EXPLAINED * matches:
            break
        options = _options(known)
        options.init_image_id1, options.init_image_id2 = pair
        other = _grow(graph, owners, options, scratch, progress)
        count, total = _explained(other, graph)
        if count > RESTART_GAIN * explained and other.num_reg_images() >= model.num_reg_images():
            model, explained, matches = other, count, total
    return model


def _explained(model: pycolmap.Reconstruction, graph: ViewGraph) -> tuple[int, int]:
    """How many matches between its images fit its poses, and how many fit their own pair's."""
    registered = set(model.reg_image_ids())
    pairs = (geometry for pair, geometry in graph.geometries.items() if registered.issuperset(pair))
    fitting = _agreeing(model, graph).values()
    return sum(len(g.inlier_matches) for g in fitting), sum(len(g.inlier_matches) for g in pairs)


def _other_starts(model: pycolmap.Reconstruction, graph: ViewGraph) -> list[tuple[int, int]]:
    """Well-matched pairs of its images that see more than a plane, each image in one at most."""
    unused, pairs = set(model.reg_image_ids()), []
    for pair, geometry in sorted(graph.geometries.items(), key=lambda p: -len(p[1].inlier_matches)):
        if geometry.config != NO_PARALLAX and unused.issuperset(pair):
            pairs.append(pair)
            unused -= set(pair)
    return pairs[:RESTARTS]


def _grow(
    graph: ViewGraph,
    owners: Sequence[int],
    options: pycolmap.IncrementalPipelineOptions,
    scratch: Path,
    progress: Progress,
) -> pycolmap.Reconstruction:
    total, registered = len(graph.images), itertools.count(2)
    with database(graph.images, owners, graph.geometries, scratch) as path:
        models = pycolmap.incremental_mapping(
            path,
            path.parent,
            path.parent,
            options,
            next_image_callback=lambda: progress(
                "Placing photos", min(next(registered), total), total
            ),
        )
    progress("Placing photos", total, total)
    return max(models.values(), key=lambda m: m.num_reg_images(), default=pycolmap.Reconstruction())


def refine(
    model: pycolmap.Reconstruction,
    graph: ViewGraph,
    owners: Sequence[int],
    known: Known,
    scratch: Path,
) -> pycolmap.Reconstruction:
    """Triangulate anew from the matches that fit the poses. That drops pairs which agreed on a
    repeated pattern, and adds the points that only two images see."""
    free_centre = known is Known.NOTHING and _may_free_centre(model, owners)
    if free_centre:
        trial = pycolmap.Reconstruction(model)
        _adjust(trial, known, free_centre)
        free_centre = all(_off_centre(c) < MAX_OFF_CENTRE for c in trial.cameras.values())
        model = trial if free_centre else model
    options = _options(known)
    options.triangulation.ignore_two_view_tracks = False
    options.ba_global_max_num_iterations = 1
    with database(graph.images, owners, _agreeing(model, graph), scratch) as path:
        model = pycolmap.triangulate_points(model, path, path.parent, path.parent, options=options)
    _adjust(model, known, free_centre)
    model.update_point_3d_errors()
    return model


def _options(known: Known) -> pycolmap.IncrementalPipelineOptions:
    limits = (
        {"max_extra_param": np.inf} if known is Known.LENS else {}
    )  # the user's lens may be any
    return pycolmap.IncrementalPipelineOptions(
        num_threads=1,
        random_seed=0,
        extract_colors=False,
        min_model_size=MIN_IMAGES,
        init_num_trials=30,
        structure_less_registration_fallback=False,  # such a pose rests on no point
        ba_refine_focal_length=known is Known.NOTHING,
        ba_refine_extra_params=known is not Known.LENS,
        ba_local_max_refinements=1,
        ba_local_max_num_iterations=6,
        ba_local_function_tolerance=1e-3,
        ba_global_frames_ratio=1.4,
        ba_global_points_ratio=1.4,
        ba_global_max_refinements=1,
        ba_global_max_num_iterations=15,
        ba_global_function_tolerance=1e-4,
        mapper={
            "abs_pose_max_error": POSE_ERROR_PX,
            "abs_pose_min_num_inliers": MIN_POINTS,
            "abs_pose_min_inlier_ratio": MIN_INLIER_SHARE,
            "ba_local_num_images": 5,
        },
        triangulation={
            **{
                f"{step}_max_angle_error": RAY_ERROR_DEGREES
                for step in ("create", "continue", "re")
            },
            **{f"{step}_max_reproj_error": POINT_ERROR_PX for step in ("merge", "complete")},
        },
        **limits,
    )


def _agreeing(model: pycolmap.Reconstruction, graph: ViewGraph) -> Geometries:
    posed = {index: model.images[index] for index in model.reg_image_ids()}
    cameras = {index: camera_of(model, index) for index in posed}
    rays = {
        index: camera.unproject(graph.images[index].pixels) for index, camera in cameras.items()
    }
    geometries = {}
    for (a, b), rows in graph.matches.items():
        if a in posed and b in posed:
            b_from_a = posed[b].cam_from_world() * posed[a].cam_from_world().inverse()
            essential = pycolmap.essential_matrix_from_pose(b_from_a)
            in_a, in_b = rays[a][rows[:, 0]], rays[b][rows[:, 1]]
            slopes = np.column_stack([in_a @ essential[:2].T, in_b @ essential[:, :2]])
            residuals = np.abs((in_b @ essential * in_a).sum(1)) * cameras[a].focal.mean()
            fits = residuals < EPIPOLAR_PX * np.linalg.norm(slopes, axis=1)  # Sampson's distance
            if fits.sum() >= max(MIN_INLIERS, MIN_AGREEING * len(rows)):
                geometries[a, b] = pycolmap.TwoViewGeometry(
                    config=pycolmap.TwoViewGeometryConfiguration.CALIBRATED,
                    inlier_matches=rows[fits],
                )
    return geometries


def _adjust(model: pycolmap.Reconstruction, known: Known, free_centre: bool) -> None:
    options = pycolmap.BundleAdjustmentOptions(
        refine_focal_length=known is Known.NOTHING,
        refine_extra_params=known is not Known.LENS,
        refine_principal_point=free_centre,
        print_summary=False,
        ceres={"loss_function_type": "CAUCHY", "loss_function_scale": LOSS_SCALE_PX},
    )
    solver = options.ceres.solver_options
    solver.num_threads, solver.max_num_iterations, solver.function_tolerance = 1, 20, 1e-5
    config = pycolmap.BundleAdjustmentConfig()
    for index in sorted(model.reg_image_ids()):
        config.add_image(index)
    config.fix_gauge(pycolmap.BundleAdjustmentGauge.TWO_CAMS_FROM_WORLD)
    pycolmap.create_default_bundle_adjuster(options, config, model).solve()


def _may_free_centre(model: pycolmap.Reconstruction, owners: Sequence[int]) -> bool:
    images = Counter(owners[index] for index in model.reg_image_ids())
    return min(images.values()) >= MIN_IMAGES_FOR_CENTRE


def _off_centre(camera: pycolmap.Camera) -> float:
    x, y = camera.principal_point_x - camera.width / 2, camera.principal_point_y - camera.height / 2
    return float(np.hypot(x, y) / max(camera.width, camera.height))
