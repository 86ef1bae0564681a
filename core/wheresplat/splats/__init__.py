"""3D Gaussians and their one differentiable renderer."""

from wheresplat.splats.gaussians import Gaussians
from wheresplat.splats.render import Rendering, render, render_surface

__all__ = ["Gaussians", "Rendering", "render", "render_surface"]
