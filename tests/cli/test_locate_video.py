import csv
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from wheresplat import Pose
from wheresplat.geometry.conventions import Convention
from wheresplat.io.lists import read_poses
from wheresplat.localize.hints import read_placement

RATE = 25
SHOT = 8  # frames
CUT, BLACK = SHOT, 2 * SHOT  # the frames at which tracking must start again


@pytest.fixture(scope="module")
def truth(queries):
    """Two shots, joined by a cut, and then the second goes on after a black frame."""

    def moved(pose, steps):
        turn = Rotation.from_euler("y", 0.3 * steps, degrees=True).as_matrix()
        return Pose(turn, steps * np.array([0.008, 0.002, -0.004])) @ pose

    first, second = (query.cam_from_world for query in queries[:2])
    poses = [moved(first, k) for k in range(SHOT)] + [moved(second, k) for k in range(SHOT + 4)]
    return {number: pose for number, pose in enumerate(poses) if number != BLACK}


@pytest.fixture(scope="module")
def video(room, queries, truth, tmp_path_factory):
    path, camera = tmp_path_factory.mktemp("video") / "my walk.avi", queries[0].camera
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), RATE, (480, 360))
    for number in range(max(truth) + 1):
        rgb = np.zeros((360, 480, 3), np.uint8)
        writer.write(
            (room.photograph(camera, truth[number]) if number in truth else rgb)[..., ::-1]
        )
    writer.release()
    return path


@pytest.fixture
def locate(run, map_path):
    return lambda *arguments: run("locate", map_path, *arguments)


def read_trajectory(path):
    rows = np.loadtxt(path, ndmin=2)
    return {round(row[0] * RATE, 3): read_placement(row[1:]) for row in rows}


def assert_right(found, truth, metres=0.02):
    assert list(found) == list(truth)
    for number, pose in found.items():
        assert pose.distance_to(truth[number]) < metres and pose.degrees_to(truth[number]) < 0.5


def test_every_frame_is_placed_and_most_are_tracked(locate, video, truth, queries):
    camera = queries[0].camera.resized(960, 720)
    outputs = "--trajectory", "t.txt", "--poses", "p.txt", "-o", "rows.csv", "--json"
    done = locate(video, "--camera", camera, "--convention", "ros", *outputs)
    assert done.code == 0
    names = [f"my walk.avi/{number:06}.jpg" for number in range(max(truth) + 1)]
    assert [reply["image"] for reply in done.replies] == names
    assert [reply["time"] for reply in done.replies] == [n / RATE for n in range(len(names))]
    assert done.replies[BLACK]["reason"] == "poor_image"
    whole = {number for number in truth if not done.replies[number]["tracked"]}
    assert whole >= {0, CUT, BLACK + 1} and len(whole) <= 5
    assert f"Localized {len(truth)} of {len(names)} frames, {len(truth) - len(whole)}" in done.err

    trajectory = read_trajectory("t.txt")
    assert_right({n: Convention.ROS.from_client(p) for n, p in trajectory.items()}, truth)
    assert_right({names.index(name): p for name, p in read_poses(Path("p.txt")).items()}, truth)
    with Path("rows.csv").open(encoding="utf-8-sig") as file:
        assert [row["image"] for row in csv.DictReader(file)] == names


def test_a_video_cut_short_fails_once_its_frames_are_written(locate, video, truth, queries):
    Path("cut.avi").write_bytes(video.read_bytes()[: video.stat().st_size // 4])
    done = locate("cut.avi", "--camera", queries[0].camera, "--trajectory", "t.txt")
    assert done.code == 1 and "Error: cut.avi: the file is cut short" in done.err
    assert done.out.startswith("cut.avi/000000.jpg  position ") and "(tracked, " in done.out
    found = {n: pose.inverse() for n, pose in read_trajectory("t.txt").items() if n < 4}
    assert_right(found, {number: truth[number] for number in range(4)})


def test_a_video_needs_no_camera(locate, video, truth):
    done = locate(video, "--trajectory", "t.txt", "--json")
    assert {r["camera"]["source"] for r in done.replies if "camera" in r} == {"estimated"}
    assert sum(reply.get("tracked", False) for reply in done.replies) >= len(truth) - 5
    assert_right({n: pose.inverse() for n, pose in read_trajectory("t.txt").items()}, truth, 0.1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["a.avi", "--camera", "PINHOLE 360 480 400 400 180 240"], "a.avi plays at 480x360"),
        (["a.avi", "junk.mp4"], "give it by itself"),
        (["junk.mp4"], "junk.mp4: the video cannot be decoded"),
        (["a.avi", "--trajectory", "junk.mp4"], "a video's"),
        (["a.avi", "--trajectory", "old.txt", "--poses", "./old.txt"], "both name"),
        (["a.avi", "--intrinsics", "old.txt"], "no line for a.avi"),
        (["a.avi", "--mask", "square.png", "--trajectory", "old.txt"], "shapes must agree"),
    ],
)
def test_a_mistake_gets_one_message_and_replaces_nothing(locate, video, arguments, cause):
    shutil.copy(video, "a.avi")
    Path("junk.mp4").write_text("junk")
    Path("old.txt").write_text("# old")
    cv2.imwrite("square.png", np.full((64, 64), 255, np.uint8))
    assert locate(*arguments).refused(cause)
    assert Path("old.txt").read_text() == "# old"
