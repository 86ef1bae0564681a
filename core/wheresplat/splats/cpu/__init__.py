"""The CPU back end: Numba kernels that give gsplat's results."""

from wheresplat.splats.cpu.autograd import blend, project

__all__ = ["blend", "project"]
