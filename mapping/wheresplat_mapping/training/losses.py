"""The losses of one view: colour (L1 and D-SSIM), depth, normals, alpha and marker."""

import torch
import torch.nn.functional as F
from torch import Tensor

from wheresplat.geometry import Camera
from wheresplat.splats import Rendering
from wheresplat.splats.planes import depth_normals
from wheresplat_mapping.training.targets import Target

SSIM_WEIGHT = 0.2
MARKER_WEIGHT = 0.02
SKY_WEIGHT, SOLID_WEIGHT = 0.15, 0.05  # against alpha in the sky, and against its lack elsewhere
EARLY_NORMALS = 1.6  # times the normal loss, while surfaces are still being flattened
MAX_DISAGREEMENT = 0.15  # 1 - cosine: about 30 degrees
NORMAL_STRIDE = 2  # px between the depths that a normal is taken from


def view_loss(drawn: Rendering, colour: Tensor, target: Target, depth_weight: float) -> Tensor:
    """`colour` is the render's under the view's own appearance."""
    colour = torch.lerp(target.photo, colour, target.valid)
    depth_error = (drawn.depth * target.inverse_depth - 1).abs().clamp_max(0.5)
    marker = drawn.extra[0].clamp(1e-3, 1 - 1e-3)
    cross_entropy = -torch.lerp((1 - marker).log(), marker.log(), target.markers)
    alpha_cost = (SKY_WEIGHT + SOLID_WEIGHT) * target.sky - SOLID_WEIGHT
    per_pixel = (MARKER_WEIGHT * cross_entropy).addcmul(alpha_cost, drawn.alpha)
    per_pixel = per_pixel.addcmul(target.certainty, depth_error, value=depth_weight)
    loss: Tensor = (
        (1 - SSIM_WEIGHT) * F.l1_loss(colour, target.photo)
        + SSIM_WEIGHT * (1 - ssim(colour, target.photo))
        + (per_pixel * target.valid).mean()
    )
    return loss


def normal_loss(drawn: Rendering, camera: Camera, sharpening: bool, weight: float) -> Tensor:
    """How far the Gaussians' own normals are from those of the surface that they make together."""
    step = NORMAL_STRIDE
    depth, alpha, normals = (
        t[..., ::step, ::step].contiguous() for t in (drawn.depth, drawn.alpha, drawn.normals)
    )
    centre = (camera.principal_point - 0.5) / step + 0.5
    coarse = Camera.pinhole(depth.shape[1], depth.shape[0], *camera.focal / step, *centre)
    agreement = (depth_normals(1 / depth.clamp_min(1e-2), coarse) * normals[:, 1:-1, 1:-1]).sum(0)
    residuals = alpha[1:-1, 1:-1] - agreement
    if sharpening:  # across a jump in depth they should not agree
        return weight * residuals.clamp_max(MAX_DISAGREEMENT).mean()
    return EARLY_NORMALS * weight * residuals.mean()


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
