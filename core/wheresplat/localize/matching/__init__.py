"""Keypoints of a photo, and the landmarks that they look like."""
