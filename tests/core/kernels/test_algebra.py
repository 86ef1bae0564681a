import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from wheresplat.kernels.algebra import factorize, rotate, solve


def packed(matrix):
    return np.asarray(matrix, float)[np.tril_indices(len(matrix))]


@pytest.mark.parametrize("size", [1, 4, 6, 10])
def test_a_leading_block_is_factorized_and_solved_as_numpy_would(size):
    rng = np.random.default_rng(size)
    rows = rng.normal(size=(30, 10)) * np.logspace(-2, 2, 10)
    matrix, values = rows.T @ rows, rng.normal(size=10)
    factor, solution, block = packed(matrix), values.copy(), matrix[:size, :size]
    assert factorize(factor, size)
    solve(factor, size, solution)
    expected = np.linalg.cholesky(block)
    np.fill_diagonal(expected, 1 / expected.diagonal())
    np.testing.assert_allclose(factor[: len(packed(block))], packed(expected), rtol=1e-4)
    np.testing.assert_allclose(solution[:size], np.linalg.solve(block, values[:size]), rtol=1e-4)
    np.testing.assert_array_equal(solution[size:], values[size:])


@pytest.mark.parametrize("last", [1, 0, -1, np.nan, np.inf])
def test_a_matrix_that_is_not_positive_definite_is_refused(last):
    assert not factorize(packed([[1, 1], [1, last]]), 2)


def test_a_quaternion_of_any_length_rotates():
    rng = np.random.default_rng(0)
    (*vector, w), point = 3 * rng.normal(size=4), rng.normal(size=3)
    expected = Rotation.from_quat([*vector, w]).apply(point)
    np.testing.assert_allclose(rotate(w, tuple(vector), tuple(point)), expected)
