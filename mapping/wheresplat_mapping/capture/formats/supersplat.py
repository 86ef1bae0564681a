"""SuperSplat's compressed PLY: each run of 256 Gaussians is quantized between its own bounds."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from wheresplat.arrays import Floats
from wheresplat.splats.harmonics import CONSTANT_BASIS

_CHUNK = 256
_HARMONIC_RANGE = 8.0


def decompress(elements: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """The properties that the uncompressed file would have."""
    rows, chunks = elements["vertex"], elements["chunk"]
    chunk = np.arange(len(rows)) // _CHUNK

    def between(name: str, shares: Floats) -> Floats:
        low, high = (chunks[f"{end}_{name}"][chunk].astype(float) for end in ("min", "max"))
        values: Floats = low + (high - low) * shares
        return values

    positions = _unpack(rows["packed_position"], 11, 10, 11)
    scales = _unpack(rows["packed_scale"], 11, 10, 11)
    *colours, opacity = _unpack(rows["packed_color"], 8, 8, 8, 8)
    columns = {"opacity": logit(opacity)}
    for k, (axis, channel) in enumerate(zip("xyz", "rgb", strict=True)):
        columns[axis] = between(axis, positions[k])
        columns[f"scale_{k}"] = between(f"scale_{axis}", scales[k])
        bounded = f"min_{channel}" in (chunks.dtype.names or ())  # not in the first version
        colour = between(channel, colours[k]) if bounded else colours[k]
        columns[f"f_dc_{k}"] = (colour - 0.5) / CONSTANT_BASIS
    columns |= {f"rot_{k}": part for k, part in enumerate(_quaternions(rows["packed_rotation"]))}
    for name in elements["sh"].dtype.names or () if "sh" in elements else ():
        shares = (elements["sh"][name].astype(np.float32) + 0.5) / 256
        columns[name] = (shares - 0.5) * _HARMONIC_RANGE
    return columns


def _unpack(packed: NDArray[Any], *widths: int) -> list[Floats]:
    """Bit fields from the highest down, each as a share from 0 to 1."""
    shifts = sum(widths) - np.cumsum(widths)
    return [(packed >> s & 2**w - 1) / (2**w - 1) for w, s in zip(widths, shifts, strict=True)]


def _quaternions(packed: NDArray[Any]) -> Floats:
    """(4, N) wxyz. The top two bits say which is largest; it is left out, being implied."""
    others = (np.column_stack(_unpack(packed, 10, 10, 10)) - 0.5) * np.sqrt(2)
    largest = np.arange(4) == (packed >> 30)[:, None]
    quaternions = np.empty(largest.shape)
    quaternions[largest] = np.sqrt((1 - np.square(others).sum(1)).clip(0))
    quaternions[~largest] = others.ravel()
    return quaternions.T
