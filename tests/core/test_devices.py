import os
import shutil
import sys

import pytest
import torch

from wheresplat import InputError
from wheresplat.devices import choose_device, explain_device

BACKEND = """
import shutil
if not shutil.which("ninja"):
    raise RuntimeError("Ninja is required to load C++ extensions")
_C = object()
"""


@pytest.fixture
def venv(tmp_path, monkeypatch):
    """One that is not activated, with stand-ins for gsplat and ninja, on a machine with a GPU."""
    for folder in ("bin", "gsplat/cuda"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "bin/ninja").touch(0o755)
    (tmp_path / "ninja.py").write_text(f"BIN_DIR = {str(tmp_path / 'bin')!r}")
    (tmp_path / "gsplat/__init__.py").touch()
    (tmp_path / "gsplat/cuda/_backend.py").write_text(BACKEND)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path / "elsewhere"))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    for name in ("ninja", "gsplat", "gsplat.cuda", "gsplat.cuda._backend"):
        monkeypatch.setitem(sys.modules, name, None)  # so that the stand-in is removed afterwards
        del sys.modules[name]
    return tmp_path


def test_gsplat_finds_the_ninja_of_a_venv_that_is_not_activated(venv):
    assert choose_device().type == choose_device("cuda").type == "cuda"
    assert shutil.which("ninja") == str(venv / "bin/ninja")
    assert os.get_exec_path() == [str(venv / "elsewhere"), str(venv / "bin")]


def test_with_no_ninja_the_cpu_is_used_and_the_reason_given(venv):
    (venv / "ninja.py").write_text("BIN_DIR = ''")
    with pytest.warns(UserWarning, match="although there is a GPU.*Ninja is required"):
        assert choose_device().type == "cpu"
    with pytest.raises(InputError, match="Ninja is required"):
        choose_device("cuda")
    assert os.get_exec_path() == [str(venv / "elsewhere")]


@pytest.mark.parametrize(("built", "why"), [(True, "sees no GPU"), (False, "without CUDA")])
def test_a_missing_gpu_is_told_from_a_torch_without_cuda(monkeypatch, built, why):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: built)
    device, reason = explain_device("auto")
    assert device.type == "cpu" and why in reason
