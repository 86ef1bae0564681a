import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from wheresplat import Localizer
from wheresplat.geometry.conventions import Convention
from wheresplat.io.lists import read_poses
from wheresplat.localize import fast_path


@pytest.fixture
def locate(run, map_path):
    return lambda *arguments: run("locate", map_path, *arguments)


@pytest.fixture
def photo(queries, tmp_path):
    """Copy a query to a path in the working folder."""

    def copy(name, index=0):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        return shutil.copy(queries[index].path, tmp_path / name)

    return copy


@pytest.fixture
def camera(queries):
    return "--camera", queries[0].camera


def test_a_folder_gets_a_line_for_each_photo_and_a_pose_for_each_success(
    locate, photo, camera, queries, localizer
):
    photo("in/a/Hall 2 (1).JPG")
    Image.new("RGB", (480, 360)).save("in/black.png")
    Path("in/broken.jpg").write_text("not a photo")
    done = locate("in", *camera, "--json", "--poses", "poses.txt")
    assert done.code == 0
    assert [(r["image"], r["status"]) for r in done.replies] == [
        ("a/Hall 2 (1).JPG", "localized"),
        ("black.png", "not_localized"),
        ("broken.jpg", "error"),
    ]
    expected = localizer.localize(queries[0].path, queries[0].camera)
    assert done.replies[0]["position"] == expected.to_dict()["position"]
    [(name, pose)] = read_poses(Path("poses.txt")).items()
    assert name == "a/Hall 2 (1).JPG"
    assert pose.distance_to(expected.cam_from_world) < 1e-12


def test_a_photo_without_a_line_of_intrinsics_is_an_error(locate, photo, queries):
    photo("in/listed.jpg"), photo("in/other.jpg")
    Path("cameras.txt").write_text(f"listed.jpg {queries[0].camera}\n")
    listed, other = locate("in", "--intrinsics", "cameras.txt", "--json").replies
    assert listed["camera"]["source"] == "request"
    assert other["status"] == "error"
    assert "no line for other.jpg" in other["message"]


def test_a_named_photo_finds_its_own_line_of_intrinsics(locate, photo, queries):
    photo("in/day 2/1.jpg")
    lines = f"1.jpg PINHOLE 99 99 99 99 50 50\nday 2/1.jpg {queries[0].camera}\n"
    Path("cameras.txt").write_text(lines)
    [reply] = locate("in/day 2/1.jpg", "--intrinsics", "cameras.txt", "--json").replies
    assert (reply["image"], reply["status"]) == ("day 2/1.jpg", "localized")


@pytest.mark.parametrize("given", [("a", "b"), ("a/1.jpg", "b/1.jpg", "a")])
def test_photos_of_one_name_stay_apart(locate, photo, camera, queries, given):
    photo("a/1.jpg", 0), photo("b/1.jpg", 1)
    assert len(locate(*given, *camera, "--poses", "poses.txt").out.splitlines()) == 2
    poses = read_poses(Path("poses.txt"))
    assert poses["a/1.jpg"].distance_to(queries[0].cam_from_world) < 0.02
    assert poses["b/1.jpg"].distance_to(queries[1].cam_from_world) < 0.02


def test_hints_reach_the_localizer(locate, photo, camera, queries):
    def status(*hint):
        done = locate(photo("1.jpg"), *camera, "--json", *hint)
        assert done.code == 0
        return done.replies[0]["status"]

    truth = queries[0].cam_from_world
    centre, down = (" ".join(map(str, v)) for v in (truth.centre, -truth.rotation[:, 2]))
    assert status("--prior", f"{centre} 0.5", "--gravity", down) == "localized"
    assert status("--prior", "-50 0 0 1") == "not_localized"
    Image.fromarray(np.pad(np.full((4, 4), 255, np.uint8), ((0, 356), (0, 476)))).save("mask.png")
    assert status("--mask", "mask.png") == "not_localized"


def test_the_camera_may_be_a_camera_info_file(locate, photo):
    Path("camera.yaml").write_text(
        "width: 480\nheight: 360\ndistortion_model: plumb_bob\nd: [0, 0, 0, 0, 0]\n"
        "k: [400, 0, 239.5, 0, 400, 179.5, 0, 0, 1]\n"
    )
    [reply] = locate(photo("1.jpg"), "--camera", "camera.yaml", "--json").replies
    assert reply["camera"]["params"][:4] == [400, 400, 240, 180]


def test_the_camera_may_be_that_of_a_map(locate, photo, map_path):
    [reply] = locate(photo("1.jpg"), "--camera", map_path, "--json").replies
    assert reply["camera"]["params"] == [400, 400, 240, 180]


def test_hints_and_replies_are_in_the_convention_but_poses_are_not(locate, photo, camera, queries):
    true = Convention.UNITY.to_client(queries[0].cam_from_world)
    prior = " ".join(map(str, [*true.translation, 0.1]))
    options = "--convention", "unity", "--prior", prior, "--poses", "p.txt", "--json"
    [reply] = locate(photo("1.jpg"), *camera, *options).replies
    assert list(reply["position"].values()) == pytest.approx(true.translation, abs=0.01)
    assert read_poses(Path("p.txt"))["1.jpg"].distance_to(queries[0].cam_from_world) < 0.01


def test_a_named_bad_photo_fails_the_command_but_not_the_others(locate, photo, camera):
    Path("broken.jpg").write_bytes(b"")
    assert locate("broken.jpg", "--json").refused("broken.jpg")
    done = locate("broken.jpg", photo("1.jpg"), *camera, "--json")
    assert done.code == 1
    assert [r["status"] for r in done.replies] == ["error", "localized"]


def test_old_poses_survive_a_run_in_which_no_photo_can_be_used(locate, photo):
    photo("in/1.jpg")
    Path("poses.txt").write_text("old")
    done = locate("in", "--camera", "PINHOLE 500 500 400 400 250 250", "--poses", "poses.txt")
    assert done.code == 1
    assert "aspect ratio" in done.err
    assert Path("poses.txt").read_text() == "old"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing"], "missing does not exist"),
        (["empty"], "no photos in empty"),
        (["--camera", "PINHOLE 480 360"], "4 parameters"),
        (["--camera", "PINHOLE", "--intrinsics", "cameras.txt"], "not both"),
        (["--prior", "1 2 3"], "x y z radius"),
        (["--gravity", "0 0 0"], "direction"),
        (["--convention", "blender"], "one of opencv"),
        (["--tracking-pose", "1 2 3 0 0 0 2"], "unit quaternion"),
        (["--anchors", "1 2 3"], "send a tracking pose"),
        (["-o", "in/1.jpg"], ".csv or .geojson"),
        (["-o", "out.geojson"], "tied to the Earth"),
        (["--mask", "cameras.txt"], "mask"),
        (["--trajectory", "t.txt"], "is for a video"),
        (["--device", "tpu"], "unknown device"),
        (["--poses", "cameras.txt/poses.txt"], "not a writable folder"),
        (["--poses", "in/1.jpg"], "a photo's or a map's name"),
        (["--intrinsics", "cameras.txt", "--poses", "in/../cameras.txt"], "one of the inputs"),
    ],
)
def test_a_mistake_gets_one_message_before_any_work(locate, photo, queries, arguments, cause):
    photo("in/1.jpg")
    Path("empty").mkdir()
    Path("cameras.txt").write_text(f"1.jpg {queries[0].camera}\n")
    done = locate("in", *arguments)
    assert done.refused(cause)
    assert "Localizing" not in done.err


@pytest.mark.parametrize("count", [1, 2])
def test_several_photos_get_a_warm_up_whose_warning_is_shown(
    run, map_path, queries, monkeypatch, count
):
    monkeypatch.setattr(Localizer, "warm_up", lambda _: fast_path.log.warning("no %s", "graphs"))
    photos = [query.path for query in queries[:count]]
    done = run("locate", map_path, *photos, "--camera", queries[0].camera)
    assert done.err.splitlines().count("Warning: no graphs") == count - 1
