"""Meshing a map by fusing the depth that it renders at its keyframes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wheresplat.arrays import Floats, Ints, Pixels
from wheresplat.errors import InputError
from wheresplat.geometry import Camera, Pose, Similarity
from wheresplat.geometry.viewpoints import dot, unit
from wheresplat.maps import Map
from wheresplat.renderer import Renderer
from wheresplat_mapping.mesh.triangles import triangles
from wheresplat_mapping.mesh.volume import Volume, blocks_near
from wheresplat_mapping.progress import Progress, reported, silent

# In median depths.
VOXEL, MIN_VOXEL, MAX_VOXEL = 0.005, 0.001, 0.1
REACH = 5.0  # from a keyframe; further off, its pixels are larger than default voxels

MAX_BLOCKS = 150_000  # at 11 kB each
SCOUTING_REDUCTION = 2  # of the renders that only find where blocks are needed


@dataclass(frozen=True, eq=False)
class Mesh:
    vertices: Floats  # (V, 3) float64, in the user's frame
    faces: Ints  # (F, 3) rows of the vertices, anticlockwise as the cameras see them
    colours: Pixels  # (V, 3) sRGB
    voxel: float  # in the user's units: about the length of an edge


def make_mesh(
    site: Map, *, voxel: float | None = None, device: str = "auto", progress: Progress = silent
) -> Mesh:
    """The surface that the keyframes see. By default, voxels grow to suit a large site."""
    scale = site.world_from_map.scale
    if voxel is not None and not MIN_VOXEL <= voxel / scale <= MAX_VOXEL:
        raise InputError(
            f"this map's voxels can be from {MIN_VOXEL * scale:.2g} to {MAX_VOXEL * scale:.2g} "
            f"of its units, not {voxel:g}"
        )
    fusion = _Fusion(Renderer(site, device=device), voxel or VOXEL * scale, progress)
    while (blocks := fusion.find_blocks()) is None:
        if voxel:
            raise InputError(f"voxels of {voxel:g} make too large a mesh; try {2 * voxel:g}")
        fusion = _Fusion(fusion.renderer, math.sqrt(2) * fusion.voxel, progress)
    vertices, faces, colours = triangles(fusion.fill(Volume(blocks)))
    if not len(faces):
        raise InputError("the map's splat has no solid surface to mesh")
    return Mesh(fusion.world_from_grid.apply(vertices), faces, colours, fusion.voxel)


class _Fusion:
    """Views are rendered twice, and never kept, so that memory follows the surface alone."""

    def __init__(self, renderer: Renderer, voxel: float, progress: Progress) -> None:
        self.renderer, self.voxel, self._progress = renderer, voxel, progress
        frame = renderer.map.world_from_map
        self.world_from_grid = Similarity(voxel, Pose(np.eye(3), frame.rigid.translation))
        self._reach = REACH * max(frame.scale, voxel / VOXEL)
        self._views: Sequence[tuple[Camera, Pose]] = [
            (keyframe.camera, frame.move_camera(keyframe.cam_from_map))
            for keyframe in renderer.map.keyframes
        ]

    def find_blocks(self) -> Ints | None:
        """None as soon as there are too many."""
        blocks = np.empty(0, np.int64)
        for camera, pose in reported(self._views, "Finding surfaces", self._progress):
            size = (math.ceil(side / SCOUTING_REDUCTION) for side in (camera.width, camera.height))
            camera = camera.resized(*size)
            depth = self._in_voxels(self.renderer.surface(camera, pose).depth)
            points = (_rays(camera) * depth[..., None])[depth > 0]
            blocks = np.union1d(blocks, blocks_near(self._in_grid(pose).inverse().apply(points)))
            if len(blocks) > MAX_BLOCKS:
                return None
        return blocks

    def fill(self, volume: Volume) -> Volume:
        for camera, pose in reported(self._views, "Fusing depth", self._progress):
            surface = self.renderer.surface(camera, pose)
            cosines = np.abs(dot(unit(_rays(camera)), surface.normals))
            depth, colour = self._in_voxels(surface.depth), self.renderer.colour(camera, pose)
            volume.add(camera, self._in_grid(pose), depth, cosines, colour)
        return volume

    def _in_voxels(self, depth: Floats) -> Floats:
        return np.where(depth < self._reach, depth / self.voxel, 0).astype(np.float32)

    def _in_grid(self, cam_from_world: Pose) -> Pose:
        return self.world_from_grid.inverse().move_camera(cam_from_world)


def _rays(camera: Camera) -> Floats:
    columns, rows = np.arange(camera.width) + 0.5, np.arange(camera.height) + 0.5
    return camera.unproject(np.stack(np.meshgrid(columns, rows), -1))
