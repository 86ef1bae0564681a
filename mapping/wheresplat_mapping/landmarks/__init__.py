"""Landmarks and their descriptors, compaction, and the self-check."""
