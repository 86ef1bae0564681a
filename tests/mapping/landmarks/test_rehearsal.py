from dataclasses import replace

import numpy as np
import pytest

from wheresplat import Localizer, Map
from wheresplat.evaluation.poses import score
from wheresplat.maps.splat_view import Splat
from wheresplat_mapping.landmarks.novel_views import novel_views
from wheresplat_mapping.landmarks.rehearsal import rehearsed
from wheresplat_mapping.landmarks.selection import with_landmarks
from wheresplat_mapping.progress import silent

UP = np.array([0.0, 0, 1])


@pytest.fixture(scope="module")
def marred(site, localizer):
    """Rehearsed, with the descriptors of every odd landmark replaced by noise."""
    descriptors, odd = site.landmarks.descriptors.copy(), site.landmarks.owners % 2 == 1
    descriptors[odd] = np.random.default_rng(0).permuted(descriptors[odd], axis=1)
    site = replace(site, landmarks=replace(site.landmarks, descriptors=descriptors))
    return rehearsed(site, localizer.engine.site.extractor, UP, 20, 0, localizer.device, silent)


def test_new_views_are_off_the_path_and_above_the_floor(site, localizer):
    found = novel_views(site, Splat(site, localizer.device), UP, 12, np.random.default_rng(0))
    centres = np.array([site.to_world(view.pose).centre for view, _ in found if view])
    path = site.world_from_map.apply(site.viewpoints.centres)
    assert len(centres) >= 10 and (centres[:, 2] > 0).all() and np.ptp(centres[:, 2]) > 1
    assert np.median(np.linalg.norm(centres[:, None] - path, axis=2).min(1)) > 1


def test_a_landmark_that_is_never_matched_gets_a_low_marker(marred):
    markers = marred.gaussians.marker_logits[marred.landmarks.gaussians].sigmoid()
    assert markers[::2].mean() > 2 * markers[1::2].mean()


def test_descriptors_from_renders_are_saved_and_find_poses_alone(marred, queries, tmp_path):
    only_odd = with_landmarks(marred, np.arange(1, len(marred.points), 2))
    replace(only_odd, field=None).save(tmp_path / "odd.wsmap")
    site = Map.load(tmp_path / "odd.wsmap")

    def answered(site):
        localizer = Localizer(site)
        figures = score(queries, [localizer.localize(q.path, q.camera) for q in queries])
        assert figures["wrong"] == 0
        return figures["answered"]

    assert answered(site) >= 4 and answered(replace(site, rendered=None)) == 0
