import numpy as np
from scipy.ndimage import map_coordinates

from wheresplat.features.patches import align_patches
from wheresplat.kernels.patches import STRIDE, TEMPLATE, UPRIGHT, add_to_template, cornerness

CENTRES = np.random.default_rng(0).uniform(30, 90, (60, 2))


def waves(warp=((1, 0), (0, 1)), shift=(0, 0), blur=0.0, count=40):
    """An exact picture of a sum of waves, in which a point p lies at warp @ p + shift."""
    rng = np.random.default_rng(1)
    rates, phases = rng.normal(0, 0.35, (count, 2)), rng.uniform(0, 7, count)
    points = (np.stack(np.indices((140, 140))[::-1], -1) + 0.5 - shift) @ np.linalg.inv(warp).T
    heights = 45 / np.sqrt(count) * np.exp(-0.5 * blur**2 * (rates**2).sum(1))
    return 128 + np.sin(points @ rates.T + phases) @ heights


def grey(picture):
    return picture.round().clip(0, 255).astype(np.uint8)


def template(picture, centre, axes=UPRIGHT):
    image, values = (picture.ravel(), 0, *picture.shape[::-1]), np.zeros(TEMPLATE, np.float32)
    add_to_template(image, *np.float32(centre), tuple(np.float32(axes)), np.float32(1), values)
    return values


def test_a_shift_is_found_under_other_exposure_and_blur():
    shift = np.array([1.3, -0.8])
    image = grey(0.5 * waves(shift=shift, blur=0.8) + 30)
    found = align_patches(grey(waves()), CENTRES, [image], CENTRES, steps=4)
    assert np.median(np.linalg.norm(found.centres - CENTRES - shift, axis=1)) < 0.03
    assert np.median(found.correlations) > 0.99


def test_a_change_of_shape_is_found():
    warp = np.array([[1.12, 0.06], [-0.05, 0.93]])
    starts = CENTRES @ warp.T + 0.5
    found = align_patches(grey(waves()), CENTRES, [grey(waves(warp))], starts, 8, reshape=True)
    np.testing.assert_allclose(np.median(found.axes, axis=0), warp.ravel(), atol=0.01)


def test_an_edge_is_certain_only_across_itself_and_an_inverted_patch_fails():
    edges, corners = grey(waves(count=1)), grey(waves())
    covariances = align_patches(edges, CENTRES, [edges], CENTRES, 2).covariances
    variances = np.linalg.eigvalsh(covariances[:, [[0, 1], [1, 2]]])
    assert (variances[:, 1] > 20 * variances[:, 0]).all()
    of_edges, of_corners = ([cornerness(template(p, c)) for c in CENTRES] for p in (edges, corners))
    assert max(of_edges) < 0.01 < 0.2 < np.median(of_corners)
    assert (align_patches(corners, CENTRES, [255 - corners], CENTRES, 1).correlations == 0).all()


def test_each_patch_is_sought_in_its_own_picture():
    shifts, images = np.array([[1.0, 0], [0, -1]]), np.arange(len(CENTRES)) % 2
    targets = [grey(waves(shift=shifts[0]))[:110], grey(waves(shift=shifts[1]))[:, :120]]
    found = align_patches(grey(waves()), CENTRES, targets, CENTRES, 4, images=images)
    np.testing.assert_allclose(found.centres, CENTRES + shifts[images], atol=0.1)


def test_samples_agree_with_scipys_even_outside_the_picture():
    rng = np.random.default_rng(2)
    picture = rng.integers(0, 256, (40, 50), np.uint8)
    centres = rng.uniform(-10, 60, (60, 2))
    centres[0], centres[1] = np.nan, 1e20
    grid = np.stack(np.divmod(np.arange(TEMPLATE - STRIDE), STRIDE)[::-1], 1) - 5
    for centre, axes in zip(centres, rng.normal(size=(60, 2, 2)), strict=True):
        places = np.nan_to_num(centre + grid @ axes.T - 0.5).clip(0, [49, 39])
        expected = map_coordinates(picture, places.T[::-1], float, order=1)
        found = template(picture, centre, axes.ravel())[: len(grid)]
        np.testing.assert_allclose(found, expected, atol=0.6, rtol=0)
