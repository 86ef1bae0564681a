"""Nearest-neighbour search over the landmarks' descriptors, built for the device on loading."""

import contextlib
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
LONGEST_LIST, MAX_LISTS = 600, 2048  # descriptors in the mean list; more lists are slow to fill
TRAINING_ROUNDS, TRAINING_PER_LIST = 6, 50
PASSING_LISTS, PASSING_PROBES = 64, 5  # of an index that is built for a single query
RERANKED = 4  # candidates scored exactly, for each neighbour returned
SCORES_AT_ONCE = 2**27  # bounds the memory of an exhaustive search in torch
_lock = threading.Lock()  # GPU indexes share their scratch memory, and are not thread-safe


class DescriptorIndex:
    def __init__(self, descriptors: Floats, device: torch.device, lists: Any = None) -> None:
        """`lists`, from `train_lists`, spare the training of an index that is used only once."""
        self._table: Tensor | None = None
        self._size, dimensions = descriptors.shape
        if device.type == "cpu":
            self.backend = "faiss-cpu"
            self._index = _cpu_index(descriptors, lists)
        elif lists is None and faiss.get_num_gpus() > 0:  # freeing one is not thread-safe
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
        with _lock if self.backend == "faiss-gpu" else contextlib.nullcontext():
            found: tuple[Floats, Ints] = self._index.search(queries.cpu().numpy(), count)
        return found


@cache
def _gpu_resources() -> Any:
    return faiss.StandardGpuResources()


def train_lists(descriptors: Floats) -> Any:
    """The centres of a few clusters, which suit any part of these descriptors."""
    lists = faiss.IndexFlatIP(descriptors.shape[1])
    clustering = faiss.Clustering(descriptors.shape[1], PASSING_LISTS)
    clustering.spherical = True
    clustering.train(_sample(descriptors, PASSING_LISTS), lists)
    return lists


def _cpu_index(descriptors: Floats, lists: Any) -> Any:
    size, dimensions = descriptors.shape
    index: Any
    if lists is not None:
        index = faiss.IndexIVFFlat(lists, dimensions, lists.ntotal, faiss.METRIC_INNER_PRODUCT)
        index.nprobe = PASSING_PROBES
    elif size <= EXACT_UP_TO:
        index = faiss.IndexFlatIP(dimensions)
    else:
        count = int(max(np.sqrt(size) / 2, min(size / LONGEST_LIST, MAX_LISTS)))
        recipe = f"IVF{count},PQ{dimensions // 2}x4fs,RFlat"
        index = faiss.index_factory(dimensions, recipe, faiss.METRIC_INNER_PRODUCT)
        inverted = faiss.extract_index_ivf(index)
        inverted.cp.niter, inverted.nprobe, index.k_factor = TRAINING_ROUNDS, PROBED_LISTS, RERANKED
        index.train(_sample(descriptors, count))
    index.add(descriptors)
    return index


def _sample(descriptors: Floats, lists: int) -> Floats:
    return np.ascontiguousarray(
        descriptors[:: max(1, len(descriptors) // (TRAINING_PER_LIST * lists))]
    )
