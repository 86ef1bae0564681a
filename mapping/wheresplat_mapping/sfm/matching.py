"""Matching two images' descriptors."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray

from wheresplat.arrays import Ints, Mask

MAX_RATIO = 0.8  # of the distances to the nearest and second nearest descriptors
DESCRIPTOR_LENGTH = 300  # once rounded to int8; RootSIFT's terms seldom pass 0.4 of it
TWIN_DISTANCE = 0.25  # of that length
BLOCK = 256  # rows; their products stay in the processor's cache

# With VNNI, products of int8 are several times faster than those of float32, and without it far
# slower. Both are exact, so the matches are the same.
_INT8 = hasattr(torch.cpu, "get_capabilities") and torch.cpu.get_capabilities().get("avx512_vnni")


def distinct(descriptors: NDArray[np.int8]) -> Mask:
    """Which have no twin in their own photo. On a row of identical windows the ratio test picks
    the one seen at the same angle, and enough such matches agree to bend a model."""
    nearest = []
    for block, products in enumerate(_products(descriptors, descriptors)):
        np.fill_diagonal(products[:, block * BLOCK :], 0)
        nearest += products.argmax(1).tolist()
    gaps = np.linalg.norm(descriptors.astype(np.float32) - descriptors[nearest], axis=1)
    alone: Mask = gaps > TWIN_DISTANCE * DESCRIPTOR_LENGTH
    return alone


def match(a: NDArray[np.int8], b: NDArray[np.int8]) -> Ints:
    """(M, 2) rows of a and b that are each other's nearest, and distinctly so."""
    nearest, runner_up = [], []
    for products in _products(a, b):
        nearest.append(products.argmax(1))
        products[np.arange(len(products)), nearest[-1]] = 0
        runner_up.append(products.argmax(1))
    in_b = np.concatenate(nearest)
    first, second = (
        np.linalg.norm(a.astype(np.float32) - b[rows], axis=1)
        for rows in (in_b, np.concatenate(runner_up))
    )
    in_a = np.flatnonzero(first < MAX_RATIO * second)
    back = [row for products in _products(b[in_b[in_a]], a) for row in products.argmax(1).tolist()]
    mutual: Ints = np.column_stack([in_a, in_b[in_a]])[in_a == back]
    return mutual


def _products(a: NDArray[np.int8], b: NDArray[np.int8]) -> Iterator[Ints]:
    rows, columns = torch.from_numpy(a), torch.from_numpy(b).T
    multiply = torch._int_mm if _INT8 else torch.mm
    if not _INT8:
        rows, columns = rows.float(), columns.float()
    for start in range(0, len(a), BLOCK):
        yield multiply(rows[start : start + BLOCK], columns).numpy()
