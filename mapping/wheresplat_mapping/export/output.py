"""What the exports share: checking a name before the work, and an origin that suits float32."""

import math
from os import PathLike
from pathlib import Path

import numpy as np

from wheresplat.arrays import Floats
from wheresplat.errors import InputError
from wheresplat.geometry import Similarity
from wheresplat.io.files import check_writable

# In median depths. Further from the origin, float32 would move a point by a tenth of a pixel.
MAX_DISTANCE = 1000


def checked_output(output: str | PathLike[str], what: str, *suffixes: str) -> Path:
    path = Path(output)
    if path.suffix.lower() not in suffixes:
        raise InputError(
            f"{what}'s name must end in {' or '.join(suffixes)}, which {path} does not"
        )
    check_writable(path)
    return path


def float32_origin(world_from_map: Similarity) -> Floats:
    """Zero, or a round point near a map that is far from there."""
    centre, depth = world_from_map.rigid.translation, world_from_map.scale
    if np.abs(centre).max() < MAX_DISTANCE * depth:
        return np.zeros(3)
    return centre.round(-math.ceil(math.log10(10 * depth))) + 0.0
