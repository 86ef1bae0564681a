"""Meshing a map by fusing its depth at the keyframes."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from wheresplat.arrays import Floats, Ints, Pixels
from wheresplat.errors import InputError
from wheresplat.geometry import Pose
from wheresplat.maps.map import Map
from wheresplat.maps.renderer import Renderer
from wheresplat_mapping.mesh.depths import DepthMaps
from wheresplat_mapping.mesh.triangles import triangles
from wheresplat_mapping.mesh.volume import Volume, blocks_near
from wheresplat_mapping.progress import Progress, reported, silent
from wheresplat_mapping.stereo import DepthMap

VOXEL, MIN_VOXEL, MAX_VOXEL = 0.005, 0.002, 0.1  # in median depths, the map's own unit
REACH = 1000  # voxels from a keyframe; further off, a few pixels would fill many blocks


@dataclass(frozen=True, kw_only=True)
class MeshOptions:
    depth_area: int = 80_000  # px^2 of a depth map, roughly: a pixel is then about a default voxel
    max_blocks: int = 150_000  # at 11 kB each


@dataclass(frozen=True, eq=False)
class Mesh:
    vertices: Floats  # (V, 3) float64, in the user's frame
    faces: Ints  # (F, 3) rows of the vertices, anticlockwise as the cameras see them
    colours: Pixels  # (V, 3) sRGB
    voxel: float  # in the user's units: about the length of an edge


def make_mesh(
    site: Map,
    *,
    voxel: float | None = None,
    options: MeshOptions | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> Mesh:
    """The surface that the keyframes see. By default, voxels grow to suit a large site."""
    options = options or MeshOptions()
    frame, views = site.world_from_map, range(len(site.keyframes))
    size = VOXEL if voxel is None else voxel / frame.scale
    if not MIN_VOXEL <= size <= MAX_VOXEL:
        low, high = MIN_VOXEL * frame.scale, MAX_VOXEL * frame.scale
        raise InputError(f"this map's voxels can be from {low:.3g} to {high:.3g}, not {voxel}")
    renderer = Renderer(site, device=device)
    with TemporaryDirectory() as scratch:
        depths = DepthMaps(renderer, Path(scratch), options.depth_area)
        while not _fits(depths, reported(views, "Sizing the mesh", progress), size, options):
            if voxel:
                raise InputError(f"voxels of {voxel:g} make too large a mesh; try {2 * voxel:g}")
            size *= math.sqrt(2)
        for view in reported(views, "Matching photos", progress):
            depths.match(view)
        blocks = np.empty(0, np.int64)
        for view in reported(views, "Finding surfaces", progress):
            blocks = np.union1d(blocks, _blocks(depths.corrected(view), size))
        volume = Volume(blocks)
        for view in reported(views, "Fusing depth", progress):
            _fuse(volume, depths.corrected(view), renderer, size)
    vertices, faces, colours = triangles(volume)
    if not len(faces):
        raise InputError("the map's splat has no solid surface to mesh")
    return Mesh(frame.apply(size * vertices), faces, colours, size * frame.scale)


def _fits(depths: DepthMaps, views: Iterable[int], size: float, options: MeshOptions) -> bool:
    blocks = np.empty(0, np.int64)
    for view in views:
        blocks = np.union1d(blocks, _blocks(depths.rendered(view), size))
        if len(blocks) > options.max_blocks:
            return False
    return True


def _blocks(view: DepthMap, size: float) -> Ints:
    return blocks_near(view.points()[_in_voxels(view, size) > 0] / size)


def _fuse(volume: Volume, view: DepthMap, renderer: Renderer, size: float) -> None:
    pose = view.cam_from_map
    colour = renderer.colour(view.camera, renderer.map.to_world(pose))
    layers = np.dstack([_in_voxels(view, size), view.cosines, view.trust]).astype(np.float32)
    volume.add(view.camera, Pose(pose.rotation, pose.translation / size), layers, colour)


def _in_voxels(view: DepthMap, size: float) -> Floats:
    """The depth, where it is within reach. Smaller voxels than the default reach as far."""
    depth = view.depth
    return np.where(depth < REACH * max(size, VOXEL), depth / size, 0)
