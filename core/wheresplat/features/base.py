"""What every extractor gives."""

from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from wheresplat.arrays import Floats, Pixels

DESCRIPTOR_SIZES = {"xfeat": 64, "sift": 128}
CELL = 8  # px: XFeat gives one descriptor and one keypoint distribution for each cell


@dataclass(frozen=True, eq=False)
class Features:
    """Keypoints, strongest first."""

    pixels: Floats  # (N, 2)
    scores: Floats  # (N,) in [0, 1]
    descriptors: Tensor  # (N, D) of unit length, on the extractor's device


class Extractor(Protocol):
    rotation_invariant: bool

    def __call__(self, grey: Pixels, count: int) -> Features:
        """At most `count` keypoints."""
        ...

    def dense(self, grey: Pixels) -> Tensor | None:
        """(rows, columns, D) descriptors of unit length, one for each CELL, if it has such."""
        ...
