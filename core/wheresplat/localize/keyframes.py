"""The pyramids of a map's keyframes, which templates are cut from."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Protocol

import numpy as np
import torch

from wheresplat.arrays import Pixels
from wheresplat.geometry import Camera
from wheresplat.kernels.measure import Pyramids
from wheresplat.kernels.queue import Array
from wheresplat.localize.pyramid import make_pyramid, pyramid_size

CACHED_KEYFRAMES = 400


class Keyframes(Protocol):
    def pyramids(self, winners: Array) -> Pyramids:
        """At least those of these keyframes, among which -1 stands for none."""
        ...


class DecodedKeyframes:
    """On the host, where those last used stay decoded."""

    def __init__(self, cameras: Sequence[Camera], picture: Callable[[int], Pixels]) -> None:
        self.pyramid = lru_cache(CACHED_KEYFRAMES)(lambda keyframe: make_pyramid(picture(keyframe)))
        self.layout = np.array([(0, camera.width, camera.height) for camera in cameras], np.int64)
        self.sizes = np.array([pyramid_size(camera.width, camera.height) for camera in cameras])

    @property
    def nbytes(self) -> int:
        """Once the cache is full."""
        return int(self.sizes.mean() * min(len(self.sizes), CACHED_KEYFRAMES))

    def fill(self) -> None:
        for keyframe in range(min(len(self.sizes), CACHED_KEYFRAMES)):
            self.pyramid(keyframe)

    def pyramids(self, winners: Array) -> Pyramids:
        keyframes = np.where(winners < 0, max(winners[0], 0), winners).tolist()
        return Pyramids(tuple(map(self.pyramid, keyframes)), self.layout)


class ResidentKeyframes:
    """All of them, on a card."""

    def __init__(self, decoded: DecodedKeyframes, device: torch.device) -> None:
        layout = decoded.layout.copy()
        layout[:, 0] = decoded.sizes.cumsum() - decoded.sizes
        buffer = torch.empty(int(decoded.sizes.sum()), dtype=torch.uint8, device=device)
        for keyframe, part in enumerate(buffer.split(decoded.sizes.tolist())):
            part.copy_(torch.from_numpy(decoded.pyramid(keyframe)))
        arrays: tuple[Array, Array] = (buffer,), torch.from_numpy(layout).to(device)
        self._pyramids = Pyramids(*arrays)

    def pyramids(self, winners: Array) -> Pyramids:
        return self._pyramids
