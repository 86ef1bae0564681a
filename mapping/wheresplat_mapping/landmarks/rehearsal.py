"""Matching the map with its own renders, from new places and in other light.

That shows which landmarks are still matched, and how the others look from there.
"""

from dataclasses import replace

import cv2
import numpy as np
import torch
from scipy.spatial import KDTree

from wheresplat.arrays import Floats, Ints, Pixels
from wheresplat.features import Extractor
from wheresplat.features.base import centred
from wheresplat.maps.index import make_index
from wheresplat.maps.map import Map
from wheresplat.maps.parts import RenderedDescriptors
from wheresplat.maps.splat_view import Splat
from wheresplat_mapping.landmarks.novel_views import novel_views
from wheresplat_mapping.progress import Progress, reported

PIXELS_PER_KEYPOINT = 110
SAME_PX, MATCHED_PX = 2.0, 3.0  # from a keypoint: to the landmark that it is, and to a right match
PRIOR_VIEWS = 4.0  # that the detector's marker counts as
PRIOR_SHARE = 0.3  # of the keypoints that are detected, that are also matched
MAX_GAMMA, SHADE = 1.6, 0.25  # of a render's light; the deviation of a log gain across it
SHADE_CELLS = 4  # a side


def rehearsed(
    site: Map,
    extractor: Extractor,
    up: Floats,
    views: int,
    seed: int,
    device: torch.device,
    progress: Progress,
) -> Map:
    """With descriptors from the renders, and with each landmark's marker moved to the share of
    those renders in which it was matched."""
    rng, landmarks, parts = np.random.default_rng(seed), site.landmarks, []
    index = make_index(landmarks.descriptors, device)
    shown_in, matched_in = np.zeros((2, len(site.points)))
    found = novel_views(site, Splat(site, device), up, views, rng)
    for _, (view, shown) in zip(
        reported(range(views), "Rendering new views", progress), found, strict=True
    ):
        if view is None or not len(shown):
            continue
        features = extractor(_relit(view.grey, rng), view.grey.size // PIXELS_PER_KEYPOINT)
        if not len(features.pixels):
            continue
        pixels = view.camera.project(view.pose.apply(site.points[shown]))
        distances, nearest = KDTree(pixels).query(features.pixels, distance_upper_bound=SAME_PX)
        same = np.isfinite(distances)
        descriptors = centred(features.descriptors).half().cpu().numpy()
        parts.append((descriptors[same], shown[nearest[same]]))
        matches = landmarks.owners[index.search(features.descriptors, 1)[1][:, 0]]
        shown_in[shown] += 1
        matched_in[_right(matches, features.pixels, shown, pixels)] += 1
    logits, keys = site.gaussians.marker_logits.clone(), torch.from_numpy(landmarks.gaussians)
    prior = PRIOR_SHARE * logits[keys].sigmoid().numpy()
    shares = (matched_in + PRIOR_VIEWS * prior) / (shown_in + PRIOR_VIEWS)
    logits[keys] = torch.from_numpy(shares / PRIOR_SHARE).float().logit(0.01)
    site = replace(site, gaussians=replace(site.gaussians, marker_logits=logits))
    if not parts:
        return site
    descriptors, owners = map(np.concatenate, zip(*parts, strict=True))
    return replace(site, rendered=RenderedDescriptors(descriptors.astype(np.float32), owners))


def _right(matches: Ints, keypoints: Floats, shown: Ints, pixels: Floats) -> Ints:
    """The matched landmarks that lie where their keypoints do. `shown` is in rising order."""
    rows = np.searchsorted(shown, matches).clip(max=len(shown) - 1)
    near = np.linalg.norm(pixels[rows] - keypoints, axis=1) < MATCHED_PX
    return matches.compress(near & (shown[rows] == matches))


def _relit(grey: Pixels, rng: np.random.Generator) -> Pixels:
    gains = np.exp(rng.normal(0, SHADE, (SHADE_CELLS, SHADE_CELLS))).astype(np.float32)
    curve = (255 * np.linspace(0, 1, 256) ** MAX_GAMMA ** rng.uniform(-1, 1)).astype(np.float32)
    lit = curve[grey] * cv2.resize(gains, grey.shape[::-1], interpolation=cv2.INTER_CUBIC)
    return np.asarray(lit.clip(0, 255), np.uint8)
