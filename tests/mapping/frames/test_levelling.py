import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from wheresplat.geometry import Camera, Pose, Similarity
from wheresplat_mapping.capture import PosedPhoto
from wheresplat_mapping.frames.levelling import level

RNG = np.random.default_rng(0)
GROUND = RNG.uniform(-5, 5, (1500, 3)) * (1, 1, 0.002)
WALL, BUSH = GROUND[:, [0, 2, 1]] + (0, 5, 5), RNG.normal(size=(1500, 3))
SHOOTS = {  # headings, pitch, roll, EXIF orientation, what is seen
    "round a bush": (np.arange(0, 360, 30), -25, 0, 1, BUSH),
    "up at a facade": (np.zeros(12), 25, 0, 1, WALL),
    "a phone held upright": (np.arange(0, 120, 10), 0, 90, 6, BUSH),
    "a drone's rows": (np.repeat([0, 180], 6), -90, 0, 1, GROUND),
}


@pytest.mark.parametrize("shoot", SHOOTS)
def test_up_becomes_z(shoot, tmp_path):
    headings, pitch, roll, orientation, points = SHOOTS[shoot]
    exif = Image.Exif()
    exif[0x112] = orientation
    Image.new("L", (32, 32)).save(tmp_path / "a.jpg", exif=exif)
    tilt = Similarity(3.0, Pose.from_quaternion([1, 2, -1, 3], [7, 8, 9]))
    photos, rng = [], np.random.default_rng(1)
    for heading in headings:
        angles = np.array([heading, pitch - 90, roll]) + rng.normal(0, 1, 3)
        turn = Rotation.from_euler("ZXZ", angles, degrees=True).as_matrix()
        pose = tilt.move_camera(Pose(turn, rng.normal(size=3) + 3).inverse())
        photos.append(
            PosedPhoto("a", tmp_path / "a.jpg", Camera.pinhole(32, 32, 9, 9, 16, 16), pose)
        )
    level_from_truth = level(photos, tilt.apply(points)) @ tilt
    assert level_from_truth.rigid.rotation[2, 2] > np.cos(np.radians(2))
    assert np.linalg.det(level_from_truth.rigid.rotation) == pytest.approx(1)
