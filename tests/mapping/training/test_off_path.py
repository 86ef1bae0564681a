"""Stereo, sky, floaters and trust, in a small capture of a generated room."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from wheresplat.features import make_extractor
from wheresplat.geometry.picture import pixel_centres
from wheresplat.splats import render_surface
from wheresplat.splats.lighting import over_background
from wheresplat_mapping.capture import read_capture
from wheresplat_mapping.capture.views import Photos, Views
from wheresplat_mapping.options import TrainingOptions, TriangulationOptions
from wheresplat_mapping.presets import PRESETS
from wheresplat_mapping.progress import silent
from wheresplat_mapping.training import Trained, train, trainer
from wheresplat_mapping.training.floaters import find_floaters
from wheresplat_mapping.training.guides import MEASURED, make_guides
from wheresplat_mapping.training.horizon import find_horizon
from wheresplat_mapping.training.trust import gaussian_trust
from wheresplat_mapping.triangulation.depth_priors import DepthPriors
from wheresplat_mapping.triangulation.geometry import find_geometry

CPU, AREA = torch.device("cpu"), 45_000
BRIEF = replace(PRESETS["default"], gaussians=6000, min_steps=60, passes=0)
TOP = 1.9  # metres: what is higher is painted over
BLUE = (140, 190, 250)


@pytest.fixture(scope="module")
def geometry(scene, site):
    photos = Photos(read_capture(scene / "map").photos[2:10], AREA)
    extractor = make_extractor("xfeat", site.weights, CPU)
    return find_geometry(photos, extractor, TriangulationOptions(), CPU, silent)


@pytest.fixture(scope="module")
def guides(geometry):
    return list(make_guides(geometry, DepthPriors(), True, silent))


@pytest.fixture(scope="module")
def trained(geometry):
    return train(geometry, DepthPriors(), BRIEF, TrainingOptions(), 0, CPU, silent)


def heights(room, camera, pose):
    rays = camera.unproject(pixel_centres(camera.width, camera.height))
    return pose.inverse().apply(rays * room.depth(camera, pose)[..., None])[..., 2]


def painted(geometry, room, colour, folder):
    """The capture with one colour above `TOP`, and no tracks there."""
    views, tracks, posed = geometry.views, geometry.tracks, []
    for photo in views.photos.posed:
        pixels = np.array(Image.open(photo.path))
        pixels[heights(room, photo.camera, photo.cam_from_world) > TOP] = colour
        posed.append(replace(photo, path=folder / photo.path.name))
        Image.fromarray(pixels).save(posed[-1].path, quality=92)
    lower = np.flatnonzero(views.world_from_map.apply(tracks.points)[:, 2] < TOP)
    views = Views(Photos(posed, AREA), views.cameras, views.world_from_map)
    return replace(geometry, views=views, tracks=tracks.select(lower))


def test_stereo_measures_most_of_a_view_and_corrects_interpolation(geometry, guides, room):
    views, pose = geometry.views, geometry.views.photos.posed[4].cam_from_world
    camera, sparse = views.cameras[4], list(make_guides(geometry, DepthPriors(), False, silent))
    height, width = guides[4].sky.shape
    truth = room.depth(camera, pose)[2::4, 2::4][:height, :width] / views.world_from_map.scale
    measured = guides[4].certainty.numpy() > MEASURED
    with_stereo, without = (
        np.mean(np.abs(guide.inverse_depth.numpy() * truth - 1)[measured] > 0.03)
        for guide in (guides[4], sparse[4])
    )
    assert measured.mean() > 0.7
    assert with_stereo < min(0.15, 0.8 * without)


def test_sky_under_steady_light_is_background_and_not_surface(geometry, room, tmp_path):
    open_air = painted(geometry, room, BLUE, tmp_path)
    options = TrainingOptions(varied_light=np.inf)
    splat = train(open_air, DepthPriors(), replace(BRIEF, min_steps=100), options, 0, CPU, silent)
    camera, pose = open_air.views.cameras[4], open_air.views.poses[4]
    height = heights(room, camera, open_air.views.photos.posed[4].cam_from_world)
    drawn, sky = render_surface(splat.gaussians, camera, pose), height > TOP + 0.2
    assert (drawn.depth[sky] > 0).float().mean() < 0.02
    assert (drawn.depth[height < TOP] > 0).float().mean() > 0.95
    colour = over_background(drawn, splat.background, camera, pose)[:, sky].mean(1)
    np.testing.assert_allclose(255 * colour, BLUE, atol=25)


def test_a_white_ceiling_is_not_sky(geometry, room, tmp_path):
    indoors = painted(geometry, room, (255, 255, 255), tmp_path)
    for guide in make_guides(indoors, DepthPriors(), True, silent):
        assert not guide.sky.any() and guide.certainty.all()


def test_a_place_is_tall_only_if_it_is_far_higher_than_a_room(geometry):
    horizon, tracks = find_horizon(geometry), geometry.tracks
    assert horizon.up[2] > 0.99 and not horizon.tall
    assert horizon.drop * geometry.views.world_from_map.scale == pytest.approx(1.55, abs=0.2)
    points = tracks.points * np.where(tracks.points[:, 2:] > 0, [1, 1, 6], 1)
    assert find_horizon(replace(geometry, tracks=replace(tracks, points=points))).tall


def test_a_floater_is_found_and_what_lies_on_or_behind_a_surface_is_not(geometry, guides):
    views, tracks = geometry.views, geometry.tracks
    centres = views.viewpoints.centres[tracks.anchors]
    before, on, behind = (
        find_floaters(torch.tensor(centres + share * (tracks.points - centres)), views, guides)
        for share in (0.6, 1, 1.5)
    )
    assert before.float().mean() > 0.9
    assert on.float().mean() < 0.02 and behind.float().mean() < 0.05


def test_training_removes_planted_floaters_and_keeps_the_keys(geometry, monkeypatch):
    honest, place = trainer.seed, geometry.views.poses[4].inverse().apply(np.array([0, 0, 0.5]))

    def with_floater(*arguments):
        seeds = honest(*arguments)
        floater = replace(seeds[-1:], means=torch.tensor(place[None]).float())
        return seeds + floater

    monkeypatch.setattr(trainer, "seed", with_floater)
    glance = replace(BRIEF, min_steps=2)  # too few for the photos to fade it
    splat = train(geometry, DepthPriors(), glance, TrainingOptions(), 0, CPU, silent)
    means = splat.gaussians.means
    assert np.linalg.norm(means.numpy() - place, axis=1).min() > 0.05
    np.testing.assert_allclose(means[: len(geometry.tracks)], geometry.tracks.points, atol=1e-5)


def test_trust_is_high_on_a_seen_surface_and_low_on_a_wrong_or_unseen_one(
    geometry, guides, trained, room
):
    camera, pose = geometry.views.cameras[4], geometry.views.poses[4]
    drawn = render_surface(trained.gaussians, camera, pose, trained.trust[:, None])
    frame, trusted = geometry.views.world_from_map, drawn.extra[0].numpy() > 0.5
    truth = room.depth(camera, frame.move_camera(pose)) / frame.scale
    right = np.abs(drawn.depth.numpy() / truth - 1) < 0.03
    assert trusted.mean() > 0.5 and right[trusted].mean() > 0.9 > right[~trusted].mean() + 0.1
    best = trained.gaussians[trained.trust.argmax()[None]]
    centre = torch.tensor(pose.centre).float()
    moved = [replace(best, means=centre.lerp(best.means, share)) for share in (0.7, 3.0, -1.0)]
    # So brief a training leaves the walls translucent, and nothing behind them quite hidden.
    solid = replace(trained.gaussians, opacity_logits=trained.gaussians.opacity_logits + 2)
    planted = sum(moved, solid)
    trust = gaussian_trust(planted, geometry, CPU, guides)
    assert trust[: len(geometry.tracks)].median() > 0.6 and 0 <= trust.min() <= trust.max() <= 1
    assert trust[-3] < 0.2 and trust[-2:].max() < 0.05  # in front; hidden, and behind the cameras


def test_trust_is_kept_with_the_stage(trained):
    assert torch.equal(Trained.unpack(trained.pack()).trust, trained.trust)
