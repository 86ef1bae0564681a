import numpy as np
import pytest

from wheresplat import Camera, Pose
from wheresplat.geometry.viewpoints import Viewpoints, dot, unit


@pytest.mark.parametrize("seed", range(10))
def test_the_warp_between_views_is_the_derivative_of_the_planes_homography(seed):
    rng = np.random.default_rng(seed)
    cameras = [Camera.pinhole(640, 480, *rng.uniform(400, 600, 2), 300, 250) for _ in range(2)]
    poses = [
        Pose.from_quaternion([1, *rng.normal(0, 0.1, 3)], rng.normal(0, 0.3, 3)) for _ in range(2)
    ]
    views = Viewpoints.of(cameras, poses)
    a, b = views[0], views[1]
    point, normal = rng.normal([0, 0, 4], 0.5), unit(rng.normal([0, 0, -1], 0.3))
    pixel = a.project(point)[0]
    np.testing.assert_allclose(pixel, cameras[0].project(poses[0].apply(point)))

    def transfer(pixels):
        rays = a.rays(pixels)
        depths = dot(point - a.centres, normal) / dot(rays, normal)
        return b.project(a.centres + rays * depths[:, None])[0]

    numeric = (transfer(pixel + 0.01 * np.eye(2)) - transfer(pixel - 0.01 * np.eye(2))).T / 0.02
    np.testing.assert_allclose(
        b.projection_jacobian(point) @ a.surface_jacobian(point, normal), numeric, atol=1e-6
    )
