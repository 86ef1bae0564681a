import numpy as np
import torch.nn.functional as F

from wheresplat import Localizer, Map
from wheresplat.evaluation.poses import score
from wheresplat.splats.field import decode
from wheresplat_mapping.landmarks import compact
from wheresplat_mapping.options import CompactionOptions
from wheresplat_mapping.progress import silent


def test_a_compact_map_is_smaller_and_still_localizes(site, map_path, localizer, queries, tmp_path):
    options = CompactionOptions(landmarks=1500, decoder_steps=100)
    path = tmp_path / "small.wsmap"
    compact.compacted(site, options, 0, localizer.device, silent).save(path)
    small = Map.load(path)
    assert path.stat().st_size < 0.75 * map_path.stat().st_size
    assert len(small.points) == 1500 and len(small.keyframes) == len(site.keyframes)
    assert b"JFIF" in map_path.read_bytes() and b"JFIF" not in path.read_bytes()
    assert F.cosine_similarity(decode(small.field), decode(site.field)).mean() > 0.6
    small.save(tmp_path / "copy.wsmap")
    assert (tmp_path / "copy.wsmap").read_bytes() == path.read_bytes()
    localizer = Localizer(small)
    figures = score(queries, [localizer.localize(query.path, query.camera) for query in queries])
    assert (figures["answered"], figures["wrong"]) == (6, 0)
    assert figures["median_cm"] < 0.3


def test_landmarks_in_one_spot_are_taken_once():
    assert compact._spread(np.eye(3)[[0, 1, 1, 2]], 10).tolist() == [0, 1, 3]
