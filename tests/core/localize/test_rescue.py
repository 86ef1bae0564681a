"""Where no patch matches, as under very different light, the descriptor field takes over."""

from dataclasses import replace

import numpy as np
import pytest

from wheresplat import Localized, Localizer
from wheresplat.evaluation.poses import score
from wheresplat.io.photos import read_photo
from wheresplat.localize.atlas import Signature, localize_among
from wheresplat.localize.options import LocalizeOptions, RefinementOptions

NO_PATCH_MATCHES = LocalizeOptions(refinement=RefinementOptions(min_correlation=1.1, min_score=9))


@pytest.fixture(scope="module")
def localizer(site):
    return Localizer(site, options=NO_PATCH_MATCHES)


def test_the_field_answers_within_its_covariance(localizer, queries):
    figures = score(queries, [localizer.localize(query.path, query.camera) for query in queries])
    assert figures["answered"] >= 5 and figures["wrong"] == 0
    assert figures["median_cm"] < 1.5
    assert figures["within_95_bound"] > 0.8


def test_a_map_without_a_field_refuses(site, queries):
    localizer = Localizer(replace(site, field=None), options=NO_PATCH_MATCHES)
    assert not isinstance(localizer.localize(queries[0].path, queries[0].camera), Localized)


def test_the_field_refuses_mirrored_photos(localizer, queries):
    for query in queries:
        flipped = np.fliplr(read_photo(query.path, colour=False).pixels)
        assert not isinstance(localizer.localize(flipped, query.camera), Localized)


@pytest.mark.parametrize("factor", [0.92, 1.08])
def test_a_wrong_focal_length_gets_no_confident_answer(localizer, queries, factor):
    fx, fy, cx, cy = queries[0].camera.params
    camera = replace(queries[0].camera, params=(factor * fx, factor * fy, cx, cy))
    figures = score(queries, [localizer.localize(query.path, camera) for query in queries])
    assert figures["within_95_bound"] in (None, 1)


def test_two_maps_of_one_place_are_ambiguous(site, localizer, queries):
    signatures = dict.fromkeys("ab", Signature.of(site))
    result = localize_among(signatures, lambda _: localizer, queries[0].path, queries[0].camera)
    assert result.reason == "ambiguous"
