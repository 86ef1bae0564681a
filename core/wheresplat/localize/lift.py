"""Rays to points on the splat's surface."""

import numpy as np

from wheresplat.arrays import Floats
from wheresplat.geometry import Camera, Pose
from wheresplat.localize.fit import Estimate
from wheresplat.localize.render_patches import SplatView
from wheresplat.splats import Gaussians

MAX_SLOPE = 5.0  # of a ray from the optical axis: about 79 degrees
MAX_SIDE = 1500  # px, of the render
MARGIN = 8  # px


def lift_pixels(gaussians: Gaussians, cam_from_map: Pose, rays: Floats, focal: float) -> Floats:
    """Where (N, 3) rays with z = 1 meet the surface, rendered at the keyframes' focal length."""
    depths, usable = np.zeros(len(rays)), (np.abs(rays[:, :2]) < MAX_SLOPE).all(1)
    if usable.any():
        # The render covers only the rays, whatever the size of the photo that they came from.
        low, span = rays[usable, :2].min(0), np.ptp(rays[usable, :2], axis=0)
        focal = min(focal, MAX_SIDE / max(span.max(), 1e-9))
        width, height = (span * focal + 2 * MARGIN).astype(int).tolist()
        camera = Camera.pinhole(width, height, focal, focal, *(MARGIN - low * focal))
        view = SplatView(gaussians, Estimate(cam_from_map, camera))
        depths[usable] = view.depths(camera.project(rays[usable]))
    return cam_from_map.inverse().apply(rays * np.where(depths > 0, depths, np.nan)[:, None])
