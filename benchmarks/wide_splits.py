"""Split a real scene's posed photos into a compact map and the queries that are most unlike it."""

import numpy as np
from covisibility import MIN_OVERLAP, Covisibility, DepthView

from wheresplat import Map
from wheresplat.evaluation.poses import read_queries
from wheresplat.maps.renderer import Renderer
from wheresplat_mapping.capture import PosedPhoto, read_capture

DEPTH_SIDE = 200  # px
DEPTH_TOLERANCE = 0.05  # of the depth, which is rendered from a trained map
MAPPED_SHARE = 1 / 3  # of the photos: those nearest to one of them
MAX_MAPPING_PHOTOS = 30


def pooled_photos(scene):
    queries = read_queries(scene / "queries")
    posed = [PosedPhoto(q.name, q.path, q.camera, q.cam_from_world) for q in queries]
    return sorted([*read_capture(scene / "map").photos, *posed], key=lambda photo: photo.name)


def depth_view(renderer, photo):
    size = np.array([photo.camera.width, photo.camera.height])
    camera = photo.camera.without_distortion().resized(*(size * DEPTH_SIDE // size.max()).tolist())
    depth = renderer.surface(camera, photo.cam_from_world).depth
    return DepthView(camera, photo.cam_from_world, depth)


def unlikeness(novelty):
    """Twice the distance weighs as much as 40 degrees."""
    return np.hypot(np.radians(novelty.degrees), np.log(novelty.scale))


def split_around(first, photos, covisibilities, count):
    distances = [photo.cam_from_world.distance_to(first.cam_from_world) for photo in photos]
    by_distance = np.argsort(distances, kind="stable")
    end, rest = map(np.sort, np.split(by_distance, [round(MAPPED_SHARE * len(photos))]))
    mapping = end[np.linspace(0, len(end) - 1, min(len(end), MAX_MAPPING_PHOTOS)).astype(int)]
    novelties = {i: covisibilities[i].novelty(mapping) for i in rest}
    eligible = [i for i in rest if novelties[i].overlap >= MIN_OVERLAP]
    chosen = sorted(eligible, key=lambda i: -unlikeness(novelties[i]))[:count]
    return [photos[i] for i in mapping], [(photos[i], novelties[i]) for i in sorted(chosen)]


def far_split(scene, full_map, count):
    """The mapping photos and (query, novelty) pairs, from the end that leaves the most novelty."""
    photos, renderer = pooled_photos(scene), Renderer(Map.load(full_map), device="cpu")
    views = [depth_view(renderer, photo) for photo in photos]
    covisibilities = [Covisibility(view, views, DEPTH_TOLERANCE) for view in views]
    splits = (split_around(photo, photos, covisibilities, count) for photo in photos)
    return max(splits, key=lambda split: sum(unlikeness(novelty) for _, novelty in split[1]))
