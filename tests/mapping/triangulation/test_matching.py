import numpy as np
import torch

from wheresplat import Camera, Pose
from wheresplat.features import Features
from wheresplat.geometry.viewpoints import Viewpoints
from wheresplat_mapping.options import TriangulationOptions
from wheresplat_mapping.progress import silent
from wheresplat_mapping.triangulation.matching import match_views

CAMERA = Camera.pinhole(640, 480, 500, 500, 320, 240)


def test_photos_in_the_next_room_are_not_taken_to_overlap():
    """Two rows of cameras, one behind the other, and each facing a wall of its own."""
    rng, poses, features = np.random.default_rng(0), [], []
    for room in range(2):
        wall = rng.uniform([-1, -1, 3 + 5 * room], [2, 1, 4 + 5 * room], (100, 3))
        looks = torch.nn.functional.normalize(torch.from_numpy(rng.normal(size=(100, 64))))
        for x in np.linspace(0, 1, 25):
            poses.append(Pose(np.eye(3), -np.array([x, 0, 5 * room])))
            noise = torch.from_numpy(rng.normal(0, 0.01, (100, 64)))
            pixels = CAMERA.project(poses[-1].apply(wall))
            features.append(Features(pixels, np.ones(100), looks + noise))
    matches = match_views(
        Viewpoints.of([CAMERA] * 50, poses), features, TriangulationOptions(), silent
    )
    for view, others in enumerate(matches.overlapping):
        assert sorted([view, *others]) == list(range(view // 25 * 25, view // 25 * 25 + 25))
