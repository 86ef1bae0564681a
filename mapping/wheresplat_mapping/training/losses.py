"""The training loss: colour (L1 and D-SSIM), depth and marker."""

import torch
import torch.nn.functional as F
from torch import Tensor

from wheresplat.splats import Rendering

SSIM_WEIGHT = 0.2
DEPTH_WEIGHT = 1.0
MARKER_WEIGHT = 0.02


def total_loss(drawn: Rendering, exposure: Tensor, target: Tensor) -> Tensor:
    """`target` is (7, H, W): RGB, validity, then a guide's planes. `exposure` is (2, 3, 1, 1)."""
    photo, (valid, inverse_depth, trust, markers) = target[:3], target[3:]
    colour = torch.lerp(photo, torch.addcmul(exposure[1], drawn.colour, 1 + exposure[0]), valid)
    depth_error = (drawn.depth * inverse_depth - 1).abs().clamp_max(0.5)
    marker = drawn.extra.squeeze(0).clamp(1e-3, 1 - 1e-3)
    cross_entropy = -torch.lerp((1 - marker).log(), marker.log(), markers)
    loss: Tensor = (
        (1 - SSIM_WEIGHT) * F.l1_loss(colour, photo)
        + SSIM_WEIGHT * (1 - ssim(colour, photo))
        + ((DEPTH_WEIGHT * trust * depth_error + MARKER_WEIGHT * cross_entropy) * valid).mean()
    )
    return loss


def ssim(a: Tensor, b: Tensor) -> Tensor:
    """Over 8x8 windows, 4 px apart: a tenth of the cost of a Gaussian window at every pixel."""

    def local(image: Tensor) -> Tensor:
        rows = image[:, : image.shape[1] // 4 * 4].unflatten(1, (-1, 4)).mean(2)
        return F.avg_pool2d(F.avg_pool2d(rows, (1, 4)), 2, stride=1)

    mean_a, mean_b = local(a), local(b)
    product, squares = mean_a * mean_b, mean_a.square() + mean_b.square()
    covariance, variances = local(a * b) - product, local(torch.addcmul(b * b, a, a)) - squares
    luminance = (2 * product + 0.01**2) / (squares + 0.01**2)
    return (luminance * (2 * covariance + 0.03**2) / (variances + 0.03**2)).mean()
