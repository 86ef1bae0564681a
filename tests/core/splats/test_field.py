import numpy as np
import pytest
import torch
import torch.nn.functional as F

from wheresplat.features.dense import DenseMap
from wheresplat.io.photos import read_photo
from wheresplat.splats.decoder import SHAPES, describe_points
from wheresplat.splats.field import decode, encode, render_field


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
    cells = localizer.engine.site.extractor.dense(grey).cpu().permute(2, 0, 1)
    pose = site.world_from_map.inverse().move_camera(query.cam_from_world)
    drawn = render_field(site.gaussians, site.field, query.camera.resized(60, 45), pose)
    drawn, cells = (planes - planes.mean((1, 2), keepdim=True) for planes in (drawn, cells))
    assert F.cosine_similarity(drawn, cells, 0).median() > 0.6
    assert F.cosine_similarity(drawn.roll(5, 2), cells, 0).median() < 0.4


@pytest.mark.parametrize("degrees", [0, 45, 90])
def test_a_dense_descriptor_is_found_where_it_was_read(localizer, queries, degrees):
    grey = read_photo(queries[0].path, colour=False).pixels
    dense = DenseMap.of(localizer.engine.site.extractor, grey, degrees)
    pixels = np.random.default_rng(0).uniform([140, 100], [340, 260], (100, 2))
    assert np.median(np.linalg.norm(dense.find(dense.at(pixels))[0] - pixels, axis=1)) < 1.5
