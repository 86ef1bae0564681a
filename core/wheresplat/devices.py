"""Choosing where to compute."""

import contextlib
import importlib.util
import os
import re
import shutil
import sys
import warnings

import torch

from wheresplat.errors import InputError


def choose_device(name: str = "auto") -> torch.device:
    """`cpu`, `cuda`, `cuda:N`, or `auto` for the best one that works here."""
    device, why = explain_device(name)
    if name == "auto" and device.type == "cpu" and torch.cuda.is_available():
        warnings.warn(f"using the CPU although there is a GPU: {why}", stacklevel=2)
    return device


def explain_device(name: str) -> tuple[torch.device, str]:
    """The device that `choose_device` gives, and why."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d{1,2})?", name):
        raise InputError(f"unknown device {name!r}; use auto, cpu, cuda or cuda:N")
    if name == "cpu":
        return torch.device("cpu"), "asked for"
    if name == "auto" and not torch.cuda.is_available():
        why = "sees no GPU" if torch.backends.cuda.is_built() else "is built without CUDA"
        return torch.device("cpu"), f"PyTorch {torch.__version__} {why}"
    device = torch.device("cuda" if name == "auto" else name)
    problem = _cuda_problem(device)
    if problem is None:
        return device, "PyTorch sees it, and gsplat works" if name == "auto" else "asked for"
    if name != "auto":
        raise InputError(f"cannot use {name}: {problem}")
    return torch.device("cpu"), problem


def _cuda_problem(device: torch.device) -> str | None:
    if (device.index or 0) >= torch.cuda.device_count():
        return "PyTorch sees no such GPU"
    if importlib.util.find_spec("gsplat") is None:
        return "gsplat is not installed (it comes with the `cuda` extra)"
    _find_ninja()
    try:
        with contextlib.redirect_stdout(sys.stderr):  # stdout is for results
            from gsplat.cuda._backend import _C  # compiles the kernels, the first time
    except (ImportError, OSError, RuntimeError) as error:
        return f"gsplat's kernels did not build: {str(error).partition(chr(10))[0][:200]}"
    return None if _C is not None else "gsplat needs the CUDA toolkit (nvcc) to build its kernels"


def _find_ninja() -> None:
    """gsplat looks for it on PATH, which lacks a venv's programs unless the venv is activated."""
    if shutil.which("ninja") or not importlib.util.find_spec("ninja"):
        return
    # It is empty if the program is gone, and on PATH that would mean the current folder.
    if folder := importlib.import_module("ninja").BIN_DIR:
        os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), folder])
