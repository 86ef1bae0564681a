import numpy as np
import pytest

from wheresplat import Camera, InputError, Renderer

CAMERA = Camera.pinhole(160, 120, 140, 140, 80, 60)


def pose_in(site):
    return site.world_from_map.move_camera(site.keyframes[5].cam_from_map)


def test_depth_is_in_the_users_units_wherever_the_map_lies(room, site, far_site):
    near, far = (Renderer(s).surface(CAMERA, pose_in(s)) for s in (site, far_site))
    assert np.median(np.abs(near.depth / room.depth(CAMERA, pose_in(site)) - 1)) < 0.03
    assert np.isclose(far.depth, 3 * near.depth, rtol=1e-3).mean() > 0.99
    assert np.allclose(np.linalg.norm(near.normals, axis=2), near.depth > 0, atol=1e-4)
    assert np.median(near.normals[..., 2]) < 0 < near.markers.max() <= 1


@pytest.mark.parametrize(
    "lens", ["RADIAL 160 120 170 80 60 -0.35 0.1", "OPENCV_FISHEYE 160 120 170 170 70 60 0 0 0 0"]
)
def test_a_render_goes_through_the_lens(room, site, lens):
    camera, pose, renderer = Camera.parse(lens), pose_in(site), Renderer(site)
    photo = room.photograph(camera, pose).astype(float)
    bent, straight = (
        np.abs(renderer.colour(c, pose) - photo).mean()
        for c in (camera, camera.without_distortion())
    )
    assert bent < 0.9 * straight
    depth = renderer.surface(camera, pose).depth
    assert np.median(np.abs(depth / room.depth(camera, pose) - 1)) < 0.03


def test_a_fisheye_is_empty_beyond_what_a_pinhole_can_draw(site):
    camera = Camera.parse("FISHEYE 96 96 25 25 48 48")
    depth = Renderer(site).surface(camera, pose_in(site)).depth
    assert np.isfinite(depth).all() and depth[0, 0] == 0 < depth[48, 48]


def test_a_huge_distorted_picture_is_refused(site):
    with pytest.raises(InputError, match="25 megapixels"):
        Renderer(site).colour("SIMPLE_RADIAL 8000 6000 7000 4000 3000 0.1", pose_in(site))
