"""What every extractor gives."""

from dataclasses import dataclass
from typing import Protocol

import torch.nn.functional as F
from torch import Tensor

from wheresplat.arrays import Floats, Pixels
from wheresplat.kernels.queue import Array, Queue

DESCRIPTOR_SIZES = {"xfeat": 64, "sift": 128}


@dataclass(frozen=True, eq=False)
class Features:
    """Keypoints, strongest first."""

    pixels: Floats  # (N, 2)
    scores: Floats  # (N,) in [0, 1]
    descriptors: Tensor  # (N, D) of unit length, on the extractor's device


def centred(descriptors: Tensor) -> Tensor:
    """Without their mean, since a change of light, or a render's blur, moves them all alike."""
    return F.normalize(descriptors - descriptors.mean(0))


class Extractor(Protocol):
    rotation_invariant: bool
    runtime: str  # what it runs on, in words

    def __call__(self, grey: Pixels, count: int) -> Features:
        """At most `count` keypoints."""
        ...

    def detect(self, queue: Queue, grey: Array, count: int) -> Features:
        """The same in a queue's memory, as float32. On a card, scores of 0 make up the count."""
        ...

    def dense(self, grey: Pixels) -> Tensor | None:
        """(rows, columns, D) descriptors of unit length, one for each cell, if it has such."""
        ...
