"""Getting XFeat's weights: from its authors, or from a file that the user names."""

import contextlib
import hashlib
import io
import pickle
import urllib.request
from http.client import HTTPException
from pathlib import Path

import torch
from torch import Tensor

from wheresplat.errors import InputError
from wheresplat.io.files import read_bytes, write_atomically

SHA256 = "0f5187fd7bedd26c7fe6acc9685444493a165a35ecc087b33c2db3627f3ea10b"
TIMEOUT_S = 10


def load_weights(path: Path | None = None) -> dict[str, Tensor]:
    """The weights of XFeat's sparse path, which is all that a map needs; kernels in float16."""
    data = read_bytes(path) if path else _authors_file()
    try:
        state = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
        return {
            name: (tensor.half() if tensor.ndim == 4 else tensor).contiguous()
            for name, tensor in state.items()
            if not name.startswith("fine_matcher")
        }
    except (pickle.UnpicklingError, RuntimeError, EOFError, AttributeError, LookupError) as error:
        raise InputError(f"{path} is not a file of XFeat weights") from error


def _authors_file() -> bytes:
    """From kornia's cache, else kornia's address. Its own loader neither verifies nor gives up."""
    from kornia.feature import XFeat

    cached = Path(torch.hub.get_dir(), "checkpoints", "xfeat.pt")
    if cached.is_file() and _genuine(data := read_bytes(cached)):
        return data
    try:
        with urllib.request.urlopen(XFeat.weights_url, timeout=TIMEOUT_S) as reply:
            data = bytes(reply.read())
    except (OSError, HTTPException) as error:
        raise InputError(f"XFeat's weights could not be downloaded ({error})") from error
    if not _genuine(data):
        raise InputError("the downloaded XFeat weights do not have their authors' SHA-256")
    with contextlib.suppress(InputError):  # a read-only home only costs another download
        write_atomically(cached, data)
    return data


def _genuine(data: bytes) -> bool:
    return hashlib.sha256(data).hexdigest() == SHA256
