from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from wheresplat import InputError, Localizer, Map
from wheresplat.geometry import Pose, Similarity
from wheresplat.geometry.earth import Georeference
from wheresplat_mapping.frames.alignment import align_to_cameras, move_map
from wheresplat_mapping.frames.picks import locate_picks
from wheresplat_mapping.frames.survey import Pick, read_positions

UTM = np.array([500_000.0, 4_000_000.0, 100.0])
EARTH = Georeference.among(np.array([[-33.9, 151.2, 40.0]]), "a datum")


@pytest.fixture
def lost(site, run):
    """The room's map as ./lost.wsmap, in an unknown frame."""
    frame = Similarity(0.3, Pose.from_quaternion([1, 2, 3, 4], [5, 6, 7]))
    replace(move_map(replace(site, earth=EARTH), frame), units="arbitrary").save("lost.wsmap")
    return Path("lost.wsmap")


@pytest.fixture(scope="module")
def poses(site):
    return {k.name: site.world_from_map.move_camera(k.cam_from_map) for k in site.keyframes}


@pytest.fixture(scope="module")
def marks(site, poses):
    """Five well-spread landmarks, each with its true place and its pixels in three photos."""
    seen, points = site.observations, site.world_from_map.apply(site.points)
    rows = np.flatnonzero(np.bincount(seen.landmarks) >= 5)
    chosen = [rows[0]]
    while len(chosen) < 5:
        gaps = np.linalg.norm(points[rows, None] - points[chosen], axis=2).min(1)
        chosen.append(rows[gaps.argmax()])
    marks = {}
    for number, row in enumerate(chosen):
        views = np.sort(seen.keyframes[seen.landmarks == row])[[2, 0, -1]]
        pixels = {
            k.name: k.source.project(poses[k.name].apply(points[row]))
            for k in (site.keyframes[view] for view in views)
        }
        marks[f"P{number}"] = points[row], pixels
    return marks


def write(name, rows, heading=""):
    lines = (",".join([label, *map(repr, np.asarray(v).tolist())]) for label, v in rows.items())
    Path(name).write_text("\n".join([heading, *lines]))
    return name


def picks(marks, count=3):
    return {
        f"{name},{photo}": pixel
        for name, (_, pixels) in marks.items()
        for photo, pixel in list(pixels.items())[:count]
    }


def error(path, site, offset=0):
    """How far the map's landmarks are from where they truly are."""
    moved = Map.load(path).world_from_map.apply(site.points) - offset
    return np.abs(moved - site.world_from_map.apply(site.points)).max()


def test_cameras_set_the_frame_and_nothing_else_and_a_bad_one_is_named(
    run, lost, site, poses, queries
):
    known = {name: pose.centre + UTM for name, pose in poses.items()}
    known["map_004.jpg"] += 0.2
    before = lost.read_bytes()
    done = run("align", lost, "--cameras", write("c.csv", known | {"other.jpg": UTM}))
    assert [line.split()[0] for line in done.out.splitlines() if "bad" in line] == ["map_004.jpg"]
    assert "other.jpg" in done.err and error(lost, site, UTM) < 1e-6
    assert next(Path().glob("lost.wsmap.*.bak")).read_bytes() == before
    aligned, query = Map.load(lost), queries[0]
    assert aligned.units == "metres"
    assert np.array_equal(aligned.landmarks.descriptors, site.landmarks.descriptors)
    ours, theirs = aligned.record["check"], site.record["check"]
    assert ours["median_error"] == pytest.approx(theirs["median_error"])
    assert ours["results"][5]["error"] == pytest.approx(theirs["results"][5]["error"])
    assert np.allclose(aligned.earth.to_world(EARTH.origin), UTM, rtol=0, atol=1e-4)
    found = Localizer(aligned).localize(query.path, query.camera).cam_from_world
    assert np.linalg.norm(found.centre - UTM - query.cam_from_world.centre) < 0.02


def test_geodetic_cameras_georeference_the_map(run, lost, site, poses):
    earth = Georeference.among(np.array([[51.5, -0.1, -3.0]]), "")
    known = {name: earth.geodetic(pose.centre) for name, pose in poses.items()}
    run("align", lost, "-o", "b.wsmap", "--cameras", write("c.csv", known, "photo,lat,lon,height"))
    aligned = Map.load("b.wsmap")
    places = aligned.earth.geodetic(aligned.world_from_map.apply(site.points))
    assert np.allclose(earth.to_world(places), site.world_from_map.apply(site.points), atol=1e-4)
    assert aligned.earth.enu_from_world.scale == 1 and "c.csv" in aligned.earth.datum


def test_control_points_set_the_frame_despite_a_bad_point_and_a_bad_pick(run, lost, site, marks):
    known, picked = {name: point.copy() for name, (point, _) in marks.items()}, picks(marks)
    known["P3"][2] += 0.15
    slip = next(iter(picked))
    picked[slip] = picked[slip] + 0.3 * (np.array([240, 180]) - picked[slip])
    done = run("align", lost, "--points", write("k.csv", known), "--picks", write("p.csv", picked))
    assert "P3  0.1500 m  bad" in done.out and f"pick of {slip.replace(',', ' in ')}" in done.err
    assert error(lost, site) < 1e-4


def test_points_picked_once_are_lifted_to_the_surface(site, room, poses):
    keyframe, notes = site.keyframes[6], []
    camera, pose = keyframe.source, poses[keyframe.name]
    pixels = site.observations.pixels[site.observations.keyframes == 6][::25].astype(int)
    picked = [Pick(f"{x},{y}", keyframe.name.upper(), (x + 0.5, y + 0.5)) for x, y in pixels]
    found, depth = locate_picks(site, picked, notes.append), room.depth(camera, pose)
    errors = [
        pose.apply(found[name].position)[2] / depth[y, x] - 1
        for x, y in pixels
        if (name := f"{x},{y}") in found
    ]
    assert len(errors) > len(pixels) / 2 and np.median(np.abs(errors)) < 0.01
    assert sum("no surface" in line for line in notes) == len({p.point for p in picked} - {*found})


def test_a_distance_sets_only_the_scale(run, lost, site, marks):
    ends, before = {name: marks[name] for name in ("P0", "P1")}, Map.load(lost).world_from_map
    metres = np.linalg.norm(marks["P0"][0] - marks["P1"][0])
    run("align", lost, "--distance", metres, "--picks", write("p.csv", picks(ends)))
    after = Map.load(lost).world_from_map
    assert after.scale == pytest.approx(site.world_from_map.scale)
    assert np.allclose(after.rigid.rotation, before.rigid.rotation)


def test_what_cannot_be_trusted_is_refused_and_the_map_is_kept(run, lost, site, poses, marks):
    centres = {name: pose.centre for name, pose in poses.items()}
    four = dict(list(centres.items())[::3])
    points = write("k.csv", {name: point[[1, 0, 2]] for name, (point, _) in marks.items()})
    picked, before = write("p.csv", picks(marks)), lost.read_bytes()
    outside = write("o.csv", {"A,map_000.jpg": [900, 5], "B,map_000.jpg": [5, 5]})
    cases = {
        "at least 3": ["--cameras", write("a.csv", dict(list(centres.items())[:2]))],
        "map_003.jpg fits worst": ["--cameras", write("b.csv", four | {"map_003.jpg": UTM})],
        "mirror image": ["--points", points, "--picks", picked],
        "exactly 2 points": ["--distance", 1, "--picks", picked],
        "positive": ["--distance", "nan", "--picks", picked],
        "outside map_000.jpg": ["--distance", 1, "--picks", outside],
        "give one of": ["--picks", picked],
        "end in .wsmap": ["--cameras", write("c.csv", centres), "-o", "c.csv"],
    }
    for cause, arguments in cases.items():
        assert run("align", lost, *arguments).refused(cause), cause
    assert lost.read_bytes() == before


def test_positions_on_a_line_are_refused(run, site):
    line = {k.name: np.array([n, 2.0 * n, 0.001 * (n % 2)]) for n, k in enumerate(site.keyframes)}
    keyframes = [replace(k, cam_from_map=Pose(np.eye(3), -line[k.name])) for k in site.keyframes]
    replace(site, keyframes=tuple(keyframes)).save("line.wsmap")
    assert run("align", "line.wsmap", "--cameras", write("c.csv", line)).refused("on a line")


def test_three_positions_with_swapped_columns_need_a_heading(site, poses, tmp_path):
    swapped = {name: poses[name].centre[[1, 0, 2]] for name in list(poses)[::5]}
    with pytest.raises(InputError, match="tip the map over"):
        align_to_cameras(site, read_positions(write(tmp_path / "a.csv", swapped)), None, print)
    headed = write(tmp_path / "a.csv", swapped, "Name,Northing (m),Easting (m),Elevation (m)")
    aligned = align_to_cameras(site, read_positions(headed), None, print).site
    np.testing.assert_allclose(
        aligned.world_from_map.rigid.matrix, site.world_from_map.rigid.matrix, atol=1e-6
    )
