import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import map_coordinates

from wheresplat.geometry import Camera, Pose
from wheresplat_mapping.synthetic import Room, write_scene

CAMERA = Camera.pinhole(320, 240, 251, 251, 160, 120)


@pytest.fixture(scope="module")
def room():
    return Room(0)


def grey(photo):
    return photo.mean(2)


def lift(room, camera, pose):
    centres = np.stack(np.meshgrid(np.arange(camera.width), np.arange(camera.height)), -1) + 0.5
    return pose.inverse().apply(camera.unproject(centres) * room.depth(camera, pose)[..., None])


def look_up(image, camera, pose, points):
    """The image's values where the points fall, and NaN outside it."""
    x, y = np.moveaxis(camera.project(pose.apply(points)) - 0.5, -1, 0)
    return map_coordinates(image, [y, x], order=1, cval=np.nan)


def seen(room, camera, pose, points):
    depth = look_up(room.depth(camera, pose), camera, pose, points)
    return np.abs(depth - pose.apply(points)[..., 2]) < 0.01


def shift_between(image, other, mask):
    """The least-squares shift in pixels."""
    gradients = np.stack(np.gradient((image + other) / 2), -1)
    mask = mask & np.isfinite(gradients).all(-1)
    return np.linalg.lstsq(gradients[mask], (other - image)[mask])[0]


def inliers(photo, other):
    (a, these), (b, those) = (cv2.SIFT.create().detectAndCompute(p, None) for p in (photo, other))
    pairs = cv2.BFMatcher().knnMatch(these, those, k=2)
    matches = [best for best, second in pairs if best.distance < 0.8 * second.distance]
    if len(matches) < 8:
        return 0
    points = np.array([[a[m.queryIdx].pt, b[m.trainIdx].pt] for m in matches]).swapaxes(0, 1)
    return cv2.findHomography(*points.copy(), cv2.RANSAC, 3)[1].sum()


@pytest.mark.parametrize(
    "camera",
    [
        CAMERA,
        Camera("OPENCV", 320, 240, (260, 240, 150, 130, -0.1, 0.02, 0.002, -0.001)),
        Camera("OPENCV_FISHEYE", 320, 240, (200, 200, 160, 120, 0.02, 0, 0, 0)),
    ],
    ids=lambda camera: camera.model,
)
def test_a_point_lifted_by_depth_has_the_same_colour_in_another_view(room, camera):
    first, _, second = room.mapping_poses(48)[:3]
    # Upside down, a wrong pixel centre would double rather than cancel.
    second = Pose(np.diag([-1.0, -1, 1]), np.zeros(3)) @ second
    points = lift(room, CAMERA, first)
    photo = grey(room.photograph(CAMERA, first))
    warped = look_up(grey(room.photograph(camera, second)), camera, second, points)
    shared = seen(room, camera, second, points)
    assert shared.mean() > 0.5
    assert np.median(np.abs(warped - photo)[shared]) < 3
    assert np.abs(shift_between(photo, warped, shared)).max() < 0.02


def test_a_photo_lines_up_with_a_larger_one_shrunk(room):
    pose = room.query_poses(1)[0]
    photo = grey(room.photograph(CAMERA, pose))
    large = grey(room.photograph(CAMERA.resized(960, 720), pose))
    shrunk = large.reshape(240, 3, 320, 3).mean((1, 3))
    assert np.abs(shrunk - photo).mean() < 3
    assert np.abs(shift_between(photo, shrunk, True)).max() < 0.01


def test_the_floor_is_at_height_zero_and_at_the_bottom_of_the_photo(room):
    heights = lift(room, CAMERA, room.mapping_poses(48)[0])[..., 2]
    assert heights.min() == pytest.approx(0, abs=1e-9)
    assert heights[0].mean() > 2 > 0.5 > heights[-1].mean()


def test_the_same_seed_gives_the_same_photo(room):
    first, second = (r.photograph(CAMERA, r.query_poses(1, seed=3)[0]) for r in (room, Room(0)))
    assert np.array_equal(first, second)
    assert room.query_poses(1, seed=3)[0].distance_to(room.query_poses(1, seed=4)[0]) > 0.1


def test_moving_the_furniture_leaves_the_rest_of_the_room_as_it_was(room):
    moved, poses = Room(0, moved=True), room.mapping_poses(4)
    points = np.array([lift(moved, CAMERA, pose) for pose in poses])
    same = np.isclose(points, [lift(room, CAMERA, pose) for pose in poses]).all(-1)
    before, after = (
        np.array([grey(r.photograph(CAMERA, p)) for p in poses]) for r in (room, moved)
    )
    assert 0.5 < same.mean() < 0.9
    assert same[points[..., 2] > 2.3].all()
    assert np.median(np.abs(before - after)[same]) < 3  # only the shadows differ
    assert np.array_equal(points[0], lift(Room(0, moved=True), CAMERA, poses[0]))


def test_a_photo_matches_its_neighbour_but_not_another_room(room):
    poses, other = room.mapping_poses(48), Room(1)
    photo = room.photograph(CAMERA, poses[0])
    assert inliers(photo, room.photograph(CAMERA, poses[1])) > 150
    assert max(inliers(photo, other.photograph(CAMERA, p)) for p in other.mapping_poses(6)) < 20


def test_cameras_stand_in_free_space_and_see_near_and_far(room):
    small = CAMERA.resized(32, 24)
    for pose in room.mapping_poses(48) + room.query_poses(50):
        depth = room.depth(small, pose)
        assert 0.5 < depth.min() < depth.max() / 1.3
        assert 1.5 < np.median(depth) < depth.max() < 7


@pytest.mark.parametrize(("count", "sweep"), [(48, 1.0), (10, 0.25)])
def test_queries_are_off_the_walk_but_see_what_it_mapped(room, count, sweep):
    walk, queries = room.mapping_poses(count, sweep), room.query_poses(12, sweep=sweep)
    assert min(query.distance_to(pose) for query in queries for pose in walk) > 0.29
    points = np.array([lift(room, CAMERA.resized(16, 12), query) for query in queries])
    views = sum(seen(room, CAMERA.resized(160, 120), pose, points) for pose in walk)
    assert (views >= 2).mean((1, 2)).min() > 0.6


def test_a_written_scene_reads_back(room, tmp_path):
    pycolmap = pytest.importorskip("pycolmap")
    walk, queries = room.mapping_poses(3), room.query_poses(2)
    write_scene(tmp_path, room, CAMERA, walk, queries)

    images = sorted(
        pycolmap.Reconstruction(tmp_path / "map/sparse/0").images.values(), key=lambda i: i.name
    )
    for image, pose in zip(images, walk, strict=True):
        assert image.cam_from_world().matrix() == pytest.approx(pose.matrix[:3], abs=1e-12)
        assert tuple(image.camera.params) == CAMERA.params
        assert (tmp_path / "map/images" / image.name).is_file()

    intrinsics = (tmp_path / "queries/intrinsics.txt").read_text().splitlines()
    truth = (tmp_path / "queries/truth.txt").read_text().splitlines()
    for camera_line, pose_line, pose in zip(intrinsics, truth, queries, strict=True):
        name, *numbers = pose_line.split()
        assert Camera.parse(camera_line.removeprefix(name)) == CAMERA
        assert Pose.from_quaternion(numbers[:4], numbers[4:]).matrix == pytest.approx(pose.matrix)
        photo = np.array(Image.open(tmp_path / "queries/images" / name))
        assert np.abs(grey(photo) - grey(room.photograph(CAMERA, pose))).mean() < 4
