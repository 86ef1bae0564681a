"""Numba bodies, each written once, and their CPU and CUDA launchers."""
