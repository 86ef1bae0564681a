"""Telling a pure rotation, which the mapper would take for a walk past a flat picture."""

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.transform import Rotation

from wheresplat.arrays import Floats
from wheresplat.geometry.viewpoints import unit
from wheresplat_mapping.sfm.view_graph import ViewGraph

PAIRS, MATCHES = 12, 60  # sampled
MIN_RESIDUAL_PX = 1.0  # what a pure rotation must leave unexplained, for most of the matches
MOST = 0.75
UNKNOWN_FOCAL, KNOWN_FOCAL = (0.4, 2.0), (0.8, 1.25)  # times the first guess
RADIAL = (-0.15, 0.15)


def is_pure_rotation(graph: ViewGraph) -> bool:
    """Whether rotations alone explain the matches, with some plausible lens."""
    pairs = sorted(graph.geometries)[:: 1 + len(graph.geometries) // PAIRS]
    if not pairs:
        return False
    rays = np.empty((2, len(pairs), MATCHES, 2))
    for column, pair in enumerate(pairs):
        matches = graph.geometries[pair].inlier_matches
        matches = matches[np.linspace(0, len(matches) - 1, MATCHES).astype(int)]
        for side, image in enumerate(graph.images[index] for index in pair):
            rays[side, column] = image.camera.unproject(image.pixels[matches[:, side]])[:, :2]
    rays, focal = np.nan_to_num(rays), np.median([image.camera.focal for image in graph.images])

    def residual_px(lens: Floats) -> float:
        zoom, radial = lens
        xy = rays / zoom * (1 + radial * (rays**2).sum(-1, keepdims=True))
        first, second = unit(np.insert(xy, 2, 1, axis=-1))
        rotations = (Rotation.align_vectors(b, a)[0] for a, b in zip(first, second, strict=True))
        rotated = np.array(
            [rotation.apply(a) for rotation, a in zip(rotations, first, strict=True)]
        )
        return float(np.quantile(np.linalg.norm(rotated - second, axis=-1), MOST) * focal * zoom)

    known = all(image.focal_known for image in graph.images)
    bounds = [KNOWN_FOCAL if known else UNKNOWN_FOCAL, RADIAL]
    options = {"xtol": 1e-2, "ftol": 1e-2}
    best = minimize(residual_px, [1.0, 0.0], method="Powell", bounds=bounds, options=options)
    return bool(best.fun < MIN_RESIDUAL_PX)
