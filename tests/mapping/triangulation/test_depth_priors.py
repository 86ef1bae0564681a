"""Depth images, scans and poses, checked against the tracks of the shared scene."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from wheresplat.errors import InputError
from wheresplat.features import make_extractor
from wheresplat.geometry import Pose
from wheresplat_mapping import BuildOptions, build_map
from wheresplat_mapping.capture import read_capture, write_colmap_text
from wheresplat_mapping.capture.formats.cloud import Cloud
from wheresplat_mapping.capture.model import DepthFile
from wheresplat_mapping.capture.views import Photos, Views
from wheresplat_mapping.options import TriangulationOptions
from wheresplat_mapping.presets import PRESETS
from wheresplat_mapping.progress import silent
from wheresplat_mapping.training.guides import prior_depth
from wheresplat_mapping.triangulation.depth_priors import DepthPriors, check_depth_priors
from wheresplat_mapping.triangulation.geometry import find_geometry

CPU = torch.device("cpu")


def triangulate(photos, site):
    extractor = make_extractor(site.features, site.weights, CPU)
    return find_geometry(Photos(photos, 800_000), extractor, TriangulationOptions(), CPU, silent)


@pytest.fixture(scope="module")
def photos(scene):
    return read_capture(scene / "map").photos[3:9]


@pytest.fixture(scope="module")
def geometry(photos, site):
    return triangulate(photos, site)


@pytest.fixture(scope="module")
def scan(room, photos):
    parts = []
    for photo in photos:
        camera = photo.camera.resized(160, 120)
        rays = camera.unproject(np.stack(np.indices((120, 160))[::-1], -1) + 0.5)
        local = rays * room.depth(camera, photo.cam_from_world)[..., None]
        parts.append(photo.cam_from_world.inverse().apply(local).reshape(-1, 3))
    return np.concatenate(parts)


def guide_error(room, geometry, priors):
    """The share of a view whose target depth is more than 3% off."""
    views = geometry.views
    guide = prior_depth(geometry, 0, geometry.tracks.rows_by_view(len(views))[0], priors)[0]
    truth = room.depth(
        views.cameras[0].resized(*guide.shape[::-1]), views.photos.posed[0].cam_from_world
    )
    return np.mean(np.abs(guide * truth / views.world_from_map.scale - 1) > 0.03)


@pytest.mark.parametrize(("factor", "metric"), [(1, True), (2.5, False), (None, False)])
def test_depth_gives_metres_only_if_the_poses_agree(room, geometry, tmp_path, factor, metric):
    views, sensed, notes = geometry.views, [], []
    for k, photo in enumerate(views.photos.posed):
        depth = room.depth(photo.camera.resized(240, 180), photo.cam_from_world)
        depth = depth * factor if factor else depth[::-1, ::-1]
        Image.fromarray((1000 * depth).astype(np.uint16)).save(tmp_path / f"{k}.png")
        sensed.append(replace(photo, depth=DepthFile(tmp_path / f"{k}.png")))
    views = Views(Photos(sensed, 800_000), views.cameras, views.world_from_map)
    geometry = replace(geometry, views=views)
    priors = check_depth_priors(geometry, None, notes.append)
    assert priors.metric == metric and ("left out" in notes[0]) == (factor is None)
    if factor:
        assert guide_error(room, geometry, priors) < guide_error(room, geometry, DepthPriors()) / 2


def test_a_scan_corrects_the_seed_depth(room, geometry, scan):
    priors = check_depth_priors(geometry, Cloud("scan.ply", scan), print)
    assert guide_error(room, geometry, priors) < 0.7 * guide_error(room, geometry, DepthPriors())


def test_a_sparse_or_partial_scan_lines_up(geometry, scan):
    for points in (scan[::40], scan[scan[:, 0] > np.median(scan[:, 0])]):
        assert len(check_depth_priors(geometry, Cloud("scan.ply", points), print).cloud) == len(
            points
        )


@pytest.mark.parametrize(
    "change",
    [
        lambda points: points + 0.2,
        lambda points: points * 1000,
        lambda points: points[:, [0, 2, 1]],
        lambda points: np.random.default_rng(0).uniform(-3, 3, points.shape),
    ],
)
def test_a_scan_in_another_frame_is_refused(geometry, scan, change):
    with pytest.raises(InputError, match=r"scan\.ply does not line up"):
        check_depth_priors(geometry, Cloud("scan.ply", change(scan)), print)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (Pose.inverse, "seem to be inverted"),
        (lambda pose: Pose(np.diag([1.0, -1, -1]), np.zeros(3)) @ pose, "seem to be in the wrong"),
    ],
)
def test_a_mistaken_convention_is_named(photos, site, change, cause):
    with pytest.raises(InputError, match=cause):
        triangulate([replace(f, cam_from_world=change(f.cam_from_world)) for f in photos], site)


def test_a_build_uses_depth_and_points_and_avoids_masks(room, photos, scan, tmp_path):
    for name in ("images", "depth"):
        (tmp_path / name).mkdir()
    for photo in photos:
        shutil.copy(photo.path, tmp_path / "images")
        np.save(
            tmp_path / "depth" / photo.path.stem, room.depth(photo.camera, photo.cam_from_world)
        )
    write_colmap_text(tmp_path, photos)
    np.savetxt(tmp_path / "scan.xyz", scan[::10])
    Image.fromarray(np.indices((360, 480))[0] < 240).save(tmp_path / "mask.png")
    brief = replace(PRESETS["fast"], min_steps=10)
    notes, options = [], BuildOptions(preset=brief, work=tmp_path / ".work")
    built = build_map(tmp_path, tmp_path / "a.wsmap", options, note=notes.append)
    assert built.units == "metres" and any("scan.xyz" in line for line in notes)
    assert 200 < built.observations.pixels[:, 1].max() < 240
    (tmp_path / "scan.xyz").unlink()
    build_map(tmp_path, tmp_path / "a.wsmap", options, note=notes.append)
    assert notes[-1].endswith(": geometry")
