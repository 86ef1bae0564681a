"""Warp refinement: the pose from patches aligned with the photo."""
