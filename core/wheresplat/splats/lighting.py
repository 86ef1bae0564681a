"""Light that changes between photos, after Splatfacto-W.

Images are linear in their lights, so a photo's appearance is a short code that weights the
Gaussians' `lights`, and fitting it to a new photo is one least-squares problem.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from wheresplat.geometry import Camera, Pose
from wheresplat.splats.harmonics import shade
from wheresplat.splats.planes import pixel_rays
from wheresplat.splats.render import Rendering

SKY_CELLS = 24  # a side: the sky is smooth, so it is shaded coarsely
FIT_STRIDE = 3  # px between the pixels that a fit looks at
RIDGE = 3e-4  # pulls a code towards the mean appearance, where the pixels leave it open
OUTLIER_ERROR = 0.1  # of the full range of brightness


def over_background(
    drawn: Rendering, background: Tensor | None, camera: Camera, cam_from_world: Pose
) -> Tensor:
    """The (3, H, W) colour of a render, with the map's background showing through it."""
    if background is None:
        return drawn.colour
    sky = draw_sky(background.to(drawn.colour), camera, cam_from_world)
    return drawn.colour.addcmul(sky, 1 - drawn.alpha)


def draw_sky(background: Tensor, camera: Camera, cam_from_world: Pose) -> Tensor:
    """(3, H, W) from (9, 3) harmonics of the direction of view."""
    x, y = torch.broadcast_tensors(*pixel_rays(camera.resized(SKY_CELLS, SKY_CELLS), background))
    rays = torch.stack([x, y, torch.ones_like(x)], 2).flatten(0, 1)
    directions = rays @ rays.new_tensor(cam_from_world.rotation)
    colours = shade(background.expand(len(rays), -1, -1), directions).T.reshape(1, 3, *x.shape)
    size = camera.height, camera.width
    return F.interpolate(colours.contiguous(), size, mode="bilinear").squeeze(0)


def fit_appearance(
    colour: Tensor, alpha: Tensor, lights: Tensor, photo: Tensor, weights: Tensor
) -> Tensor:
    """A render's (C, H, W) colour, changed to match the photo where (H, W) weights say.

    `lights` is the (L, H, W) render of the Gaussians' own. With none, only exposure is fitted.
    """
    terms = [colour, torch.ones_like(colour)]
    if len(lights):
        x, y = (torch.linspace(-1, 1, n, device=colour.device) for n in alpha.shape[::-1])
        clear = (1 - alpha).expand_as(colour)
        terms += [clear, clear * x, clear * y[:, None], *(colour * light for light in lights)]
    design = torch.stack(terms, 1)  # (C, terms, H, W)
    rows, change, given = (
        t[..., ::FIT_STRIDE, ::FIT_STRIDE].flatten(-2).double()
        for t in (design, (photo - colour)[:, None], weights)
    )
    ridge = rows.new_tensor([0, 0, 0, *[RIDGE] * len(terms)])[: len(terms)].diag_embed()
    ridge = ridge * given.sum() + 1e-6 * torch.eye(len(terms), device=rows.device)
    robust = given
    for _ in range(3 if len(lights) else 1):  # passers-by and clouds must not steer the light
        code = torch.linalg.solve_ex((rows * robust) @ rows.mT + ridge, (rows * robust) @ change.mT)
        robust = given / (1 + ((code[0].mT @ rows - change) / OUTLIER_ERROR).square().mean(0))
    fitted: Tensor = colour + (code[0].mT.float() @ design.flatten(2)).view_as(colour)
    return fitted
