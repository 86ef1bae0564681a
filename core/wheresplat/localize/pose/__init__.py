"""Poses from 2D-3D matches: RANSAC, the robust fit and its covariance."""
