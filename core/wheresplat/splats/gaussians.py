"""A set of 3D Gaussians, held as the parameters that training optimizes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Gaussians:
    means: Tensor  # (N, 3)
    quaternions: Tensor  # (N, 4) wxyz, of any length
    log_scales: Tensor  # (N, 3), natural log of map units
    opacity_logits: Tensor  # (N,)
    harmonics: Tensor  # (N, (degree + 1)^2, 3) RGB spherical harmonics, degree 0 to 3
    marker_logits: Tensor  # (N,), how likely a keypoint is to be detected here

    def __len__(self) -> int:
        return len(self.means)

    def tensors(self) -> dict[str, Tensor]:
        return dict(vars(self))

    def apply(self, change: Callable[[Tensor], Tensor]) -> Gaussians:
        return Gaussians(**{name: change(tensor) for name, tensor in self.tensors().items()})

    def to(self, device: torch.device) -> Gaussians:
        return self.apply(lambda tensor: tensor.to(device))

    def with_harmonics(self, count: int) -> Gaussians:
        """The same look, with zeros up to this many harmonics."""
        padding = 0, 0, 0, count - self.harmonics.shape[1]
        return replace(self, harmonics=torch.nn.functional.pad(self.harmonics, padding))

    def __getitem__(self, rows: Tensor) -> Gaussians:
        return self.apply(lambda tensor: tensor[rows])

    def __add__(self, other: Gaussians) -> Gaussians:
        theirs = other.tensors()
        return Gaussians(**{k: torch.cat([v, theirs[k]]) for k, v in self.tensors().items()})
