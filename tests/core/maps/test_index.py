import threading
from types import SimpleNamespace

import faiss
import numpy as np
import pytest
import torch

from wheresplat.maps import index as indexes
from wheresplat.maps.index import FaissIndex, ProductIndex, make_index

TABLE = np.eye(4, dtype=np.float32)
NO_MEMORY = "StandardGpuResources: alloc fail type FlatData (cudaMalloc error out of memory [2])"


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("size", [2, 500, 9000])
@pytest.mark.parametrize("make", [make_index, ProductIndex])
def test_a_perturbed_descriptor_finds_its_original(device, size, make):
    generator = torch.Generator().manual_seed(0)
    table = torch.nn.functional.normalize(torch.randn(size, 64, generator=generator))
    queries = table[:300] + 0.03 * torch.randn(min(size, 300), 64, generator=generator)
    queries = torch.nn.functional.normalize(queries)
    index = make(table.numpy(), torch.device(device))
    scores, rows = index.search(queries.to(device), 3)
    assert (rows[:, 0] == np.arange(len(queries))).mean() > 0.97
    np.testing.assert_allclose(scores[:, 0], (queries * table[rows[:, 0]]).sum(1), atol=1e-4)
    assert index.search(queries[:0].to(device), 3)[1].shape == (0, min(size, 3))


@pytest.fixture
def card(monkeypatch):
    """A stand-in for faiss-gpu. `freed` says of each freed index whether the lock was held."""
    card = SimpleNamespace(freed=[], during=lambda step: None)

    class GpuIndex:
        metric_type = faiss.METRIC_INNER_PRODUCT

        def __init__(self, resources, dimensions, config):
            self.flat = faiss.IndexFlatIP(dimensions)

        def add(self, vectors):
            card.during("add")
            self.flat.add(vectors)
            self.ntotal = self.flat.ntotal

        def search(self, vectors, count):
            card.during("search")
            return self.flat.search(vectors, count)

        def __del__(self):
            card.freed.append(indexes._lock.locked())

    monkeypatch.setattr(faiss, "GpuIndexFlatIP", GpuIndex, raising=False)
    monkeypatch.setattr(faiss, "GpuIndexFlatConfig", SimpleNamespace, raising=False)
    monkeypatch.setattr(indexes, "_gpu_resources", lambda: None)
    monkeypatch.setattr(indexes, "_gpu_indexes", [])
    return card


def on_card():
    return FaissIndex(TABLE, torch.device("cuda"), None)


def nearest(index):
    return index.search(torch.from_numpy(TABLE), 1)[1].ravel().tolist()


def test_a_gpu_index_is_freed_only_under_the_lock(card):
    kept, dropped = on_card(), on_card()
    del dropped
    assert card.freed == []
    assert nearest(kept) == [0, 1, 2, 3]
    assert card.freed == [True]


def test_a_gpu_index_that_is_dropped_during_a_search_outlives_it(card):
    kept, dropped = on_card(), [on_card()]
    card.during = lambda step: dropped.clear()
    nearest(kept)
    assert card.freed == []
    nearest(kept)
    assert card.freed == [True]


def test_a_search_while_an_index_is_being_dropped_leaves_nothing_to_free_unlocked(card):
    class Interruption:
        def __del__(self):
            other = threading.Thread(target=nearest, args=[kept])
            other.start()
            other.join()

    kept, dropped = on_card(), on_card()
    dropped.backend = Interruption()  # released after its weak references, and before its index
    del dropped
    assert card.freed == [True]


@pytest.mark.parametrize("failing", ["add", "search"])
@pytest.mark.parametrize("message", [NO_MEMORY, "a wrong dimension"])
def test_only_a_lack_of_gpu_memory_becomes_torchs_error(card, failing, message):
    def fail(step):
        if step == failing:
            raise RuntimeError(message)

    card.during = fail
    with pytest.raises(RuntimeError) as raised:
        nearest(on_card())
    assert raised.type is (torch.OutOfMemoryError if message == NO_MEMORY else RuntimeError)
    assert not indexes._lock.locked()
