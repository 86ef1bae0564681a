import numpy as np

from wheresplat.geometry.viewpoints import dot, unit
from wheresplat.splats import render_surface


def test_an_unseen_view_has_the_rooms_depth_and_normals(site, room, queries):
    camera, pose = queries[0].camera, queries[0].cam_from_world
    drawn = render_surface(site.gaussians, camera, site.world_from_map.inverse().move_camera(pose))
    truth = room.depth(camera, pose)
    rays = camera.unproject(np.stack(np.indices(truth.shape)[::-1], -1) + 0.5)
    facing = unit(np.cross(*np.gradient(rays * truth[..., None], axis=(0, 1))))
    depth = drawn.depth.numpy() * site.world_from_map.scale
    assert np.median(np.abs(depth / truth - 1)) < 0.01
    assert np.median(dot(drawn.normals.permute(1, 2, 0).numpy(), facing)) > np.cos(np.radians(15))
