"""Choosing which images to match: a fixed number for each, by order, GPS and retrieval."""

from collections.abc import Sequence

import faiss
import numpy as np
import pymap3d
from scipy.spatial import KDTree

from wheresplat.arrays import Floats, Ints
from wheresplat_mapping.options import SfmOptions
from wheresplat_mapping.sfm.images import SfmImage

Pair = tuple[int, int]  # the lower index first

NEAREST = 6  # by GPS
RETRIES = 30  # further look-alikes, for an image that the first choice did not register
WORDS = 32
TRAINING_DESCRIPTORS = 20_000


def rank_by_retrieval(images: Sequence[SfmImage], options: SfmOptions) -> Ints:
    """(images, K) the images most like each, best first, going by their VLAD vectors."""
    step = max(1, sum(len(image.pixels) for image in images) // TRAINING_DESCRIPTORS)
    sample = np.concatenate([image.descriptors[::step] for image in images]).astype(np.float32)
    words = faiss.Kmeans(sample.shape[1], WORDS, niter=8, seed=0, min_points_per_centroid=1)
    words.train(sample)
    vlads = np.array([_vlad(image.descriptors.astype(np.float32), words) for image in images])
    vlads -= vlads.mean(0)
    faiss.normalize_L2(vlads)
    count = min(len(images), 1 + options.retrieved_pairs + RETRIES)
    ranked: Ints = faiss.knn(vlads, vlads, count, faiss.METRIC_INNER_PRODUCT)[1]
    return ranked


def first_pairs(images: Sequence[SfmImage], ranked: Ints, options: SfmOptions) -> set[Pair]:
    pairs = [(a, a + gap) for gap in options.sequential_gaps for a in range(len(images) - gap)]
    retrieved = ranked[:, : 1 + options.retrieved_pairs].tolist()
    pairs += [(a, b) for a, row in enumerate(retrieved) for b in row]
    fixes = {index: image.fix.geodetic for index, image in enumerate(images) if image.fix}
    if len(fixes) > NEAREST:
        places = np.column_stack(pymap3d.geodetic2ecef(*np.transpose(list(fixes.values()))))
        located = np.array(list(fixes))
        nearest = located[KDTree(places).query(places, 1 + NEAREST)[1]].tolist()
        pairs += [(a, b) for a, row in zip(fixes, nearest, strict=True) for b in row]
    return _ordered(pairs)


def more_pairs(unregistered: Sequence[int], ranked: Ints) -> set[Pair]:
    return _ordered([(a, b) for a in unregistered for b in ranked[a].tolist()])


def _ordered(pairs: list[tuple[int, int]]) -> set[Pair]:
    return {(min(a, b), max(a, b)) for a, b in pairs if a != b}


def _vlad(descriptors: Floats, words: faiss.Kmeans) -> Floats:
    members = np.eye(WORDS, dtype=np.float32)[words.assign(descriptors)[1]]
    sums = members.T @ descriptors - members.sum(0)[:, None] * words.centroids
    vector: Floats = (sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-9)).ravel()
    return vector
