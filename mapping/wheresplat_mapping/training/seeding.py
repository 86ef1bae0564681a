"""The first Gaussians: one on each key track, and a coarse cover of every view."""

import math

import numpy as np
import torch
import torch.nn.functional as F

from wheresplat.arrays import Floats
from wheresplat.geometry.picture import resize
from wheresplat.geometry.viewpoints import dot, unit
from wheresplat.splats import Gaussians, render
from wheresplat.splats.harmonics import constant_harmonics
from wheresplat.splats.planes import depth_normals
from wheresplat_mapping.capture.views import Views
from wheresplat_mapping.training.floaters import find_floaters
from wheresplat_mapping.training.guides import MEASURED, Guide
from wheresplat_mapping.triangulation.geometry import Geometry

KEY_PX = 2.0  # the deviation of a key Gaussian in its anchor view
COVER_CELL = 8  # px between covering Gaussians
COVER_SIZE = 0.6  # cells: their deviation
THICKNESS = 0.1  # of a seed's width
MIN_FACING = 0.15  # cosine; a steeper slope in interpolated depth is the jump at an edge
COVERED_ALPHA = 0.5
IN_FRONT_RATIO = 1.2  # a measured surface this much nearer than the render is not covered yet


def seed(geometry: Geometry, guides: list[Guide], budget: int, device: torch.device) -> Gaussians:
    """Row i of the result is the key Gaussian of track i."""
    keys, views = key_gaussians(geometry).to(device), geometry.views
    cover = keys[torch.arange(0)]
    # What one view can only guess, another may have measured.
    for least in (MEASURED, 0.0):
        for view, guide in enumerate(guides):
            cover += _uncovered(cover, views, view, guide, least).to(device)
        cover = cover[~find_floaters(cover.means, views, guides)]
    room = max(budget - len(keys), 0)
    if len(cover) > room:  # thin it evenly, and widen what is left to close the gaps
        growth = 0.5 * math.log(len(cover) / max(room, 1))
        cover = cover[torch.linspace(0, len(cover) - 1, room).long()]
        cover.log_scales.add_(growth)
    return keys + cover


def _uncovered(cover: Gaussians, views: Views, view: int, guide: Guide, least: float) -> Gaussians:
    """Discs for what the cover leaves bare in this view, where certainty is over `least`."""
    picture = views.photos.picture(view)
    full = picture.camera
    size = max(3, full.width // COVER_CELL), max(3, full.height // COVER_CELL)
    camera = full.resized(*size)
    planes = F.interpolate(torch.stack(guide)[None].float(), size[::-1], mode="bilinear")[0]
    inverse_depth, certainty, _, sky = planes.numpy()
    drawn = render(cover, camera, views.poses[view])
    behind = drawn.depth.cpu().numpy() * inverse_depth > IN_FRONT_RATIO
    bare = (drawn.alpha.cpu().numpy() < COVERED_ALPHA) | (behind & (certainty > MEASURED))
    valid = resize(picture.valid.view(np.uint8), size) > 0
    y, x = np.nonzero(bare & (certainty > least) & valid & (sky == 0))
    depths = 1 / inverse_depth[y, x].clip(1e-3)
    rays = camera.unproject(np.stack([x, y], 1) + 0.5)
    points = views.poses[view].inverse().apply(rays * depths[:, None])
    colours = resize(picture.pixels, size)[y, x] / 255
    slopes = F.pad(depth_normals(planes[0], camera), (1, 1, 1, 1), mode="replicate")
    normals, ahead = slopes[:, y, x].T.numpy(), unit(rays)
    normals = np.where(dot(normals, ahead)[:, None] < -MIN_FACING, normals, -ahead)
    deviations = COVER_SIZE * depths / camera.focal.mean()
    return _discs(points, normals @ views.poses[view].rotation, deviations, colours)


def key_gaussians(geometry: Geometry) -> Gaussians:
    tracks, views = geometry.tracks, geometry.views
    anchors = views.viewpoints[tracks.anchors]
    pixels, depths = anchors.project(tracks.points)
    colours = np.empty((len(tracks), 3))
    for view in np.unique(tracks.anchors).tolist():
        image, rows = views.photos.picture(view).pixels, tracks.anchors == view
        x, y = pixels[rows].astype(int).clip(0, np.array(image.shape[1::-1]) - 1).T
        colours[rows] = image[y, x] / 255
    return _discs(tracks.points, tracks.normals, KEY_PX * depths / anchors.focals, colours)


def _discs(points: Floats, normals: Floats, deviations: Floats, colours: Floats) -> Gaussians:
    count, (x, y, z) = len(points), (normals * np.where(normals[:, 2:] < 0, -1, 1)).T
    z_to_normal = unit(np.column_stack([1 + z, -y, x, np.zeros(count)]))
    return Gaussians(
        means=torch.from_numpy(points).float(),
        quaternions=torch.from_numpy(z_to_normal).float(),
        log_scales=torch.from_numpy(np.outer(deviations, [1, 1, THICKNESS])).float().log(),
        opacity_logits=torch.full((count,), 1.0),
        harmonics=constant_harmonics(torch.from_numpy(colours).float()),
        marker_logits=torch.full((count,), -1.5),
    )
