"""Maps from a splat that was trained elsewhere."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from wheresplat import Localized, Localizer
from wheresplat.errors import InputError
from wheresplat.geometry import Pose, Similarity
from wheresplat.splats import render
from wheresplat_cli.main import main
from wheresplat_mapping import BuildOptions, build_map
from wheresplat_mapping.capture import read_capture, write_colmap_text
from wheresplat_mapping.capture.formats.splat import read_splat
from wheresplat_mapping.capture.views import Photos
from wheresplat_mapping.export import export_splat
from wheresplat_mapping.options import SplatImportOptions
from wheresplat_mapping.pipeline.inputs import prepare_capture
from wheresplat_mapping.training.splat_import.checks import check_photos

FAST = BuildOptions(preset="fast")
FAR = Similarity(1.0, Pose.from_quaternion([0.8, 0.1, -0.5, 0.3], [465_000, 5_249_000, 400]))


def errors(site, queries, move=None):
    localizer = Localizer(site)
    results = [localizer.localize(query.path, query.camera) for query in queries]
    truths = [move.move_camera(q.cam_from_world) if move else q.cam_from_world for q in queries]
    return [
        result.cam_from_world.distance_to(truth) if isinstance(result, Localized) else np.inf
        for result, truth in zip(results, truths, strict=True)
    ]


@pytest.fixture(scope="module")
def photos(scene):
    return read_capture(scene / "map").photos[3:9]


@pytest.fixture(scope="module")
def ply(map_path, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "room.ply"
    with pytest.raises(SystemExit, match="0"):
        main(["export", str(map_path), "-o", str(path)])
    return path


def test_a_far_rotated_map_survives_export_and_import(site, queries, tmp_path):
    far = replace(site, world_from_map=FAR @ site.world_from_map, background=None)  # a PLY has none
    assert export_splat(far, tmp_path / "far.ply").origin[1] == 5_249_000
    built = build_map(tmp_path / "far.ply", tmp_path / "far.wsmap", FAST)
    assert built.units == "metres" and len(built.keyframes) == len(site.keyframes)
    assert np.median(errors(built, queries, FAR)) < 0.05
    view = queries[0].camera, FAR.move_camera(queries[0].cam_from_world)
    before, after = (Localizer(one).render(*view).astype(int) for one in (far, built))
    assert np.abs(after - before).mean() < 0.3


def test_a_splat_with_photos_gains_markers(photos, ply, queries, tmp_path):
    for photo in photos:
        shutil.copy(photo.path, tmp_path)
    write_colmap_text(tmp_path, photos)
    built = build_map(tmp_path, tmp_path / "a.wsmap", replace(FAST, splat=ply))
    own = built.gaussians[built.gaussians.opacity_logits > -10]
    assert len(own) == len(read_splat(ply).gaussians)
    keyframe, markers = built.keyframes[0], own.marker_logits.sigmoid()[:, None]
    drawn = render(own, keyframe.camera, keyframe.cam_from_map, markers).extra[0]
    x, y = built.observations.pixels[built.observations.keyframes == 0].astype(int).T
    assert drawn[y, x].mean() > 1.2 * drawn.mean()
    assert np.median(errors(built, queries)) < 0.03


def test_a_splat_alone_is_seen_from_the_front(ply, queries, tmp_path):
    search = SplatImportOptions(views=8, first_candidates=80, offspring=24)
    options = replace(FAST, camera=queries[0].camera, splat_import=search)
    built = build_map(shutil.copy(ply, tmp_path), tmp_path / "a.wsmap", options)
    assert np.median(errors(built, queries)) < 0.1


def test_a_splat_in_another_frame_is_refused(ply, photos, tmp_path):
    nudge = Pose(np.eye(3), np.array([0.05, 0.05, 0.05]))
    moved = [replace(photo, cam_from_world=photo.cam_from_world @ nudge) for photo in photos]
    with pytest.raises(InputError, match="does not line up with the photos"):
        check_photos(read_splat(ply), Photos(moved, 800_000))
    views = json.loads(ply.with_suffix(".cameras.json").read_text())
    rotation = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])
    rotated = [
        {**v, **{k: (rotation @ v[k]).tolist() for k in ("position", "rotation")}} for v in views
    ]
    (tmp_path / "cameras.json").write_text(json.dumps(rotated))
    with pytest.raises(InputError, match="does not line up with the cameras"):
        prepare_capture(tmp_path, tmp_path, BuildOptions(splat=ply))


def test_export_never_writes_over_another_kind_of_file(site, map_path):
    with pytest.raises(InputError, match=r"must end in \.ply"):
        export_splat(site, map_path)


def test_an_export_saved_into_a_capture_does_not_replace_it(site, scene, tmp_path):
    folder = shutil.copytree(scene / "map", tmp_path / "map")
    export_splat(site, folder / "site.ply")
    capture = read_capture(folder)
    assert capture.splat is None and capture.cloud is None
    shutil.rmtree(folder / "sparse")
    with pytest.raises(InputError, match="no photos with poses"):
        read_capture(folder)


def test_inrias_output_folder_gives_its_last_splat_and_its_cameras(site, ply, tmp_path):
    for step in (7000, 30000):
        (tmp_path / f"point_cloud/iteration_{step}").mkdir(parents=True)
        last = shutil.copy(ply, tmp_path / f"point_cloud/iteration_{step}/point_cloud.ply")
    shutil.copy(ply.with_suffix(".cameras.json"), tmp_path / "cameras.json")
    for given in (tmp_path, last):
        capture = prepare_capture(given, tmp_path / ".work")
        assert capture.splat.path == last and len(capture.photos) == len(site.keyframes)
