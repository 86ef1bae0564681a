import shutil
import urllib.request
from dataclasses import replace

import numpy as np
import pytest

from wheresplat import Camera, InputError, Localizer, Map, Pose
from wheresplat.evaluation.poses import read_queries, score
from wheresplat.geometry import Similarity
from wheresplat_mapping import BuildOptions, build_map
from wheresplat_mapping.capture import read_capture, write_colmap_text
from wheresplat_mapping.options import LandmarkOptions, TrainingOptions, TriangulationOptions
from wheresplat_mapping.presets import PRESETS
from wheresplat_mapping.synthetic import write_scene

QUICK = BuildOptions(preset=replace(PRESETS["fast"], min_steps=40, gaussians=15_000), device="cpu")


def reposed(scene, folder, change):
    """A copy of the scene's capture with each cam_from_world changed."""
    shutil.copytree(scene / "map/images", folder / "images")
    photos = read_capture(scene / "map").photos
    write_colmap_text(
        folder / "sparse/0", [replace(f, cam_from_world=change(f.cam_from_world)) for f in photos]
    )
    return folder


def figures(site, queries):
    localizer = Localizer(site)
    return score(queries, [localizer.localize(query.path, query.camera) for query in queries])


def test_landmarks_lie_on_the_rooms_surfaces(site, room):
    keyframe, seen = site.keyframes[5], site.observations
    pose = site.world_from_map.move_camera(keyframe.cam_from_map)
    rows = seen.keyframes == 5
    local = pose.apply(site.world_from_map.apply(site.points[seen.landmarks[rows]]))
    assert (
        np.median(np.linalg.norm(keyframe.camera.project(local) - seen.pixels[rows], axis=1)) < 0.1
    )
    x, y = seen.pixels[rows].astype(int).T
    assert np.median(np.abs(local[:, 2] / room.depth(keyframe.camera, pose)[y, x] - 1)) < 0.003


def test_markers_are_higher_on_landmarks_than_elsewhere(site):
    markers = site.gaussians.marker_logits.sigmoid().numpy()
    keys = np.isin(np.arange(len(markers)), site.landmarks.gaussians)
    assert np.median(markers[keys]) > 2 * np.median(markers[~keys])


def test_a_map_has_checked_itself(site):
    check = site.record["check"]
    assert check["localized"] == check["views"] == 12
    assert 0 < check["median_error"] < 0.003


def test_the_same_seed_gives_the_same_map_even_when_interrupted(scene, tmp_path):
    def interrupt(stage, done, total):
        if stage.startswith("Training") and done == 10:
            raise KeyboardInterrupt

    first, path = build_map(scene / "map", tmp_path / "a.wsmap", QUICK), tmp_path / "b.wsmap"
    path.write_bytes(b"the old map")
    with pytest.raises(KeyboardInterrupt):
        build_map(scene / "map", path, QUICK, progress=interrupt)
    assert path.read_bytes() == b"the old map"
    stages = set()
    resumed = build_map(scene / "map", path, QUICK, progress=lambda stage, *_: stages.add(stage))
    assert resumed.version == first.version
    assert "Triangulating" not in stages
    assert sorted(p.name for p in tmp_path.iterdir()) == ["a.wsmap", "b.wsmap"]


def test_kept_stages_are_reused_only_while_their_inputs_hold(scene, tmp_path):
    capture = reposed(scene, tmp_path / "capture", lambda pose: pose)

    def build(**changes):
        notes, options = [], replace(QUICK, work=tmp_path / "work", **changes)
        return build_map(capture, tmp_path / "a.wsmap", options, note=notes.append).version, notes

    version, _ = build()
    assert build() == (version, ["Reused from an earlier run: geometry, splat"])
    reseeded, notes = build(seed=1)
    assert reseeded != version
    assert notes == ["Reused from an earlier run: geometry"]
    with next((capture / "images").iterdir()).open("ab") as photo:
        photo.write(b"\0")
    assert build(seed=1)[1] == []


def test_a_stages_options_redo_it_and_what_follows_but_nothing_earlier(scene, tmp_path):
    options = replace(QUICK, preset=replace(QUICK.preset, min_steps=10), work=tmp_path / "work")
    versions = set()
    for change, reused in [
        ({}, []),
        ({"landmarks": LandmarkOptions(min_similarity=0.5)}, ["geometry, splat"]),
        ({"training": TrainingOptions(normal_weight=0.0)}, ["geometry"]),
        ({"triangulation": TriangulationOptions(max_keypoints=500)}, []),
    ]:
        options, notes = replace(options, **change), []
        site = build_map(scene / "map", tmp_path / "a.wsmap", options, note=notes.append)
        assert notes == [f"Reused from an earlier run: {stages}" for stages in reused]
        assert site.version not in versions
        versions.add(site.version)


@pytest.mark.parametrize("scale", [0.01, 100])
def test_a_far_scaled_and_rotated_frame_is_as_accurate(scene, queries, tmp_path, scale):
    moved = Similarity(scale, Pose.from_quaternion([1, 2, 3, 4], [4.5e5, 5.4e6, 300]))
    site = build_map(reposed(scene, tmp_path, moved.move_camera), tmp_path / "a.wsmap", QUICK)
    found = figures(
        site, [replace(q, cam_from_world=moved.move_camera(q.cam_from_world)) for q in queries]
    )
    assert found["median_cm"] / scale < 0.15
    assert site.units == "arbitrary"


def test_distorted_photos_at_any_roll_make_an_accurate_map(room, tmp_path):
    camera = Camera.parse("OPENCV 400 300 330 335 205 146 -0.2 0.05 0.001 -0.002")
    rolls = [
        Pose.from_quaternion([np.cos(a), 0, 0, np.sin(a)], [0, 0, 0]) for a in np.arange(12) * 0.6
    ]
    poses = [roll @ pose for roll, pose in zip(rolls, room.mapping_poses(12, 0.25), strict=True)]
    write_scene(tmp_path, room, camera, poses, room.query_poses(3, sweep=0.25))
    site = build_map(tmp_path / "map", tmp_path / "a.wsmap", QUICK)
    assert figures(site, read_queries(tmp_path / "queries"))["recall_1cm_1deg"] == 1


def test_without_weights_only_auto_falls_back_to_sift(scene, queries, tmp_path, monkeypatch):
    def offline(*_, **__):
        raise OSError("no network")

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(urllib.request, "urlopen", offline)
    with pytest.raises(InputError, match="no network"):
        build_map(scene / "map", tmp_path / "a.wsmap", replace(QUICK, features="xfeat"))
    notes = []
    site = build_map(scene / "map", tmp_path / "a.wsmap", QUICK, note=notes.append)
    assert (site.features, site.weights, len(notes)) == ("sift", {}, 1)
    assert "SIFT" in notes[0]
    assert figures(Map.load(tmp_path / "a.wsmap"), queries)["recall_1cm_1deg"] == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (Pose.inverse, "seem to be inverted"),
        (lambda pose: Pose(np.diag([1.0, -1, -1]), np.zeros(3)) @ pose, "wrong camera axes"),
        (
            lambda pose: Pose.from_quaternion(np.roll(pose.quaternion, 1), pose.translation),
            "x y z w",
        ),
        (lambda pose: Pose(pose.rotation, np.zeros(3)), "one spot"),
    ],
)
def test_wrong_poses_fail_before_training_with_the_cause(scene, tmp_path, change, cause):
    stages, capture = set(), reposed(scene, tmp_path / "capture", change)
    with pytest.raises(InputError, match=cause):
        build_map(
            capture, tmp_path / "a.wsmap", QUICK, progress=lambda stage, *_: stages.add(stage)
        )
    assert "Training Gaussians" not in stages
    assert list(tmp_path.iterdir()) == [capture]


@pytest.mark.parametrize(
    ("output", "cause"), [("photo.jpg", r"\.wsmap"), ("file/a.wsmap", "not a writable folder")]
)
def test_a_bad_output_is_refused_before_any_work(tmp_path, output, cause):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=cause):
        build_map(tmp_path / "no capture", tmp_path / output, QUICK)


@pytest.mark.cuda
def test_a_map_built_on_the_gpu_serves_the_cpu(scene, queries, tmp_path):
    site = build_map(scene / "map", tmp_path / "a.wsmap", BuildOptions(device="cuda"))
    localizer = Localizer(site, device="cpu")
    found = score(queries, [localizer.localize(query.path, query.camera) for query in queries])
    assert found["recall_1cm_1deg"] == 1
    assert found["median_cm"] < 0.15
