"""XFeat's keypoints and descriptors."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from wheresplat.arrays import Pixels
from wheresplat.features.base import Features
from wheresplat.features.network import Network
from wheresplat.kernels.host import HOST
from wheresplat.kernels.keypoints import CELL, describe, find_peaks, gather_peaks
from wheresplat.kernels.queue import Array, Queue


class XFeat:
    rotation_invariant = False

    def __init__(self, weights: dict[str, Tensor], device: torch.device) -> None:
        self._network, self._device = Network(weights, device), device
        self.runtime = self._network.runtime

    def __call__(self, grey: Pixels, count: int) -> Features:
        found = self.detect(HOST, grey, count)
        return Features(found.pixels.astype(float), found.scores.astype(float), found.descriptors)

    def detect(self, queue: Queue, grey: Array, count: int) -> Features:
        cells, heat, reliability = map(queue.array, self._network(grey))
        total, size = heat.shape[0] * heat.shape[1], (grey.shape[1], grey.shape[0])
        peaks, keys = queue.zeros((total, 2), np.float32), queue.zeros(total, np.float32)
        queue.launch(find_peaks, total, heat, reliability, size, peaks, keys)
        order = queue.argsort(keys, count)
        pixels, scores = queue.zeros((len(order), 2), "f"), queue.zeros(len(order), "f")
        queue.launch(gather_peaks, len(order), order, peaks, keys, pixels, scores)
        kept = queue.filled(scores)
        descriptors = queue.zeros((kept, cells.shape[2]), np.float32)
        queue.launch(describe, kept, cells, pixels, descriptors)
        on_device = torch.as_tensor(descriptors, device=self._device)
        return Features(pixels[:kept], scores[:kept], on_device)

    def dense(self, grey: Pixels) -> Tensor:
        cells = self._network(grey)[0][: -(-grey.shape[0] // CELL), : -(-grey.shape[1] // CELL)]
        return F.normalize(cells, dim=2)
