"""A map's landmarks as a point cloud."""

from os import PathLike

import numpy as np

from wheresplat.arrays import Pixels
from wheresplat.io.files import write_atomically
from wheresplat.maps.map import Map
from wheresplat.maps.renderer import Renderer
from wheresplat_mapping.capture.formats.ply import encode_ply
from wheresplat_mapping.capture.formats.splat import frame_comments
from wheresplat_mapping.export.output import checked_output


def export_landmarks(site: Map, output: str | PathLike[str], *, device: str = "auto") -> None:
    """A PLY with colours and normals. Positions are doubles, so they need no origin."""
    path, frame = checked_output(output, "a point cloud", ".ply"), site.world_from_map
    normals = (site.landmarks.normals @ frame.rigid.rotation.T).astype(np.float32)
    values = *frame.apply(site.points).T, *normals.T, *landmark_colours(site, device).T
    names = "x", "y", "z", "nx", "ny", "nz", "red", "green", "blue"
    columns = dict(zip(names, values, strict=True))
    write_atomically(path, encode_ply(columns, frame_comments(np.zeros(3), site.units)))


def landmark_colours(site: Map, device: str) -> Pixels:
    """(L, 3) as rendered in a keyframe that sees each: a key Gaussian may itself be invisible."""
    seen, renderer = site.observations, Renderer(site, device=device)
    colours = np.zeros((len(site.points), 3), np.uint8)
    firsts = np.unique(seen.landmarks, return_index=True)[1]
    for index in np.unique(seen.keyframes[firsts]):
        keyframe, rows = site.keyframes[index], firsts[seen.keyframes[firsts] == index]
        camera, pose = keyframe.camera, site.to_world(keyframe.cam_from_map)
        x, y = seen.pixels[rows].clip(0, [camera.width - 1, camera.height - 1]).astype(int).T
        colours[seen.landmarks[rows]] = renderer.colour(camera, pose)[y, x]
    return colours
