"""Adding key Gaussians and markers to the user's splat."""

from dataclasses import replace

import numpy as np
import torch

from wheresplat.geometry.picture import reduce
from wheresplat.splats import Gaussians
from wheresplat_mapping.capture.formats.splat import MAX_LOGIT, Splat
from wheresplat_mapping.frames.gaussians import move_gaussians
from wheresplat_mapping.progress import Progress, reported
from wheresplat_mapping.training.guides import GUIDE_CELL, marker_map
from wheresplat_mapping.training.seeding import key_gaussians
from wheresplat_mapping.training.splat_import.visibility import contributions
from wheresplat_mapping.triangulation.geometry import Geometry

MIN_MARKER = 1e-3


def import_splat(
    splat: Splat, geometry: Geometry, device: torch.device, progress: Progress
) -> Gaussians:
    """Row i of the result is the key Gaussian of track i, which is transparent.

    A Gaussian's marker is the mean of the keypoint scores over the pixels that it draws.
    """
    views, tracks = geometry.views, geometry.tracks
    map_from_splat = views.world_from_map.inverse() @ splat.world_from_splat
    own = move_gaussians(splat.gaussians, map_from_splat).to(device)
    sums, observed = torch.zeros(len(own), 2, device=device), np.zeros(len(tracks.tracks))
    rows_by_view = tracks.rows_by_view(len(views))
    for view, rows in enumerate(reported(rows_by_view, "Marking Gaussians", progress)):
        markers = marker_map(geometry, view)
        valid = reduce(views.photos.picture(view).valid.view(np.uint8), GUIDE_CELL)
        planes = torch.from_numpy(np.stack([markers * valid, valid])).float().to(device)
        camera = views.cameras[view].resized(markers.shape[1], markers.shape[0])
        sums += contributions(own, camera, views.poses[view], planes)
        x, y = (tracks.pixels[rows] // GUIDE_CELL).astype(int).clip(0, np.flip(valid.shape) - 1).T
        observed[rows] = markers[y, x]
    key_markers = np.bincount(tracks.tracks, observed) / np.bincount(tracks.tracks)
    keys = replace(
        key_gaussians(geometry).with_harmonics(own.harmonics.shape[1]),
        opacity_logits=torch.full((len(tracks),), -MAX_LOGIT),
        marker_logits=torch.from_numpy(key_markers).float().logit(MIN_MARKER),
    )
    own = replace(own, marker_logits=(sums[:, 0] / sums[:, 1].clamp_min(1e-9)).logit(MIN_MARKER))
    return keys + own.apply(torch.Tensor.cpu)
