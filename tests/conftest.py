import importlib.util

import pytest
import torch


def pytest_runtest_setup(item):
    has_cuda = torch.cuda.is_available() and importlib.util.find_spec("gsplat")
    if item.get_closest_marker("cuda") and not has_cuda:
        pytest.skip("needs an NVIDIA GPU and gsplat")
