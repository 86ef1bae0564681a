from dataclasses import replace

import numpy as np
import pytest

from wheresplat import InputError, Localizer, Pose, Shot
from wheresplat.geometry import Similarity
from wheresplat_mapping.pipeline.merge import merge_maps

RIG_FROM_WORLD = Pose.from_quaternion([1, 2, 3, 4], [5, 6, 7])


def shot(query, image=None):
    image = query.path if image is None else image
    return Shot(image, query.camera, query.cam_from_world @ RIG_FROM_WORLD.inverse())


def test_a_rig_uses_all_its_photos_and_gains_nothing_from_repeats(localizer, queries):
    alone = localizer.localize(queries[0].path, queries[0].camera)
    joint = localizer.localize_rig([shot(query) for query in queries[:4]])
    assert joint.cam_from_world.distance_to(queries[0].cam_from_world) < 0.002
    assert joint.inliers > 2 * alone.inliers
    repeated = localizer.localize_rig([shot(queries[0])] * 3)
    np.testing.assert_allclose(repeated.covariance, alone.covariance, rtol=1e-3, atol=1e-12)


def test_the_others_place_a_first_camera_that_sees_nothing(localizer, queries):
    blind = shot(queries[0], np.zeros((360, 480), np.uint8))
    result = localizer.localize_rig([blind, shot(queries[1]), shot(queries[2])])
    assert result.cam_from_world.distance_to(queries[0].cam_from_world) < 0.003
    assert result.cam_from_world.degrees_to(queries[0].cam_from_world) < 0.05


def test_wrong_relative_poses_are_refused(localizer, queries):
    second = shot(queries[1])
    second = replace(
        second, cam_from_rig=Pose(np.eye(3), np.array([0.5, 0, 0])) @ second.cam_from_rig
    )
    result = localizer.localize_rig([shot(queries[0]), second])
    assert result.reason == "weak_geometry"
    assert "relative poses" in result.message


def test_a_rig_needs_a_metric_map(site, queries):
    with pytest.raises(InputError, match="metres"):
        Localizer(replace(site, units="arbitrary")).localize_rig([shot(queries[0])])


def test_a_rig_that_faces_both_ways_in_one_of_two_aisles_is_ambiguous(site, queries):
    twice = Localizer(
        merge_maps(site, site, Similarity(1.0, Pose(np.eye(3), np.array([0, 0, 2.5]))))
    )
    seeing = shot(queries[0])
    about = Pose(np.diag([-1.0, 1, -1]), np.zeros(3)) @ seeing.cam_from_rig
    blind = Shot(np.zeros((360, 480), np.uint8), seeing.camera, about)
    assert twice.localize_rig([blind, seeing]).reason == "ambiguous"
