"""Carrying Gaussians into another frame, so that they look the same from the same places."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from wheresplat.geometry import Similarity
from wheresplat.splats import Gaussians
from wheresplat.splats.harmonics import harmonic_basis


def move_gaussians(gaussians: Gaussians, b_from_a: Similarity) -> Gaussians:
    w, x, y, z = b_from_a.rigid.quaternion.tolist()
    product = torch.tensor([[w, -x, -y, -z], [x, w, -z, y], [y, z, w, -x], [z, -y, x, w]])
    rotation = torch.tensor(b_from_a.rigid.rotation)
    return replace(
        gaussians,
        means=torch.from_numpy(b_from_a.apply(gaussians.means.numpy())).float(),
        quaternions=gaussians.quaternions @ product.T,
        log_scales=gaussians.log_scales + math.log(b_from_a.scale),
        harmonics=_harmonic_rotation(rotation, gaussians.harmonics.shape[1]) @ gaussians.harmonics,
    )


def _harmonic_rotation(rotation: Tensor, count: int) -> Tensor:
    """The (count, count) matrix that rotates coefficients. Being linear, samples fix it."""
    samples = torch.from_numpy(np.random.default_rng(0).normal(size=(64, 3)))
    directions = torch.nn.functional.normalize(samples)
    rotated, plain = (
        harmonic_basis(d, count)[:, :count] for d in (directions @ rotation.T, directions)
    )
    matrix: Tensor = torch.linalg.pinv(rotated) @ plain
    return matrix.float()
