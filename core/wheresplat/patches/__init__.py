"""Small image patches: warping them between views, and aligning them to a fraction of a pixel."""

from wheresplat.patches.align import Alignment, Templates, align, cut_templates
from wheresplat.patches.sampling import Placement, stack_images

__all__ = ["Alignment", "Placement", "Templates", "align", "cut_templates", "stack_images"]
