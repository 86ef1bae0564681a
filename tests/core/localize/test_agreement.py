import numpy as np
import pytest

from wheresplat import Camera, Pose
from wheresplat.kernels.fit import CORNERNESS, LIKENESS, U, V
from wheresplat.localize.pose.estimate import Estimate
from wheresplat.localize.pose.fit import measurements
from wheresplat.localize.refinement.agreement import FOUND_BY_CHANCE, agreement_of

ESTIMATE = Estimate(Pose(np.eye(3), np.zeros(3)), Camera.pinhole(640, 480, 500, 500, 320, 240))
COUNT, REACH_PX = 1000, 7


def sought(share, across_px=0.0, likeness=1.0):
    """Patches of which a share show their landmarks, whose places have this deviation along x."""
    rng = np.random.default_rng(0)
    points = rng.uniform([-1, -1, 2], [1, 1, 4], (COUNT, 3))
    offsets = rng.uniform(-REACH_PX, REACH_PX, (COUNT, 2))
    offsets[rng.random(COUNT) > FOUND_BY_CHANCE] = np.nan
    true = rng.normal(0, [np.hypot(1.2, across_px), 1.2], (COUNT, 2))
    shown = (rng.random(COUNT) < share * likeness) & (np.abs(true) < REACH_PX).all(1)
    offsets[shown] = true[shown]
    table = measurements(points, ESTIMATE.project(points) + offsets, (across_px**2, 0, 0))
    table[:, CORNERNESS], table[:, LIKENESS] = 1, likeness
    return table, shown


@pytest.mark.parametrize("share", [0, 0.2, 0.7])
@pytest.mark.parametrize(("across_px", "likeness"), [(0, 1), (5, 1), (0, 0.4)])
def test_the_share_is_recovered_whatever_the_view(share, across_px, likeness):
    table, _ = sought(share, across_px, likeness)
    assert agreement_of(ESTIMATE, table, 2).share == pytest.approx(share, abs=0.11)


def test_a_patch_that_was_not_found_is_not_in_place():
    table, shown = sought(0.5)
    in_place = agreement_of(ESTIMATE, table, 2).in_place
    assert not in_place[np.isnan(table[:, U : V + 1]).any(1)].any()
    assert np.median(in_place[shown]) > 0.8
