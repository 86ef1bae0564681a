import numpy as np
import pytest

from wheresplat import Camera, Pose
from wheresplat.kernels import fit as kernels
from wheresplat.kernels.estimate import FREE_CAMERA
from wheresplat.localize.pose.covariance import difference, uncertainty
from wheresplat.localize.pose.estimate import Estimate
from wheresplat.localize.pose.fit import fit_pose, measurements

CAMERA = Camera.pinhole(640, 480, 500, 500, 320, 240)
TRUTH = Pose.from_quaternion([1, 0.2, -0.3, 0.1], [0.3, -0.1, 0.5])
START = Estimate(Pose.from_quaternion([1, 0.002, 0.001, -0.002], [0.004, 0, 0.01]) @ TRUTH, CAMERA)


def measured(seed, camera=CAMERA, depths=(1, 3), outliers=0, noise=0.1):
    rng = np.random.default_rng(seed)
    pixels = rng.uniform(0, (640, 480), (400, 2))
    points = TRUTH.inverse().apply(camera.unproject(pixels) * rng.uniform(*depths, (400, 1)))
    pixels += rng.normal(0, noise, pixels.shape)
    pixels[:outliers] += rng.normal(0, 20, (outliers, 2))
    return measurements(points, pixels, 0)


def deviation(**scene):
    fit = fit_pose(START, measured(0, **scene))
    return np.sqrt(np.trace(uncertainty(fit, 0).covariance[:3, :3]))


def test_the_derivatives_match_finite_differences():
    table = measured(0)
    start = Estimate(TRUTH, Camera.pinhole(640, 480, 500, 480, 320, 240)).row()

    def projected(change):
        kernels.move(row := start.copy(), change)
        row[FREE_CAMERA] = 1
        return Estimate.of(row).project(table[:, :3])

    steps = 1e-6 * np.eye(kernels.UNKNOWNS)
    numeric = np.stack([projected(step) - projected(-step) for step in steps], -1) / 2e-6
    misses = table[:, kernels.U : kernels.V + 1] - projected(np.zeros(kernels.UNKNOWNS))
    covariance = np.array([[0.5, 0.2], [0.2, 0.3]])
    table[:, kernels.XX : kernels.YY + 1] = 0.5, 0.2, 0.3
    for i, terms in enumerate(np.dstack([misses, numeric])):
        kernels.add_measurement(start, table, i, 0.1, kernels.TERMS, sums := np.zeros(kernels.SUMS))
        moments = terms.T @ np.linalg.solve(covariance + 0.1 * np.eye(2), terms)
        moments /= 1 + moments[0, 0] / kernels.CAUCHY_DEVIATIONS**2
        scales = np.sqrt(np.outer(moments.diagonal(), moments.diagonal()))
        errors = sums[: kernels.COUNTS] - moments[np.tril_indices(kernels.TERMS)]
        assert np.abs(errors / scales[np.tril_indices(kernels.TERMS)]).max() < 1e-5


@pytest.mark.parametrize("seed", range(3))
def test_the_pose_is_found_among_outliers(seed):
    fit = fit_pose(START, measured(seed, outliers=100), steps=8)
    assert fit.estimate.cam_from_map.distance_to(TRUTH) < 3e-4
    assert 0.08 < fit.noise_px < 0.16


def test_a_free_camera_finds_its_focal_length_centre_and_distortion():
    real = Camera("SIMPLE_RADIAL", 640, 480, (540, 324, 237, -0.05))
    fit = fit_pose(START.freed(), measured(0, real), steps=15)
    np.testing.assert_allclose(fit.estimate.camera.params[:4], [540, 540, 324, 237], atol=0.6)
    assert fit.estimate.camera.params[4] == pytest.approx(-0.05, abs=0.003)


def test_the_covariance_holds_the_truth_about_as_often_as_it_says():
    squares = []
    for seed in range(100):
        fit = fit_pose(START, measured(seed))
        pose = fit.estimate.cam_from_map
        error = difference(pose, TRUTH)
        squares.append(error @ np.linalg.solve(uncertainty(fit, 0).covariance, error))
    assert np.mean(np.array(squares) < 12.59) > 0.9
    assert np.median(squares) > 2  # 5.35 if it were exact


def test_the_covariance_grows_for_distant_flat_and_noisy_views():
    usual = deviation()
    assert deviation(depths=(10, 30)) > 5 * usual
    assert deviation(depths=(2, 2)) > 1.5 * usual
    assert deviation(noise=0.5) > 4 * usual


def test_too_few_measurements_give_no_pose():
    table = measured(0)
    table[4:, kernels.U : kernels.V + 1] = np.nan
    assert fit_pose(START, table) is None
