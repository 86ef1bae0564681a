"""Training Gaussians on posed photos and their tracks."""

from wheresplat_mapping.training.trainer import train

__all__ = ["train"]
