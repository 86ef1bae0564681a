import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch

from wheresplat import InputError, Localizer, Map, Pose
from wheresplat.maps.container import Container, read_container
from wheresplat.splats.field import decode

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.mark.parametrize("number", [1, 2])
def test_a_map_of_each_released_format_opens_whole_and_localizes(number, tmp_path):
    """Both files hold one map. Format 2 adds made-up lights, a background and a field."""
    shutil.copy(FIXTURES / f"format-{number}.wsmap", tmp_path / "format-1.wsmap")
    site = Map.load(tmp_path / "format-1.wsmap")
    expected = json.loads((FIXTURES / "format-1.json").read_text())
    version = {"version": site.version} if number > 1 else {}
    assert site.describe().items() >= (expected["described"] | version).items()
    assert len(site.observations.pixels) == expected["observations"]
    assert site.record["check"]["views"] == len(site.keyframes)
    result = Localizer(site).localize(FIXTURES / "format-1.jpg", expected["camera"])
    assert result.cam_from_world.distance_to(Pose.from_matrix(expected["cam_from_world"])) < 0.02
    plain = read_container(FIXTURES / "format-1.wsmap")[0].arrays
    for section in ("observations", "landmarks"):
        for name in vars(getattr(site, section)).keys() - {"descriptors"}:
            stored = plain[f"{section}.{name}"]
            tolerance = 0.005 if name == "pixels" else 1e-6 * np.abs(stored).max()
            np.testing.assert_allclose(getattr(getattr(site, section), name), stored, 0, tolerance)
    if number > 1:
        assert site.gaussians.lights.unique(dim=0).tolist() == [[0.25, -0.5]]
        assert site.background[0].tolist() == [0, 1, 2]
        assert decode(site.field[:1])[0].argmax() == 40


def test_saving_a_loaded_map_changes_no_byte(site, map_path, tmp_path):
    site.save(tmp_path / "copy.wsmap")
    assert (tmp_path / "copy.wsmap").read_bytes() == map_path.read_bytes()
    assert Map.load(tmp_path / "copy.wsmap").name == "copy"


def test_a_map_holds_only_the_sparse_path_of_xfeat(site):
    assert any(name.startswith("keypoint_head") for name in site.weights)
    assert not any(name.startswith("fine_matcher") for name in site.weights)


def test_any_flipped_bit_or_cut_is_noticed(tmp_path):
    data, rng = (FIXTURES / "format-1.wsmap").read_bytes(), np.random.default_rng(0)
    for place in [0, 7, *rng.integers(8, 3000, 30), *rng.integers(0, len(data), 10)]:
        flipped = bytearray(data)
        flipped[place] ^= 1 << rng.integers(8)
        for damaged in (flipped, data[:place]):
            (tmp_path / "bad.wsmap").write_bytes(damaged)
            with pytest.raises(InputError, match=r"bad\.wsmap"):
                Map.load(tmp_path / "bad.wsmap")


def test_other_files_are_named_as_what_they_are(tmp_path):
    safetensors.numpy.save_file({"a": np.zeros(3)}, tmp_path / "model.wsmap")
    for path, cause in [
        (tmp_path / "model.wsmap", "not a wheresplat map"),
        (tmp_path / "absent.wsmap", "does not exist"),
        (tmp_path, "not a file"),
    ]:
        with pytest.raises(InputError, match=cause):
            Map.load(path)


@pytest.mark.parametrize(
    ("header", "arrays", "cause"),
    [
        ({"format": 4}, {}, "format 4.*upgrade"),
        ({"features": "orb"}, {}, "not a valid map"),
        ({"units": "feet"}, {}, "units"),
        ({"world_from_map": {"scale": 0, "rigid": np.eye(4)[:3].tolist()}}, {}, "world_from_map"),
        ({"record": {"check": {"views": 0}}}, {}, r"record\.check\.views"),
        ({"record": {"check": {"views": "12"}}}, {}, r"record\.check\.views"),
        ({"record": {"visits": [{"centre": [0, 0]}]}}, {}, r"record\.visits\.0\.centre"),
        ({}, {"landmarks.owners": lambda a: a + 10**6}, "row that does not exist"),
        ({}, {"observations.landmarks": lambda a: a[::-1]}, "disagree"),
        ({}, {"gaussians.means": lambda a: a[1:]}, "shape"),
        ({}, {"gaussians.means": lambda a: a * np.nan}, "not finite"),
    ],
)
def test_a_valid_checksum_does_not_excuse_invalid_content(tmp_path, header, arrays, cause):
    good, _ = read_container(FIXTURES / "format-1.wsmap")
    changed = {name: change(good.arrays[name]) for name, change in arrays.items()}
    Container(good.header | header, good.arrays | changed).write(tmp_path / "odd.wsmap")
    with pytest.raises(InputError, match=cause):
        Map.load(tmp_path / "odd.wsmap")


def test_a_section_from_a_later_version_is_ignored(tmp_path):
    good, _ = read_container(FIXTURES / "format-1.wsmap")
    Container(good.header | {"mesh": {}}, good.arrays | {"mesh.faces": np.ones(3)}).write(
        tmp_path / "m"
    )
    assert len(Map.load(tmp_path / "m").points) == len(good.arrays["landmarks.gaussians"])


def test_a_failed_save_leaves_the_old_map_and_no_litter(site, tmp_path, monkeypatch):
    path = tmp_path / "site.wsmap"
    path.write_bytes(b"old")
    broken = replace(site.gaussians, means=site.gaussians.means * torch.nan)
    with pytest.raises(ValueError, match="not finite"):
        replace(site, gaussians=broken).save(path)

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(InputError, match="No space left"):
        site.save(path)
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]
