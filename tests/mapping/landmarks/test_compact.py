from dataclasses import replace

import numpy as np
import pytest
import torch.nn.functional as F

from wheresplat import InputError, Localizer, Map
from wheresplat.doctor import diagnose
from wheresplat.evaluation.poses import score
from wheresplat.maps.container import Container, read_container
from wheresplat.splats.field import decode
from wheresplat_mapping import BuildOptions, extend_map
from wheresplat_mapping.frames.picks import Pick, locate_picks
from wheresplat_mapping.landmarks import compact
from wheresplat_mapping.mesh import MeshOptions, make_mesh
from wheresplat_mapping.options import CompactionOptions
from wheresplat_mapping.presets import PRESETS
from wheresplat_mapping.progress import silent
from wheresplat_mapping.report import write_report
from wheresplat_mapping.synthetic import write_scene

OPTIONS = CompactionOptions(landmarks=1500, decoder_steps=100)


@pytest.fixture(scope="module")
def path(site, localizer, tmp_path_factory):
    path = tmp_path_factory.mktemp("compact") / "small.wsmap"
    compact.compacted(site, OPTIONS, 0, localizer.device, silent).save(path)
    return path


@pytest.fixture(scope="module")
def small(path):
    return Map.load(path)


def test_a_compact_map_is_smaller_and_holds_no_photo(site, map_path, small, path, tmp_path):
    assert path.stat().st_size < 0.75 * map_path.stat().st_size
    assert b"JFIF" in map_path.read_bytes() and b"JFIF" not in path.read_bytes()
    assert len(small.points) == 1500 and len(small.keyframes) == len(site.keyframes)
    assert F.cosine_similarity(decode(small.field), decode(site.field)).mean() > 0.6
    small.save(tmp_path / "copy.wsmap")
    assert (tmp_path / "copy.wsmap").read_bytes() == path.read_bytes()


def test_it_localizes_from_renders(small, queries):
    localizer = Localizer(small)
    figures = score(queries, [localizer.localize(query.path, query.camera) for query in queries])
    assert (figures["answered"], figures["wrong"]) == (6, 0)
    assert figures["median_cm"] < 0.3


def test_it_is_diagnosed_reported_and_meshed(small, room, queries, tmp_path):
    assert not any(diagnose(small, "cpu").problems.values())
    write_report(small, tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text().count("The map, rendered from") == 6
    mesh = make_mesh(small, voxel=0.08, options=MeshOptions(depth_area=5000))
    assert len(mesh.faces) > 1000 and (np.abs(mesh.vertices[:, :2]) < room.size[:2]).all()


def test_a_pick_in_a_mapping_photo_takes_its_known_pose(small, scene):
    pick, notes = Pick("a", small.keyframes[3].name, (240.0, 180.0)), []
    beside = replace(pick, folder=scene / "map/images")
    known, found = (locate_picks(small, [each], notes.append)["a"] for each in (pick, beside))
    assert np.array_equal(known.position, found.position)
    assert not any("Localized" in note for note in notes)


def test_a_visit_adds_no_photo(path, room, queries, tmp_path):
    write_scene(tmp_path, room, queries[0].camera, room.mapping_poses(48)[8:14], [])
    options = BuildOptions(preset=replace(PRESETS["fast"], min_steps=60), compaction=OPTIONS)
    wider = extend_map(path, tmp_path / "map", tmp_path / "wider.wsmap", options)
    assert len(wider.keyframes) == 18 and not any(k.jpeg for k in wider.keyframes)


@pytest.mark.parametrize(
    "change", [{"model": "SIMPLE_RADIAL"}, {"width": 60_000, "height": 60_000}]
)
def test_a_keyframe_that_cannot_be_rendered_is_refused(path, tmp_path, change):
    good, _ = read_container(path)
    good.header["keyframes"][0]["camera"] |= change
    Container(good.header, good.arrays).write(tmp_path / "odd.wsmap")
    with pytest.raises(InputError, match="PINHOLE camera of at most"):
        Map.load(tmp_path / "odd.wsmap")


def test_landmarks_in_one_spot_are_taken_once():
    assert compact._spread(np.eye(3)[[0, 1, 1, 2]], 10).tolist() == [0, 1, 3]
