"""A map seen from above, with its ceiling taken off."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from wheresplat import Camera, Map, Pose
from wheresplat.arrays import Floats
from wheresplat.splats import render
from wheresplat_service.http.pictures import data_url, encode

SIDE = 900  # pixels
DISTANCE = 200.0  # in widths of the plan: so far that the view is all but orthographic
MARGIN = 1.15
STRAY_PERCENT = 1.0  # of the landmarks, on each side, may fall off the plan
HEADROOM = 0.15  # above the highest camera, in median depths; what is higher is cut away
MAX_BLOB = 0.02  # in widths of the plan: larger Gaussians are haze from above
UPRIGHT_WEIGHT = 0.1  # photos are seldom rolled, but often tilted


@torch.inference_mode()
def draw_plan(site: Map) -> dict[str, Any]:
    axes = _axes(site)
    cameras = np.array([k.cam_from_map.centre for k in site.keyframes]) @ axes.T
    bulk = np.percentile(site.points @ axes.T, [STRAY_PERCENT, 100 - STRAY_PERCENT], axis=0)
    low, high = np.vstack([bulk, cameras]).min(0), np.vstack([bulk, cameras]).max(0)
    width, middle = MARGIN * (high - low)[:2].max(), (low + high) / 2

    gaussians = site.gaussians
    below = gaussians.means.numpy() @ axes[2] > cameras[:, 2].min() - HEADROOM
    sharp = gaussians.log_scales.numpy().max(1) < np.log(MAX_BLOB * width)
    gaussians = gaussians[torch.from_numpy(below & sharp)]
    # Colour that depends on the direction was never trained from this one.
    gaussians = replace(gaussians, harmonics=gaussians.harmonics[:, :1].contiguous())
    camera = Camera.pinhole(SIDE, SIDE, SIDE * DISTANCE, SIDE * DISTANCE, SIDE / 2, SIDE / 2)
    view = render(gaussians, camera, Pose(axes, np.array([0, 0, DISTANCE * width]) - middle))
    layers = torch.cat([view.colour / view.alpha.clamp_min(1e-3), view.alpha[None]])
    pixels = (255 * layers.clamp(0, 1)).byte().permute(1, 2, 0).contiguous().numpy()

    scale, map_from_world = SIDE / width, site.world_from_map.inverse()
    linear = map_from_world.scale * axes @ map_from_world.rigid.rotation
    offset = axes @ map_from_world.rigid.translation - middle + width / 2
    return {
        "image": data_url(encode(pixels, "webp"), "webp"),
        "pixels_from_world": (scale * np.column_stack([linear, offset])[:2]).tolist(),
        "cameras": (scale * (cameras - middle + width / 2)[:, :2]).round(1).tolist(),
    }


def _axes(site: Map) -> Floats:
    """Rows, in the map's frame: the plan's right, its bottom, and down into it."""
    if site.earth:  # north is up
        enu_from_map = (site.earth.enu_from_world @ site.world_from_map).rigid.rotation
        return np.diag([1.0, -1.0, -1.0]) @ enu_from_map
    rights, downs, _ = np.stack([k.cam_from_map.rotation for k in site.keyframes], 1)
    down = np.linalg.eigh(rights.T @ rights - UPRIGHT_WEIGHT * downs.T @ downs)[1][:, 0]
    down *= 1 if downs.sum(0) @ down >= 0 else -1
    # Turn it so that most walls run along its edges.
    right = np.linalg.svd(down[None])[2][1]
    normals = site.landmarks.normals @ (right + 1j * np.cross(down, right))
    angle = np.angle((normals**4).sum()) / 4
    right = np.cos(angle) * right + np.sin(angle) * np.cross(down, right)
    return np.array([right, np.cross(down, right), down])
