"""Finding patches of one picture in others, to a fraction of a pixel."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from wheresplat.arrays import Floats, Pixels
from wheresplat.kernels.host import HOST
from wheresplat.kernels.patches import ALL_TERMS, RIGID_TERMS, Pairs, align_pair


def align_patches(
    source: Pixels,
    pixels: Floats,
    targets: Sequence[Pixels],
    starts: Floats,
    steps: int,
    *,
    images: ArrayLike = 0,
    axes: ArrayLike = (1, 0, 0, 1),
    reshape: bool = False,
) -> Pairs:
    """Seek the patches round (N, 2) pixels of the source, each in one of the grey targets.

    `axes` are the target's px for each of the source's, row by row. `reshape` frees them.
    """
    pictures, count = [source, *targets], len(pixels)
    sizes = np.array([picture.shape[::-1] for picture in pictures], np.int64)
    pairs = Pairs(
        pixels=np.concatenate([picture.ravel() for picture in pictures]),
        layout=np.column_stack([sizes.prod(1).cumsum() - sizes.prod(1), sizes]),
        sources=np.array(pixels, np.float32, order="C"),
        images=np.full(count, images, np.int64) + 1,
        centres=np.array(starts, np.float32, order="C"),
        axes=np.full((count, 4), axes, np.float32),
        covariances=np.empty((count, 3), np.float32),
        correlations=np.empty(count, np.float32),
    )
    HOST.launch(align_pair, count, pairs, steps, ALL_TERMS if reshape else RIGID_TERMS)
    return pairs
