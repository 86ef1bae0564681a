"""Training Gaussians on posed photos and their tracks."""

from wheresplat_mapping.training.blocks import train_site
from wheresplat_mapping.training.trainer import Trained, train

__all__ = ["Trained", "train", "train_site"]
