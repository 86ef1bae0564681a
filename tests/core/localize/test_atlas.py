from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from wheresplat import Localizer, Map
from wheresplat.io.photos import read_photo
from wheresplat.localize.atlas import Signature, localize_among

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.fixture(scope="module")
def localizers(localizer):
    """Two rooms, with different extractors."""
    return {"room": localizer, "format-1": Localizer(Map.load(FIXTURES / "format-1.wsmap"))}


def among(localizers, *arguments):
    signatures = {name: Signature.of(localizer.map) for name, localizer in localizers.items()}
    return localize_among(signatures, localizers.__getitem__, *arguments)


def test_each_photo_finds_its_own_map(localizers, queries):
    query = queries[0]
    result = among(localizers, query.path, query.camera)
    assert result.map.name == "room"
    assert result.cam_from_world.distance_to(query.cam_from_world) < 0.005
    upside_down = read_photo(query.path, colour=False).pixels[::-1, ::-1]
    assert among(localizers, upside_down, query.camera).map.name == "room"
    assert among(localizers, FIXTURES / "format-1.jpg").map.name == "format-1"


def test_a_photo_of_no_map_is_refused(localizers, queries):
    mirrored = read_photo(queries[0].path, colour=False).pixels[:, ::-1]
    assert among(localizers, mirrored).reason == "unknown_place"
    assert among(localizers, np.zeros((100, 100), np.uint8)).reason == "poor_image"


def test_a_photo_that_fits_two_maps_is_ambiguous(localizer, site, queries):
    twins = {"room": localizer, "twin": Localizer(replace(site, name="twin"))}
    result = among(twins, queries[0].path, queries[0].camera)
    assert result.reason == "ambiguous"
    assert "room, twin" in result.message
