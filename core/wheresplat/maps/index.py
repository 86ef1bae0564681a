"""Nearest-neighbour search over the landmarks' descriptors, built for the device on loading."""

import contextlib
import re
import threading
import weakref
from collections.abc import Iterator
from functools import cache
from typing import Any, Protocol

import faiss
import numpy as np
import torch
from torch import Tensor

from wheresplat.arrays import Floats, Ints
from wheresplat.kernels.host import HOST
from wheresplat.kernels.queue import Queue

PRODUCT_UP_TO = 80_000  # descriptors; on a card, so few are searched by one matrix product
EXACT_UP_TO = 4_000  # descriptors; more are searched approximately on the CPU
PROBED_LISTS = 6
LONGEST_LIST, MAX_LISTS = 600, 2048  # descriptors in the mean list; more lists are slow to fill
TRAINING_ROUNDS, TRAINING_PER_LIST = 6, 50
PASSING_LISTS, PASSING_PROBES = 64, 5  # of an index that is built for a single query
RERANKED = 2  # candidates scored exactly, for each neighbour returned
SCORES_AT_ONCE = 2**27  # bounds the memory of an exhaustive search in torch
_lock = threading.Lock()  # GPU indexes share their scratch memory, and are not thread-safe
# Nor is freeing one, and the collector may run on any thread, even one that holds the lock. So this
# list alone owns them, each beside its user, and drops those whose user has gone.
_gpu_indexes: list[tuple[weakref.ref["FaissIndex"], Any]] = []


class DescriptorIndex(Protocol):
    backend: str

    def search(self, queries: Tensor, count: int, queue: Queue = HOST) -> tuple[Floats, Ints]:
        """(N, count) cosine similarities, best first, and their rows; -1 for none."""
        ...


def make_index(descriptors: Floats, device: torch.device, lists: Any = None) -> DescriptorIndex:
    """`lists`, from `train_lists`, spare the training of an index that is used only once."""
    large = lists is None and len(descriptors) > PRODUCT_UP_TO
    if device.type == "cpu" or (large and faiss.get_num_gpus() > 0):
        return FaissIndex(descriptors, device, lists)
    return ProductIndex(descriptors, device)


class ProductIndex:
    """One matrix product. It takes no lock and leaves its results on the card, as a graph needs."""

    backend = "torch"

    def __init__(self, descriptors: Floats, device: torch.device) -> None:
        self._table = torch.from_numpy(descriptors).to(device)

    def search(self, queries: Tensor, count: int, queue: Queue = HOST) -> tuple[Floats, Ints]:
        table = self._table
        chunks = queries.split(max(1, SCORES_AT_ONCE // len(table)))
        best = [(chunk @ table.T).topk(min(count, len(table))) for chunk in chunks]
        scores, rows = (queue.array(torch.cat(parts)) for parts in zip(*best, strict=True))
        return scores, rows


class FaissIndex:
    def __init__(self, descriptors: Floats, device: torch.device, lists: Any) -> None:
        if device.type == "cpu":
            self.backend, self._index = "faiss-cpu", _cpu_index(descriptors, lists)
            return
        self.backend, config = "faiss-gpu", faiss.GpuIndexFlatConfig()
        config.device = device.index or 0
        with _gpu():
            arguments = _gpu_resources(), descriptors.shape[1], config
            _gpu_indexes.append((weakref.ref(self), faiss.GpuIndexFlatIP(*arguments)))
            self._index = weakref.proxy(_gpu_indexes[-1][1])
            self._index.add(descriptors)

    def search(self, queries: Tensor, count: int, queue: Queue = HOST) -> tuple[Floats, Ints]:
        """On the host only."""
        vectors, count = queries.cpu().numpy(), min(count, self._index.ntotal)
        with _gpu() if self.backend == "faiss-gpu" else contextlib.nullcontext():
            scores, rows = self._index.search(vectors, count)
        return 1 - scores / 2 if self._index.metric_type == faiss.METRIC_L2 else scores, rows


@contextlib.contextmanager
def _gpu() -> Iterator[None]:
    """Sole use of faiss-gpu, whose lack of memory is reported as torch's is."""
    with _lock:
        _gpu_indexes[:] = [(user, index) for user, index in _gpu_indexes if user()]
        try:
            yield
        except RuntimeError as error:
            if re.search(r"cudaMalloc|out of memory", str(error)):
                raise torch.OutOfMemoryError(f"faiss-gpu is out of memory: {error}") from None
            raise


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
        # By distance: descriptors share a large mean, which swamps a quantized inner product.
        index = faiss.index_factory(dimensions, f"IVF{count},PQ{dimensions}x4fs,RFlat")
        inverted = faiss.extract_index_ivf(index)
        inverted.cp.niter, inverted.nprobe, index.k_factor = TRAINING_ROUNDS, PROBED_LISTS, RERANKED
        index.train(_sample(descriptors, count))
    index.add(descriptors)
    return index


def _sample(descriptors: Floats, lists: int) -> Floats:
    return np.ascontiguousarray(
        descriptors[:: max(1, len(descriptors) // (TRAINING_PER_LIST * lists))]
    )
