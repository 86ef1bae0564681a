"""Gauss-Newton alignment of patches on their photometric error, under any gain, bias and blur.

An image patch is fitted as a linear mix of its template and the template's derivatives. The
gradients' share is the shift, and the Laplacian's share absorbs a difference in blur.
"""

from dataclasses import dataclass, replace
from functools import cache

import torch
from torch import Tensor

from wheresplat.patches.sampling import Placement, sample

SIZE = 9  # samples a side
WINDOW = 3.0  # samples: the deviation of the Gaussian that weights them
MAX_STEP = 1.5  # samples
NOISE_FLOOR = 0.25  # grey levels squared: no fit is trusted more than rounding allows
INDEPENDENT_SAMPLES = 10  # neighbouring residuals are correlated, so a patch holds few
SHAPE_PRIOR = 0.02  # of the template's energy, holding back the change of shape in one step

# The rows of the basis.
VALUE, SHIFT, SHAPE = 0, slice(1, 3), slice(4, 8)

Templates = Tensor  # (N, SIZE + 2, SIZE + 2) grey levels; the rim is for derivatives


@dataclass(frozen=True, eq=False)
class Alignment:
    placement: Placement
    covariance: Tensor  # (N, 2, 2) px^2, of the centre; long along an edge
    correlation: Tensor  # (N,) of the image with the fitted template


def cut_templates(stack: Tensor, at: Placement) -> Templates:
    return sample(stack, at, SIZE + 2)


def align(
    templates: Templates,
    stack: Tensor,
    start: Placement,
    steps: int,
    *,
    reshape: bool = False,
    rows: Tensor | None = None,
) -> Alignment:
    """Move each patch until the image there matches its template; `reshape` frees its axes too.

    Where patches share templates, `rows` gives each one's.
    """
    weights = _window(templates.device)
    basis = _basis(templates, weights, reshape)  # (N, B, P)
    weighted = basis * weights
    normal = weighted @ basis.mT
    energy = normal[:, VALUE, VALUE].clone() + 1e-3
    normal.diagonal(dim1=1, dim2=2).add_(1e-4 * energy[:, None])
    if reshape:
        normal.diagonal(dim1=1, dim2=2)[:, SHAPE] += SHAPE_PRIOR * energy[:, None]
    inverse = torch.linalg.inv_ex(normal)[0]
    if rows is not None:
        weighted, inverse = weighted.index_select(0, rows), inverse.index_select(0, rows)
    at = start
    for _ in range(steps):
        seen = sample(stack, at, SIZE).flatten(1)
        seen = seen - (seen @ weights)[:, None]
        overlap = (seen[:, None] @ weighted.mT).squeeze(1)
        mix = (inverse * overlap[:, None]).sum(2)
        gain = mix[:, VALUE]
        motion = mix / -gain.clamp_min(0.05)[:, None]
        shift = motion[:, SHIFT]
        shift = shift * (MAX_STEP / shift.norm(dim=1, keepdim=True)).clamp_max(1)
        at = replace(at, centres=at.centres + (at.axes * shift[:, None]).sum(2))
        if reshape:
            stretch = motion[:, SHAPE].view(-1, 2, 2).clamp(-0.2, 0.2)
            at = replace(at, axes=at.axes + at.axes @ stretch)
    variance = seen.square() @ weights + 1e-3
    unexplained = (variance - (mix * overlap).sum(1)).clamp_min(0) + NOISE_FLOOR
    explained = (1 - unexplained / variance).clamp_min(0).sqrt()
    noise = unexplained / (INDEPENDENT_SAMPLES * gain.square().clamp_min(1e-4))
    covariance = at.axes @ inverse[:, SHIFT, SHIFT] @ at.axes.mT * noise[:, None, None]
    settled = (gain > 0) & (shift.norm(dim=1) < 0.5)
    return Alignment(at, covariance, explained * settled)


def cornerness(templates: Templates) -> Tensor:
    """(N,) from 0 for a straight edge to 1 for detail that fixes both directions."""
    dx = (templates[:, 1:-1, 2:] - templates[:, 1:-1, :-2]).flatten(1)
    dy = (templates[:, 2:, 1:-1] - templates[:, :-2, 1:-1]).flatten(1)
    xx, xy, yy = (dx * dx).sum(1), (dx * dy).sum(1), (dy * dy).sum(1)
    return (4 * (xx * yy - xy * xy) / (xx + yy + 1e-3).square()).clamp(0, 1).square()


@cache
def _window(device: torch.device) -> Tensor:
    profile = (-0.5 * (_offsets(device) / WINDOW) ** 2).exp()
    weights = (profile * profile[:, None]).flatten()
    return weights / weights.sum()


def _offsets(device: torch.device) -> Tensor:
    return torch.arange(SIZE, device=device) - (SIZE - 1) / 2


def _basis(t: Templates, weights: Tensor, reshape: bool) -> Tensor:
    value = t[:, 1:-1, 1:-1]
    left, right, up, down = t[:, 1:-1, :-2], t[:, 1:-1, 2:], t[:, :-2, 1:-1], t[:, 2:, 1:-1]
    dx, dy = (right - left) / 2, (down - up) / 2
    rows = [value, dx, dy, left + right + up + down - 4 * value]
    if reshape:
        x = _offsets(t.device)
        rows += [dx * x, dx * x[:, None], dy * x, dy * x[:, None]]
    basis = torch.stack(rows, 1).flatten(2)
    return basis - (basis @ weights)[..., None]
