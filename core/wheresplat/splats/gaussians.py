"""A set of 3D Gaussians, held as the parameters that training optimizes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import torch
import torch.nn.functional as F
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Gaussians:
    means: Tensor  # (N, 3)
    quaternions: Tensor  # (N, 4) wxyz, of any length
    log_scales: Tensor  # (N, 3), natural log of map units
    opacity_logits: Tensor  # (N,)
    harmonics: Tensor  # (N, (degree + 1)^2, 3) RGB spherical harmonics, degree 0 to 3
    marker_logits: Tensor  # (N,), how likely a keypoint is to be detected here
    # (N, L): how much each of L changeable lights reaches it. L is 0 under steady light.
    lights: Tensor = field(default_factory=lambda: torch.empty(0))

    def __post_init__(self) -> None:
        if self.lights.ndim == 1:
            object.__setattr__(self, "lights", self.means.new_zeros(len(self.means), 0))

    def __len__(self) -> int:
        return len(self.means)

    def tensors(self) -> dict[str, Tensor]:
        """Without `lights`, if there are none."""
        return {name: t for name, t in vars(self).items() if t.shape[1:] != (0,)}

    def apply(self, change: Callable[[Tensor], Tensor]) -> Gaussians:
        return Gaussians(**{name: change(tensor) for name, tensor in self.tensors().items()})

    def to(self, device: torch.device) -> Gaussians:
        return self.apply(lambda tensor: tensor.to(device))

    def with_harmonics(self, count: int) -> Gaussians:
        """The same look, with zeros up to this many harmonics."""
        padding = 0, 0, 0, count - self.harmonics.shape[1]
        return replace(self, harmonics=F.pad(self.harmonics, padding))

    def with_lights(self, count: int) -> Gaussians:
        """The same look, with zeros up to this many lights."""
        return replace(self, lights=F.pad(self.lights, (0, count - self.lights.shape[1])))

    def __getitem__(self, rows: Tensor | slice) -> Gaussians:
        if isinstance(rows, Tensor) and rows.dtype == torch.int32:  # several times faster
            return self.apply(lambda tensor: tensor.index_select(0, rows))
        return self.apply(lambda tensor: tensor[rows])

    def __add__(self, other: Gaussians) -> Gaussians:
        lights = max(self.lights.shape[1], other.lights.shape[1])
        ours, theirs = self.with_lights(lights).tensors(), other.with_lights(lights).tensors()
        return Gaussians(**{name: torch.cat([ours[name], theirs[name]]) for name in ours})
