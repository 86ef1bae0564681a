from dataclasses import replace

import numpy as np
import pytest
import torch

from wheresplat import InputError, Localized, Localizer, Pose
from wheresplat.geometry import Similarity
from wheresplat.localize.pose.covariance import difference
from wheresplat_mapping import BuildOptions, extend_map
from wheresplat_mapping.capture import read_capture, write_colmap_text
from wheresplat_mapping.synthetic import Room, write_scene

FAST = BuildOptions(preset="fast")


def test_a_visit_in_its_own_frame_widens_the_map_and_moves_nothing(
    site, map_path, localizer, room, queries, tmp_path
):
    camera, walk = queries[0].camera, room.mapping_poses(48)
    write_scene(tmp_path, room, camera, walk[9:29], [])
    own = Similarity(0.3, Pose.from_quaternion([1, 2, 3, 4], [5, 6, 7]))
    photos = read_capture(tmp_path / "map").photos
    write_colmap_text(
        tmp_path / "map/sparse/0",
        [replace(f, cam_from_world=own.move_camera(f.cam_from_world)) for f in photos],
    )
    wider = extend_map(map_path, tmp_path / "map", tmp_path / "wider.wsmap", FAST)

    assert (wider.world_from_map.to_dict(), wider.units) == (
        site.world_from_map.to_dict(),
        "metres",
    )
    assert torch.equal(wider.gaussians.means[: len(site.gaussians)], site.gaussians.means)
    assert len({keyframe.name for keyframe in wider.keyframes}) == 32
    beyond = Pose(np.eye(3), np.array([0.1, 0.1, 0])) @ walk[26]
    photo, extended = room.photograph(camera, beyond), Localizer(wider)
    assert not isinstance(localizer.localize(photo, camera), Localized)
    result = extended.localize(photo, camera)
    assert result.cam_from_world.distance_to(beyond) < 0.01
    unaware = Localizer(replace(wider, record={})).localize(photo, camera).covariance
    error = difference(result.cam_from_world, beyond)
    assert error @ np.linalg.solve(result.covariance, error) < 20
    assert (result.covariance.diagonal() > 1.5 * unaware.diagonal()).all()
    for query in queries:
        assert (
            extended.localize(query.path, camera).cam_from_world.distance_to(query.cam_from_world)
            < 0.005
        )


def test_a_visit_to_another_place_is_refused(map_path, queries, tmp_path):
    other = Room(2)
    write_scene(tmp_path, other, queries[0].camera, other.mapping_poses(4, 0.1), [])
    with pytest.raises(InputError, match="localizes 0 of the visit's 4 photos"):
        extend_map(map_path, tmp_path / "map", tmp_path / "wider.wsmap", FAST)
    assert not (tmp_path / "wider.wsmap").exists()
