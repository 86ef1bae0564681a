"""Meshes of a splat whose surface is known: a red panel before a blue wall."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh

from wheresplat import Camera, InputError, Pose, Renderer
from wheresplat.geometry import Similarity
from wheresplat.maps.parts import Observations
from wheresplat.splats import Gaussians
from wheresplat.splats.harmonics import constant_harmonics
from wheresplat_mapping.export import export_mesh
from wheresplat_mapping.mesh import MeshOptions, make, make_mesh
from wheresplat_mapping.mesh.depths import DepthMaps

CAMERA = Camera.pinhole(160, 120, 200, 200, 80, 60)
PANEL, WALL, RED, BLUE = 0.7013, 1.2031, (0.8, 0.2, 0.1), (0.1, 0.3, 0.5)


def sheet(z, half, colour):
    steps = torch.arange(-half, half, 0.008)
    means = torch.cartesian_prod(steps, steps, torch.tensor([z]))
    row = [1.0, 0, 0, 0], np.log([0.006, 0.006, 1e-4]).tolist(), [4.0], colour
    quaternions, sizes, solid, colours = (torch.tensor(v).repeat(len(means), 1) for v in row)
    return Gaussians(
        means, quaternions, sizes, solid[:, 0], constant_harmonics(colours), solid[:, 0]
    )


def seen_from(site, gaussians, centres):
    poses = [Pose(np.eye(3), -np.array(centre, float)) for centre in centres]
    keyframes = [replace(site.keyframes[0], camera=CAMERA, cam_from_map=pose) for pose in poses]
    nothing = Observations(*(rows[:0] for rows in vars(site.observations).values()))
    return replace(site, gaussians=gaussians, keyframes=tuple(keyframes), observations=nothing)


@pytest.fixture(scope="module")
def stage(far_site):
    gaussians = sheet(PANEL, 0.1, RED) + sheet(WALL, 0.4, BLUE)
    return seen_from(far_site, gaussians, [(-0.15, 0, 0), (0, 0.1, 0), (0.15, 0, 0)])


def test_the_mesh_lies_on_the_surfaces_and_faces_the_cameras(stage):
    mesh = make_mesh(stage)
    local = stage.world_from_map.inverse().apply(mesh.vertices)
    on_panel, on_wall = (np.abs(local[:, 2] - z) < 0.002 for z in (PANEL, WALL))
    assert (on_panel | on_wall).mean() > 0.95
    assert (np.abs(local[:, 2] - (PANEL + WALL) / 2) > 0.2).all()  # nothing joins the two
    assert np.median(mesh.colours[on_panel], 0) == pytest.approx(255 * np.array(RED), abs=3)
    assert np.median(mesh.colours[on_wall], 0) == pytest.approx(255 * np.array(BLUE), abs=3)
    shape = trimesh.Trimesh(local, mesh.faces, process=False)
    assert shape.body_count == 2  # so the blocks are welded
    assert shape.is_winding_consistent and (shape.face_normals[:, 2] < -0.9).mean() > 0.9
    side = np.sqrt(shape.area_faces[on_panel[mesh.faces].all(1)].sum())
    assert side == pytest.approx(0.2, abs=3 * make.VOXEL)  # a rim's last cube is left out


def test_the_photos_correct_a_splat_that_is_off(room, site, tmp_path):
    gaussians, pose = site.gaussians, site.keyframes[5].cam_from_map
    nearer = gaussians.means - 0.03 * torch.tensor(pose.rotation[2]).float()
    depths = DepthMaps(
        Renderer(replace(site, gaussians=replace(gaussians, means=nearer))), tmp_path, area=20_000
    )
    for view in range(len(site.keyframes)):
        depths.match(view)
    frame, maps = site.world_from_map, (depths.rendered(5), depths.corrected(5))
    truth = room.depth(maps[0].camera, frame.move_camera(pose)) / frame.scale
    before, after = ((np.abs(found.depth / truth - 1) < 0.01).mean() for found in maps)
    assert before < 0.2 and after > 0.6


def test_photos_that_do_not_match_leave_the_splat_whole(site, tmp_path):
    rotation = Pose.from_quaternion([1, 0.01, 0, 0], [0, 0, 0])
    keyframes = list(site.keyframes)
    keyframes[5] = replace(keyframes[5], cam_from_map=rotation @ keyframes[5].cam_from_map)
    depths = DepthMaps(Renderer(replace(site, keyframes=tuple(keyframes))), tmp_path, area=3000)
    for view in range(len(keyframes)):
        depths.match(view)
    assert np.array_equal(depths.corrected(5).depth, depths.rendered(5).depth)


def test_places_far_apart_cost_only_their_surfaces(stage):
    here = sheet(1.0, 0.1, RED)
    there = replace(here, means=here.means + 300)
    mesh = make_mesh(seen_from(stage, here + there, [(0, 0, 0), (300, 300, 300)]))
    local = stage.world_from_map.inverse().apply(mesh.vertices)
    assert (local[:, 2] > 300).mean() == pytest.approx(0.5, abs=0.05)


def test_a_large_site_gets_larger_voxels_unless_they_were_given(stage):
    options = MeshOptions(max_blocks=300)
    usual = make.VOXEL * stage.world_from_map.scale
    assert usual < make_mesh(stage, options=options).voxel < 3 * usual
    with pytest.raises(InputError, match="too large a mesh"):
        make_mesh(stage, voxel=usual, options=options)


@pytest.mark.parametrize("voxel", [0, -1, 1e-6, 1e6, float("nan")])
def test_a_senseless_voxel_is_refused(stage, voxel):
    with pytest.raises(InputError, match="voxels can be from"):
        make_mesh(stage, voxel=voxel)


def test_a_splat_with_no_surface_is_refused(stage, tmp_path):
    with pytest.raises(InputError, match="no solid surface"):
        export_mesh(seen_from(stage, stage.gaussians, [(0, 0, 5)]), tmp_path / "a.glb")
    assert not any(tmp_path.iterdir())


def test_a_glb_keeps_far_coordinates_and_has_linear_unlit_colours(stage, tmp_path):
    written = export_mesh(stage, tmp_path / "a.GLB")
    scene = trimesh.load_scene(tmp_path / "a.GLB", process=False)
    [shape] = scene.geometry.values()
    placed = trimesh.transform_points(shape.vertices, scene.graph["map"][0])
    assert np.abs(placed - written.mesh.vertices).max() < 1e-3 and not written.origin.any()
    assert np.array_equal(shape.faces, written.mesh.faces)
    linear = np.median(shape.visual.vertex_attributes["color"], 0)
    assert linear == pytest.approx([0.010, 0.073, 0.214], abs=0.005)
    data = (tmp_path / "a.GLB").read_bytes()
    tree = json.loads(data[20 : 20 + int.from_bytes(data[12:16], "little")])
    assert list(tree["materials"][0]["extensions"]) == tree["extensionsUsed"]


def test_a_ply_has_an_origin_only_if_the_map_is_far_off(stage, tmp_path):
    near = replace(stage, world_from_map=Similarity(0.01, Pose(np.eye(3), np.ones(3))))
    for site in (near, stage):
        written = export_mesh(site, tmp_path / "a.ply")
        shape = trimesh.load_mesh(tmp_path / "a.ply", process=False)
        assert written.origin.any() == (site is stage)
        assert np.abs(shape.vertices + written.origin - written.mesh.vertices).max() < 1e-4
        assert np.array_equal(shape.visual.vertex_colors[:, :3], written.mesh.colours)
    assert b"wheresplat origin 691000.0 5335000.0 " in (tmp_path / "a.ply").read_bytes()
