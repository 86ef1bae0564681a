"""The CPU back end: Numba kernels that give gsplat's results."""

from wheresplat.splats.cpu.autograd import blend, median_rows, project

__all__ = ["blend", "median_rows", "project"]
