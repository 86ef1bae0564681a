"""The pyramids of a map's keyframes, which templates are cut from."""

from functools import lru_cache, partial
from typing import Protocol

import numpy as np
import torch

from wheresplat.arrays import Pixels
from wheresplat.errors import InputError
from wheresplat.io.photos import decode_photo
from wheresplat.kernels.measure import Pyramids
from wheresplat.kernels.queue import Array
from wheresplat.localize.pyramid import make_pyramid, pyramid_size
from wheresplat.maps.parts import Keyframe

CACHED_KEYFRAMES = 400


class Keyframes(Protocol):
    def pyramids(self, winners: Array) -> Pyramids:
        """At least those of these keyframes, among which -1 stands for none."""
        ...


class DecodedKeyframes:
    """On the host, where those last used stay decoded."""

    def __init__(self, keyframes: tuple[Keyframe, ...]) -> None:
        self.pyramid = lru_cache(CACHED_KEYFRAMES)(partial(_decode, keyframes))
        self.layout = np.array([(0, k.camera.width, k.camera.height) for k in keyframes], np.int64)
        self.sizes = np.array([pyramid_size(k.camera.width, k.camera.height) for k in keyframes])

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


def _decode(keyframes: tuple[Keyframe, ...], keyframe: int) -> Pixels:
    stored = keyframes[keyframe]
    pixels = decode_photo(stored.jpeg, colour=False).pixels
    if pixels.shape != (stored.camera.height, stored.camera.width):  # which kernels go by
        raise InputError(f"the map is damaged: keyframe {stored.name} is not its camera's size")
    return make_pyramid(pixels)
