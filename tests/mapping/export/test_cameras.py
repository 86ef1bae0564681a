from dataclasses import replace

import numpy as np
import pytest

from wheresplat import Camera, InputError
from wheresplat_mapping.capture.find import find_listing
from wheresplat_mapping.export import export_cameras
from wheresplat_mapping.sfm.colmap import pycolmap

# Original photos are larger than keyframes, and distorted.
LENSES = [
    "SIMPLE_RADIAL 960 720 800 470 350 -0.1",
    "FULL_OPENCV 960 720 800 810 480 360 0.1 -0.05 0.001 0.002 0.01 0 0 0",
    "FULL_OPENCV 960 720 800 810 480 360 0.1 -0.05 0.001 0.002 0.01 0.02 0.01 0.03",
    "RADIAL_FISHEYE 720 960 800 360 480 0.05 0.01",
    "PINHOLE 960 720 800 800 480 360",
]


def with_sources(site, lenses):
    keyframes = [
        replace(k, name=f"é {n % 2}/Hall ({n}).JPG", source=Camera.parse(lenses[n % len(lenses)]))
        for n, k in enumerate(site.keyframes)
    ]
    return replace(site, keyframes=tuple(keyframes))


@pytest.mark.parametrize("name", ["transforms.json", "sparse/0"])
def test_cameras_read_back_as_those_of_the_original_photos(far_site, tmp_path, name):
    site, rays = with_sources(far_site, LENSES), np.array([[0.4, -0.3, 1], [-0.1, 0.35, 1]])
    export_cameras(site, tmp_path / name)
    entries = {entry.name: entry for entry in find_listing(tmp_path, None).entries}
    assert len(entries) == len(site.keyframes)
    for keyframe in site.keyframes:
        entry, pose = entries[keyframe.name], site.world_from_map.move_camera(keyframe.cam_from_map)
        assert entry.cam_from_world.distance_to(pose) < 1e-7
        assert entry.cam_from_world.degrees_to(pose) < 1e-9
        assert entry.camera.width == keyframe.source.width
        assert np.allclose(entry.camera.project(rays), keyframe.source.project(rays))


def test_colmap_finds_the_landmarks_where_the_original_photos_show_them(far_site, tmp_path):
    export_cameras(with_sources(far_site, LENSES), tmp_path)
    model = pycolmap.Reconstruction(tmp_path)
    model.update_point_3d_errors()
    assert model.num_points3D() == len(far_site.points)
    assert model.compute_mean_track_length() >= 2
    assert 0 < model.compute_mean_reprojection_error() < 1


def test_a_lens_that_transforms_json_lacks_is_refused(site, tmp_path):
    with pytest.raises(InputError, match="no FOV lens"):
        export_cameras(with_sources(site, ["FOV 960 720 800 800 480 360 0.5"]), tmp_path / "a.json")


@pytest.mark.parametrize(("own", "output"), [("a.json", "a.json"), ("images.txt", ".")])
def test_a_captures_own_poses_are_never_replaced(site, tmp_path, own, output):
    (tmp_path / own).write_text("mine")
    with pytest.raises(InputError, match="never written over"):
        export_cameras(site, tmp_path / output)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
