"""Nearest-neighbour search over the landmarks' descriptors, built for the device on loading."""

import threading
from functools import cache
from typing import Any

import faiss
import numpy as np
import torch
from torch import Tensor

from wheresplat.arrays import Floats, Ints

EXACT_UP_TO = 4_000  # descriptors; more are searched approximately on the CPU
PROBED_LISTS = 8
RERANKED = 4  # candidates scored exactly, for each neighbour returned
SCORES_AT_ONCE = 2**27  # bounds the memory of an exhaustive search in torch
_lock = threading.Lock()  # GPU indexes share their scratch memory, and are not thread-safe


class DescriptorIndex:
    def __init__(self, descriptors: Floats, device: torch.device) -> None:
        self._table: Tensor | None = None
        self._size, dimensions = descriptors.shape
        if device.type == "cpu":
            self.backend = "faiss-cpu"
            self._index = _cpu_index(descriptors)
        elif faiss.get_num_gpus() > 0:
            self.backend = "faiss-gpu"
            config = faiss.GpuIndexFlatConfig()
            config.device = device.index or 0
            with _lock:
                self._index = faiss.GpuIndexFlatIP(_gpu_resources(), dimensions, config)
                self._index.add(descriptors)
        else:
            self.backend = "torch"
            self._table = torch.from_numpy(descriptors).to(device)

    def search(self, queries: Tensor, count: int) -> tuple[Floats, Ints]:
        """(N, count) cosine similarities, best first, and their rows; -1 for none."""
        count = min(count, self._size)
        if self._table is not None:
            chunks = queries.split(max(1, SCORES_AT_ONCE // self._size))
            scores, rows = zip(*((c @ self._table.T).topk(count) for c in chunks), strict=True)
            return torch.cat(scores).cpu().numpy(), torch.cat(rows).cpu().numpy()
        with _lock:
            found: tuple[Floats, Ints] = self._index.search(queries.cpu().numpy(), count)
        return found


@cache
def _gpu_resources() -> Any:
    return faiss.StandardGpuResources()


def _cpu_index(descriptors: Floats) -> Any:
    size, dimensions = descriptors.shape
    recipe = f"IVF{int(np.sqrt(size) / 2)},PQ{dimensions // 2}x4fs,RFlat"
    exact = size <= EXACT_UP_TO
    index: Any = faiss.index_factory(
        dimensions, "Flat" if exact else recipe, faiss.METRIC_INNER_PRODUCT
    )
    if not exact:
        index.train(descriptors)
        index.k_factor = RERANKED
        faiss.extract_index_ivf(index).nprobe = PROBED_LISTS
    index.add(descriptors)
    return index
