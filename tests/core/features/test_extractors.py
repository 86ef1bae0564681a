import io
import urllib.request

import kornia
import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

from wheresplat import InputError
from wheresplat.features import make_extractor
from wheresplat.features.roll import extract_rolled, upright_roll
from wheresplat.features.weights import load_weights
from wheresplat.io.photos import read_photo

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def grey(queries):
    return read_photo(queries[0].path, colour=False).pixels[:352].copy()


def extractor(name, device=CPU):
    return make_extractor(name, load_weights() if name == "xfeat" else {}, torch.device(device))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_xfeat_agrees_with_kornias_own_pipeline(grey, device):
    ours = extractor("xfeat", device)(grey, 300)
    with torch.no_grad():
        image = torch.from_numpy(grey).float()[None, None]
        theirs = kornia.feature.XFeat.from_pretrained().detectAndCompute(image)[0]
    distances, nearest = KDTree(theirs["keypoints"].numpy() + 0.5).query(ours.pixels)
    assert len(ours.pixels) == 300
    assert (distances < 1).mean() > 0.95
    assert (ours.descriptors.cpu() * theirs["descriptors"][nearest]).sum(1).median() > 0.98


@pytest.mark.parametrize("name", ["xfeat", "sift"])
def test_a_flat_picture_has_hardly_any_keypoints(name):
    found = extractor(name)(np.full((50, 70), 128, np.uint8), 100)
    assert len(found.pixels) == len(found.descriptors) < 10


def test_sift_puts_the_first_pixels_centre_at_one_half():
    y, x = np.indices((64, 64)) + 0.5
    blob = 255 * np.exp(-((x - 30.3) ** 2 + (y - 25.8) ** 2) / 18)
    found = extractor("sift")(blob.astype(np.uint8), 5)
    np.testing.assert_allclose(found.pixels[0], [30.3, 25.8], atol=0.1)


def test_turning_a_sideways_picture_upright_gives_the_upright_features(grey):
    xfeat, sideways = extractor("xfeat"), np.rot90(grey, -1).copy()
    assert upright_roll(np.array([-1.0, 0.1, 0])) == 90
    upright, turned = xfeat(grey, 200), extract_rolled(xfeat, sideways, 200, 90)
    x, y = upright.pixels.T
    np.testing.assert_allclose(turned.pixels, np.stack([len(grey) - y, x], 1), atol=1e-3)


def test_downloaded_weights_are_checked_then_cached(xfeat_weights, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    genuine, cached = xfeat_weights.read_bytes(), tmp_path / "hub/checkpoints/xfeat.pt"
    monkeypatch.setattr(urllib.request, "urlopen", lambda *_, **__: io.BytesIO(genuine + b"!"))
    with pytest.raises(InputError, match="SHA-256"):
        load_weights()
    assert not cached.exists()
    monkeypatch.setattr(urllib.request, "urlopen", lambda *_, **__: io.BytesIO(genuine))
    assert load_weights().keys() == load_weights(xfeat_weights).keys()
    assert cached.read_bytes() == genuine


def test_a_file_of_something_else_is_not_taken_for_weights(tmp_path):
    (tmp_path / "text.pt").write_text("hello")
    torch.save({"other": torch.zeros(1)}, tmp_path / "other.pt")
    with pytest.raises(InputError, match="not a file of XFeat weights"):
        load_weights(tmp_path / "text.pt")
    with pytest.raises(InputError, match="not those of XFeat"):
        make_extractor("xfeat", load_weights(tmp_path / "other.pt"), CPU)
