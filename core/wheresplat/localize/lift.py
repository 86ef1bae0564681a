"""Rays to points on the splat's surface."""

import numpy as np
from scipy.ndimage import map_coordinates

from wheresplat.arrays import Floats
from wheresplat.geometry import Camera, Pose
from wheresplat.splats import Gaussians, render_surface
from wheresplat.splats.render import ONE_SURFACE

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
        surface = render_surface(gaussians, camera, cam_from_map).depth.cpu().numpy()
        places = camera.project(rays[usable]).T[::-1] - 0.5
        nearest, between = (map_coordinates(surface, places, order=order) for order in (0, 1))
        depths[usable] = np.where(abs(between - nearest) < ONE_SURFACE * nearest, between, nearest)
    return cam_from_map.inverse().apply(rays * np.where(depths > 0, depths, np.nan)[:, None])
