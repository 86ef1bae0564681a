from dataclasses import replace

import numpy as np
import pytest
import torch

from wheresplat import Localizer
from wheresplat.evaluation.image_metrics import ImageMetrics
from wheresplat.evaluation.poses import read_queries, score
from wheresplat_mapping import BuildOptions, build_map
from wheresplat_mapping.synthetic import write_scene


@pytest.fixture(scope="module")
def changing(room, queries, tmp_path_factory):
    """A map made under changing light among passers-by, and queries under new light."""
    folder = tmp_path_factory.mktemp("changing")
    poses = room.mapping_poses(12, 0.25), room.query_poses(6, sweep=0.25)
    write_scene(folder, room, queries[0].camera, *poses, changing=True)
    site = build_map(folder / "map", folder / "room.wsmap", BuildOptions(preset="fast"))
    return site, read_queries(folder / "queries")


def test_lights_are_learned_only_where_the_light_varies(site, changing):
    assert site.gaussians.lights.shape[1] == 0 < changing[0].gaussians.lights.shape[1]


def test_new_light_is_localized_and_fitted(changing):
    site, queries = changing
    localizer = Localizer(site)
    figures = score(queries, [localizer.localize(query.path, query.camera) for query in queries])
    assert (figures["answered"], figures["wrong"]) == (6, 0)
    assert figures["median_cm"] < 0.3

    def psnr(site):
        metrics = ImageMetrics(site, torch.device("cpu"))
        return np.mean(
            [metrics.compare(q.path, q.camera, q.cam_from_world).psnr_db for q in queries]
        )

    unlit = replace(site, gaussians=replace(site.gaussians, lights=site.gaussians.lights[:, :0]))
    assert psnr(site) > psnr(unlit) + 0.3


def test_passers_by_are_not_in_the_splat(changing, room, queries):
    localizer, camera = Localizer(changing[0]), queries[0].camera
    pixels = np.mgrid[20:460:20, 100:340:20].reshape(2, -1).T + 0.5
    for pose in room.mapping_poses(12, 0.25)[2:10]:
        depths = pose.apply(localizer.lift(camera, pose, pixels))[:, 2]
        truth = room.depth(camera, pose)[tuple(pixels.T[::-1].astype(int))]
        assert np.mean(np.abs(depths / truth - 1) < 0.1) > 0.85
