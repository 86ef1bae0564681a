import numpy as np
import pytest
import torch

from wheresplat.maps.index import ProductIndex, make_index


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
