import numpy as np
import pytest

from wheresplat import Camera, Pose
from wheresplat.localize.pose.covariance import difference, pose_covariance
from wheresplat.localize.pose.fit import Estimate, Measurements, fit_pose, linearize, moved

CAMERA = Camera.pinhole(640, 480, 500, 500, 320, 240)
TRUTH = Pose.from_quaternion([1, 0.2, -0.3, 0.1], [0.3, -0.1, 0.5])
START = Estimate(Pose.from_quaternion([1, 0.002, 0.001, -0.002], [0.004, 0, 0.01]) @ TRUTH, CAMERA)


def measured(seed, camera=CAMERA, depths=(1, 3), outliers=0, noise=0.1):
    rng = np.random.default_rng(seed)
    pixels = rng.uniform(0, (640, 480), (400, 2))
    points = TRUTH.inverse().apply(camera.unproject(pixels) * rng.uniform(*depths, (400, 1)))
    pixels += rng.normal(0, noise, pixels.shape)
    pixels[:outliers] += rng.normal(0, 20, (outliers, 2))
    return [Measurements.of_keypoints(points, pixels, 0)]


def deviation(**scene):
    fit = fit_pose(START, measured(0, **scene), free_camera=False)
    return np.sqrt(np.trace(pose_covariance(fit, 0)[:3, :3]))


def test_the_derivatives_match_finite_differences():
    source, lens = measured(0)[0], np.array([500, 480, 320, 240, 0.0])
    noise = np.tile([[0.5, 0.2], [0.2, 0.3]], (400, 1, 1)), np.full(400, 1e8), np.ones(400)

    def rows(change):
        pose, changed = moved(TRUTH, lens, change)
        return 1e4 * linearize(pose.matrix, changed, source.points, source.pixels, *noise)[0]

    numeric = [(rows(-step) - rows(step))[..., -1] / 2e-6 for step in 1e-6 * np.eye(10)]
    np.testing.assert_allclose(rows(np.zeros(10))[..., :-1], np.stack(numeric, -1), atol=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_the_pose_is_found_among_outliers(seed):
    fit = fit_pose(START, measured(seed, outliers=100), free_camera=False, steps=8)
    assert fit.estimate.cam_from_map.distance_to(TRUTH) < 3e-4
    assert 0.08 < fit.noise_px[0] < 0.16


def test_a_free_camera_finds_its_focal_length_centre_and_distortion():
    real = Camera("SIMPLE_RADIAL", 640, 480, (540, 324, 237, -0.05))
    fit = fit_pose(START, measured(0, real), free_camera=True, steps=15)
    np.testing.assert_allclose(fit.estimate.camera.params[:4], [540, 540, 324, 237], atol=0.6)
    assert fit.estimate.camera.params[4] == pytest.approx(-0.05, abs=0.003)


def test_the_covariance_holds_the_truth_about_as_often_as_it_says():
    squares = []
    for seed in range(100):
        fit = fit_pose(START, measured(seed), free_camera=False)
        pose = fit.estimate.cam_from_map
        error = difference(pose, TRUTH)
        squares.append(error @ np.linalg.solve(pose_covariance(fit, 0), error))
    assert np.mean(np.array(squares) < 12.59) > 0.9
    assert np.median(squares) > 2  # 5.35 if it were exact


def test_the_covariance_grows_for_distant_flat_and_noisy_views():
    usual = deviation()
    assert deviation(depths=(10, 30)) > 5 * usual
    assert deviation(depths=(2, 2)) > 1.5 * usual
    assert deviation(noise=0.5) > 4 * usual


def test_too_few_measurements_give_no_pose():
    source = measured(0)[0]
    source.pixels[4:] = np.nan
    assert fit_pose(START, [source], free_camera=False) is None
