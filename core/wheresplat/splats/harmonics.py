"""View-dependent colour from real spherical harmonics, in the order and signs of 3DGS files."""

import math

import torch
from torch import Tensor

CONSTANT_BASIS = 0.5 / math.sqrt(math.pi)


def constant_harmonics(colours: Tensor) -> Tensor:
    """(N, 3) colours in [0, 1] as (N, 1, 3) harmonics of degree 0."""
    return ((colours - 0.5) / CONSTANT_BASIS)[:, None]


def brightened(harmonics: Tensor, gain: Tensor, bias: Tensor | float = 0) -> Tensor:
    """(N, K, 3) harmonics whose colours are `gain` times these plus `bias`; each is (N or 1, C)."""
    scaled = harmonics * gain[:, None]
    scaled[:, :1] += constant_harmonics(gain / 2 + bias)
    return scaled


def shade(harmonics: Tensor, directions: Tensor) -> Tensor:
    """The (N, 3) colours of (N, K, 3) harmonics seen along (N, 3) directions of any length."""
    if harmonics.shape[1] == 1:
        colours = CONSTANT_BASIS * harmonics[:, 0]
    else:
        basis = harmonic_basis(torch.nn.functional.normalize(directions, dim=1), harmonics.shape[1])
        colours = (basis[:, :, None] * harmonics).sum(1)
    return (colours + 0.5).clamp_min(0)


def harmonic_basis(directions: Tensor, count: int) -> Tensor:
    def norm(numerator: float, denominator: float) -> float:
        return math.sqrt(numerator / (denominator * math.pi))

    x, y, z = directions.unbind(1)
    terms = [torch.full_like(x, CONSTANT_BASIS), -norm(3, 4) * y, norm(3, 4) * z, -norm(3, 4) * x]
    if count > 4:
        xx, yy, zz = x * x, y * y, z * z
        terms += [
            norm(15, 4) * x * y,
            -norm(15, 4) * y * z,
            norm(5, 16) * (3 * zz - 1),
            -norm(15, 4) * x * z,
            norm(15, 16) * (xx - yy),
        ]
    if count > 9:
        terms += [
            -norm(35, 32) * y * (3 * xx - yy),
            norm(105, 4) * x * y * z,
            -norm(21, 32) * y * (5 * zz - 1),
            norm(7, 16) * z * (5 * zz - 3),
            -norm(21, 32) * x * (5 * zz - 1),
            norm(105, 16) * z * (xx - yy),
            -norm(35, 32) * x * (xx - 3 * yy),
        ]
    return torch.stack(terms, 1)
