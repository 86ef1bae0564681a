from dataclasses import replace

import numpy as np
import pytest
import torch

from wheresplat.features import make_extractor
from wheresplat.splats import render
from wheresplat.splats.harmonics import brightened
from wheresplat_mapping.capture import read_capture
from wheresplat_mapping.capture.views import Photos
from wheresplat_mapping.options import TrainingOptions, TriangulationOptions
from wheresplat_mapping.presets import PRESETS
from wheresplat_mapping.progress import silent
from wheresplat_mapping.training import blocks, partition
from wheresplat_mapping.triangulation import Tracks
from wheresplat_mapping.triangulation.depth_priors import DepthPriors
from wheresplat_mapping.triangulation.geometry import find_geometry

CPU = torch.device("cpu")


def split(places, seen):
    """Views and tracks along a line, and which (tracks, views) are observed."""
    centres, points = (np.outer(x, [1, 0, 0]) for x in places)
    tracks = Tracks(points, None, None, None, *np.nonzero(seen), None, None)
    return partition.partition(tracks, centres, TrainingOptions(block_views=50))


def test_a_facade_is_cut_into_stretches_that_overlap():
    views, points = np.arange(300.0), np.linspace(0, 299, 3000)
    found = split((views, points), abs(points[:, None] - views) < 5)
    assert 6 <= len(found.views) <= 12
    assert np.count_nonzero(np.diff(found.owners)) == len(found.views) - 1
    assert 300 < sum(map(len, found.views)) < 400
    for block, members in enumerate(found.views):
        owned = points[found.owners == block]
        assert members.min() <= max(owned.min() - 2, 0)
        assert members.max() >= min(owned.max() + 2, 299)


def test_rooms_are_blocks_however_near_their_walls_are():
    rng = np.random.default_rng(0)
    view_rooms, point_rooms = np.arange(161) % 4, np.arange(2000) % 4
    seen = (point_rooms[:, None] == view_rooms) & (rng.random((2000, 161)) < 0.3)
    seen[:5, :8], seen[:, 160] = True, False  # some false tracks, and a view with none
    found = split((view_rooms + 0.5, point_rooms + rng.integers(2, size=2000)), seen)
    assert sorted(map(len, found.views)) == [40, 40, 40, 41]
    assert len(set(zip(found.owners[5:], point_rooms[5:], strict=True))) == 4


def test_many_photos_of_one_thing_stay_together():
    rng = np.random.default_rng(0)
    found = split((rng.random(200), rng.random(1000)), rng.random((1000, 200)) < 0.15)
    assert [len(members) for members in found.views] == [200]


def test_blocks_join_with_no_hole_nothing_twice_and_one_exposure(scene, site, monkeypatch):
    photos = Photos(read_capture(scene / "map").photos, 40_000)
    extractor = make_extractor("xfeat", site.weights, CPU)
    geometry = find_geometry(photos, extractor, TriangulationOptions(), CPU, silent)
    preset = replace(PRESETS["fast"], gaussians=6000, min_steps=60)
    honest, sizes = blocks.train, []

    def train(options):
        return blocks.train_site(geometry, DepthPriors(), preset, options, 0, CPU, silent)

    def unevenly_exposed(part, *arguments):
        sizes.append(len(part.views))
        trained, gain = honest(part, *arguments), np.array([1.3 if len(sizes) % 2 else 1 / 1.3])
        harmonics = brightened(trained.gaussians.harmonics, torch.tensor(gain).float()[:, None])
        gaussians = replace(trained.gaussians, harmonics=harmonics)
        return replace(trained, gaussians=gaussians, trust=gaussians.means[:, 0])  # a label

    whole = train(TrainingOptions()).gaussians
    monkeypatch.setattr(blocks, "train", unevenly_exposed)
    in_blocks = train(TrainingOptions(block_views=7, same_place=np.inf))
    joined = in_blocks.gaussians
    assert torch.equal(in_blocks.trust, joined.means[:, 0])
    assert len(sizes) > 1
    points = geometry.tracks.points
    np.testing.assert_allclose(joined.means[: len(points)], points, atol=1e-5)
    assert len(joined) == pytest.approx(len(whole), rel=0.25)
    ratios = []
    for camera, pose in zip(geometry.views.cameras, geometry.views.poses, strict=True):
        ours, theirs = (render(gaussians, camera, pose) for gaussians in (joined, whole))
        assert (ours.alpha < theirs.alpha / 2).float().mean() < 0.02
        ratios.append(float(ours.colour.mean() / theirs.colour.mean()))
    assert max(ratios) < 1.12 * min(ratios)
