"""A splat's depth and normals against a generated room's, and against a depth sensor's; its sky."""

import numpy as np

from wheresplat import Renderer
from wheresplat.geometry.picture import lookup, pixel_centres, prepare
from wheresplat.geometry.viewpoints import dot, unit
from wheresplat.io.photos import read_photo
from wheresplat_mapping.capture.planes import read_depth
from wheresplat_mapping.training.sky import find_sky


def surface_at(site, camera, cam_from_world):
    surface = Renderer(site, device="cpu").surface(camera, cam_from_world)
    return surface.depth, surface.normals


def room_errors(site, room, camera, poses):
    """The median depth error in percent and normal error in degrees, over every pixel."""
    rays = camera.unproject(pixel_centres(camera.width, camera.height))
    shares, degrees = [], []
    for pose in poses:
        truth, (depth, normals) = room.depth(camera, pose), surface_at(site, camera, pose)
        facing = unit(np.cross(*np.gradient(rays * truth[..., None], axis=(0, 1))))
        shares.append(np.abs(depth / truth - 1))
        degrees.append(np.degrees(np.arccos(dot(normals, facing).clip(-1, 1))))
    return 100 * float(np.median(shares)), float(np.median(degrees))


def sensor_error(site, photos):
    """The median difference in percent, over every pixel that the sensor measured."""
    shares = []
    for photo in photos:
        sensed, pinhole = read_depth(photo, photo.depth), photo.camera.without_distortion()
        y, x = np.nonzero(sensed)
        places = pinhole.project(photo.camera.unproject(np.stack([x, y], 1) + 0.5))
        u, v = places.clip(0, (pinhole.width - 1, pinhole.height - 1)).astype(int).T
        depth = surface_at(site, pinhole, photo.cam_from_world)[0]
        shares.append(np.abs(depth[v, u] / sensed[y, x] - 1))
    return 100 * float(np.median(np.concatenate(shares)))


def sky_cover(site, photos):
    """The share of the photos' sky, as training's own rule finds it, that has a surface."""
    covered = []
    for photo in photos:
        small = prepare(read_photo(photo.path, colour=True).pixels, photo.camera, 1 / 4)
        points = photo.cam_from_world.apply(site.world_from_map.apply(site.points))
        tracked, (x, y) = np.zeros(small.valid.shape, bool), small.camera.project(points).T
        inside = lookup(small.valid, np.stack([x, y], 1)) & (points[:, 2] > 0)
        tracked[y[inside].astype(int), x[inside].astype(int)] = True
        rise = np.linspace(1, 0, len(tracked))[:, None] * np.ones(tracked.shape)
        sky = find_sky(small.pixels / 255, tracked, rise, tall=True)
        covered.append(surface_at(site, small.camera, photo.cam_from_world)[0][sky] > 0)
    return float(np.concatenate(covered).mean())
