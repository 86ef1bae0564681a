"""Poses and renders, scored against the truth."""
