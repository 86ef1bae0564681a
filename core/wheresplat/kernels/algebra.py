"""Vectors as tuples, which stay in registers, and small linear systems."""

import math

import numpy as np

from wheresplat.arrays import Floats
from wheresplat.kernels.language import helper

Vector = tuple[float, float, float]


@helper
def vector(matrix: Floats, row: int) -> Vector:
    """The first three values of a row."""
    return np.float64(matrix[row, 0]), np.float64(matrix[row, 1]), np.float64(matrix[row, 2])


@helper
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@helper
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@helper
def mix(p: float, a: Vector, q: float, b: Vector) -> Vector:
    return p * a[0] + q * b[0], p * a[1] + q * b[1], p * a[2] + q * b[2]


@helper
def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@helper
def scaled(factor: float, a: Vector) -> Vector:
    return factor * a[0], factor * a[1], factor * a[2]


@helper
def unit(a: Vector) -> Vector:
    return scaled(1 / math.sqrt(dot(a, a) + 1e-300), a)


@helper
def times(matrix: Floats, a: Vector) -> Vector:
    return dot(vector(matrix, 0), a), dot(vector(matrix, 1), a), dot(vector(matrix, 2), a)


@helper
def rotate(w: float, v: Vector, a: Vector) -> Vector:
    """Turn `a` by the quaternion (w, v), of any length."""
    side = cross(v, a)
    return mix(1.0, a, 2 / (w * w + dot(v, v)), mix(w, side, 1.0, cross(v, side)))


@helper
def lower(row: int, column: int) -> int:
    """Where a symmetric matrix, packed as its lower triangle, holds an entry."""
    return row * (row + 1) // 2 + column


@helper
def factorize(matrix: Floats, size: int) -> bool:
    """Replace a packed matrix with its Cholesky factor, whose diagonal is stored inverted.

    False if it is not positive definite.
    """
    for i in range(size):
        for j in range(i + 1):
            rest = matrix[lower(i, j)]
            for k in range(j):
                rest -= matrix[lower(i, k)] * matrix[lower(j, k)]
            if j < i:
                matrix[lower(i, j)] = rest * matrix[lower(j, j)]
            elif 0 < rest < math.inf:
                matrix[lower(i, i)] = np.float32(1) / math.sqrt(rest)
            else:
                return False
    return True


@helper
def solve(factor: Floats, size: int, values: Floats) -> None:
    """Replace a right-hand side with the solution."""
    for i in range(size):
        for k in range(i):
            values[i] -= factor[lower(i, k)] * values[k]
        values[i] *= factor[lower(i, i)]
    for i in range(size - 1, -1, -1):
        for k in range(i + 1, size):
            values[i] -= factor[lower(k, i)] * values[k]
        values[i] *= factor[lower(i, i)]
