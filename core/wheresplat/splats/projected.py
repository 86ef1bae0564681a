"""What passes between a back end's two kernels, and the constants on which back ends agree."""

from dataclasses import dataclass

from torch import Tensor

NEAR_PLANE = 0.01  # map units
DILATION = 0.3  # px^2, added to a footprint's variance so that it never falls between pixels


@dataclass(frozen=True, eq=False)
class ProjectedGaussians:
    """The V Gaussians that reach the image, as ellipses on it."""

    ids: Tensor  # (V,) rows of the Gaussians, ascending
    centres: Tensor  # (V, 2) px
    conics: Tensor  # (V, 3) xx, xy and yy of the inverse covariance
    depths: Tensor  # (V,) z in the camera's frame
    radii: Tensor  # (V, 2) px, half the bounding box
