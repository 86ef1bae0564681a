import numpy as np
import pytest
import torch
import torch.nn.functional as F

from wheresplat.features.base import centred
from wheresplat.features.dense import DenseMap
from wheresplat.features.roll import extract_rolled
from wheresplat.io.photos import read_photo
from wheresplat.splats import render
from wheresplat.splats.decoder import SHAPES, describe_points
from wheresplat.splats.field import decode, encode


def test_four_bits_keep_a_descriptors_direction():
    descriptors = torch.randn(500, 64, generator=torch.Generator().manual_seed(0))
    assert F.cosine_similarity(decode(encode(descriptors)), descriptors).min() > 0.97


def test_a_stored_decoder_keeps_its_meaning():
    """Compact maps hold only the weights, so the grid and its hash must never change."""
    decoder = {
        name: (torch.arange(rows * columns).double() ** 1.5).sin().view(rows, columns).half()
        for name, (rows, columns) in SHAPES.items()
    }
    found = describe_points(decoder, torch.tensor([[0.3, -1.7, 2.2]]))
    np.testing.assert_allclose(found[0, :3], [0.23051, 0.09925, -0.03302], atol=1e-4)


def test_an_unseen_views_feature_map_is_like_its_photos(site, localizer, queries):
    query = queries[0]
    grey = read_photo(query.path, colour=False).pixels
    cells = centred(localizer.engine.site.extractor.dense(grey).cpu().flatten(0, 1))
    pose = site.world_from_map.inverse().move_camera(query.cam_from_world)
    drawn = render(site.gaussians, query.camera.resized(60, 45), pose, decode(site.field)).extra
    drawn = centred(F.normalize(drawn.flatten(1).T))
    assert F.cosine_similarity(drawn, cells).median() > 0.6
    assert F.cosine_similarity(drawn.roll(5, 0), cells).median() < 0.4


@pytest.mark.parametrize("degrees", [45, 90])
def test_a_dense_descriptor_is_read_at_the_unturned_pictures_pixel(localizer, queries, degrees):
    grey, extractor = (
        read_photo(queries[0].path, colour=False).pixels,
        localizer.engine.site.extractor,
    )
    found = extract_rolled(extractor, grey, 100, degrees)
    read = DenseMap.of(extractor, grey, degrees).at(found.pixels)
    assert F.cosine_similarity(read, found.descriptors).median() > 0.99
