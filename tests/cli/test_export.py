import shutil
from functools import partial

import numpy as np
import pytest
import trimesh

from wheresplat_mapping import export
from wheresplat_mapping.capture import read_capture
from wheresplat_mapping.capture.formats.cloud import read_cloud
from wheresplat_mapping.mesh import MeshOptions


def test_exports_in_a_capture_give_its_poses_and_pass_for_no_scan(
    run, map_path, scene, tmp_path, monkeypatch
):
    folder = shutil.copytree(scene / "map/images", tmp_path / "capture/images").parent
    assert run("export", map_path, "-o", "capture/transforms.json").code == 0
    assert run("export", map_path, "-o", "capture/points.ply", "--as", "landmarks").code == 0
    quick = partial(export.export_mesh, options=MeshOptions(depth_area=5000))
    monkeypatch.setattr(export, "export_mesh", quick)
    done = run("export", map_path, "-o", "capture/mesh.ply", "--as", "mesh", "--voxel", 0.08)
    assert (done.code, done.out) == (0, "") and "voxels of 0.08" in done.err
    assert trimesh.load_mesh(folder / "mesh.ply").area > 20
    ours, theirs = read_capture(folder), read_capture(scene / "map")
    assert ours.cloud is None and ours.splat is None
    for a, b in zip(ours.photos, theirs.photos, strict=True):
        assert (a.name, a.camera) == (b.name, b.camera)
        assert np.allclose(a.cam_from_world.matrix, b.cam_from_world.matrix)


def test_landmarks_keep_their_full_coordinates(run, far_site, tmp_path):
    far_site.save(tmp_path / "far.wsmap")
    assert run("export", "far.wsmap", "-o", "a.ply", "--as", "landmarks").code == 0
    points = far_site.world_from_map.apply(far_site.points)
    assert np.abs(read_cloud(tmp_path / "a.ply").points - points).max() < 1e-6
    assert trimesh.load(tmp_path / "a.ply").colors[:, :3].std(0).min() > 10


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["a.obj"], "must end in .ply, .glb or .json"),
        (["a.obj", "--as", "mesh"], "must end in .ply or .glb"),
        (["a.glb", "--as", "landmarks"], "must end in .ply"),
        (["a.ply", "--as", "cameras"], "a .json file or a folder"),
        (["a.ply", "--voxel", "0.1"], "--voxel is for a mesh"),
    ],
)
def test_a_name_that_does_not_suit_is_refused(run, map_path, tmp_path, arguments, cause):
    assert run("export", map_path, "-o", *arguments).refused(cause)
    assert not any(tmp_path.iterdir())
