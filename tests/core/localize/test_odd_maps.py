"""Maps and photos at the edge of what kernels index. With NUMBA_BOUNDSCHECK=1 they prove more."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from wheresplat import InputError, Localized, Localizer, Map
from wheresplat.geometry.picture import encode_jpeg, resize
from wheresplat.io.photos import decode_photo

FIXTURES = Path(__file__).parents[2] / "fixtures"


def observed(site, rows):
    seen = site.observations
    return replace(site, observations=type(seen)(*(a[rows] for a in vars(seen).values())))


def shrunk(keyframe, size):
    pixels = resize(decode_photo(keyframe.jpeg, colour=False).pixels, size)
    return replace(keyframe, jpeg=encode_jpeg(pixels, 95), camera=keyframe.camera.resized(*size))


def both_ways(localizer, query):
    for previous in (None, query.cam_from_world):
        yield localizer.localize(query.path, query.camera, previous=previous)


def test_keyframes_may_differ_in_size(site, queries):
    factors = np.resize([1, 0.75, 0.55], len(site.keyframes))
    sizes = np.rint(np.outer(factors, [480, 360])).astype(int).tolist()
    keyframes = tuple(map(shrunk, site.keyframes, map(tuple, sizes)))
    seen = site.observations
    seen = replace(seen, pixels=seen.pixels * factors[seen.keyframes, None].astype("f"))
    localizer = Localizer(replace(site, keyframes=keyframes, observations=seen))
    for result in both_ways(localizer, queries[0]):
        assert result.cam_from_world.distance_to(queries[0].cam_from_world) < 0.005


def test_a_keyframe_that_is_smaller_than_its_camera_is_refused(site, queries):
    keyframes = [replace(k, jpeg=shrunk(k, (240, 180)).jpeg) for k in site.keyframes]
    with pytest.raises(InputError, match="keyframe"):
        Localizer(replace(site, keyframes=tuple(keyframes))).engine.keyframes.fill()


def test_one_keyframe_is_enough_for_its_own_photo(site):
    one = replace(observed(site, site.observations.keyframes == 0), keyframes=site.keyframes[:1])
    localizer, keyframe = Localizer(one), site.keyframes[0]
    localizer.warm_up()
    result = localizer.localize(keyframe.jpeg, keyframe.camera)
    assert result.cam_from_world.distance_to(site.to_world(keyframe.cam_from_map)) < 0.005


@pytest.mark.parametrize("count", [0, 1, 20])
def test_a_map_with_next_to_no_observations_knows_no_place(site, queries, count):
    localizer = Localizer(replace(observed(site, slice(count)), field=None))
    localizer.warm_up()
    assert [result.reason for result in both_ways(localizer, queries[0])] == ["unknown_place"] * 2


def test_without_half_its_keyframes_a_map_still_answers(localizer, queries):
    for result in both_ways(localizer.without(range(0, 12, 2)), queries[0]):
        assert result.cam_from_world.distance_to(queries[0].cam_from_world) < 0.005


@pytest.mark.parametrize("shape", [(32, 32), (33, 47), (32, 20_000), (20_000, 32)])
@pytest.mark.parametrize("focal", [None, 1])
def test_a_photo_of_any_shape_may_be_tracked(localizer, queries, shape, focal):
    noise, (height, width) = np.random.default_rng(0).integers(0, 256, shape, np.uint8), shape
    camera = focal and f"SIMPLE_PINHOLE {width} {height} {max(shape)} {width / 2} {height / 2}"
    result = localizer.localize(noise, camera, previous=queries[0].cam_from_world)
    assert result.reason in ("unknown_place", "poor_image")


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_a_released_map_warms_up_and_tracks(name):
    localizer = Localizer(Map.load(FIXTURES / f"{name}.wsmap"))
    localizer.warm_up()
    keyframe = localizer.map.keyframes[1]
    first = localizer.localize(keyframe.jpeg, keyframe.camera)
    assert isinstance(first, Localized), first
    noise = np.random.default_rng(0).integers(0, 256, (60, 80), np.uint8)
    assert localizer.localize(resize(noise, (320, 240))).reason == "unknown_place"
    again = localizer.localize(keyframe.jpeg, keyframe.camera, previous=first)
    assert again.tracked and again.cam_from_world.distance_to(first.cam_from_world) < 0.005
