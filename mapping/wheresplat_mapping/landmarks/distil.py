"""Distilling the descriptor field from the photos' dense descriptors, through the rasterizer."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from wheresplat.features import Extractor
from wheresplat.features.dense import DenseMap
from wheresplat.geometry.picture import pixel_centres, resize
from wheresplat.splats import Gaussians
from wheresplat.splats.culling import Culler
from wheresplat.splats.field import REDUCTION, SIZE, encode
from wheresplat.splats.render import blend, project
from wheresplat_mapping.progress import Progress, reported
from wheresplat_mapping.triangulation.geometry import Geometry


def distil(
    gaussians: Gaussians,
    geometry: Geometry,
    extractor: Extractor,
    device: torch.device,
    progress: Progress,
) -> Tensor | None:
    """Each Gaussian's coded descriptor; None if the extractor has no dense ones.

    One pass of gradient descent on the rendered features' squared error. A Gaussian's step shrinks
    with the weight that it has drawn so far, so its descriptor is a running mean.
    """
    views, tracks, culler = geometry.views, geometry.tracks, Culler(gaussians, device)
    observations, rolls = tracks.rows_by_view(len(views)), views.photos.upright_rolls()
    descriptors = torch.zeros(len(gaussians), SIZE, device=device)
    totals = torch.zeros_like(descriptors[:, :1])
    everyone = torch.arange(len(gaussians), device=device)
    for view in reported(range(len(views)), "Distilling descriptors", progress):
        grey = views.photos.grey(view)
        if (dense := DenseMap.of(extractor, grey.pixels, rolls[view])) is None:
            return None
        full = np.array([grey.camera.width, grey.camera.height])
        width, height = (full // REDUCTION).clip(1).tolist()
        camera = grey.camera.resized(width, height)
        pixels = pixel_centres(width, height).reshape(-1, 2) * full / (width, height)
        goal = F.pad(dense.at(pixels), (0, 1), value=1).T.reshape(-1, height, width)
        valid = goal.new_tensor(resize(grey.valid.view(np.uint8), (width, height)))

        rows = culler.rows(
            camera, views.poses[view], tracks.points[tracks.tracks[observations[view]]]
        )
        projected, opacities = project(culler.gaussians[rows], camera, views.poses[view])
        ids = everyone[rows][projected.ids]
        channels = F.pad(descriptors[ids], (0, 1)).requires_grad_()  # the last collects weights
        drawn = blend(projected, opacities, channels, camera)
        (gradient,) = torch.autograd.grad(drawn, channels, (goal - drawn.detach()) * valid)
        totals[ids] += gradient[:, SIZE:]
        descriptors[ids] += gradient[:, :SIZE] / totals[ids].clamp_min(1e-9)
    return torch.cat([encode(part) for part in descriptors.split(100_000)]).cpu()
