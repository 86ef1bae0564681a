from dataclasses import replace

import numpy as np
import pytest

from wheresplat import Localized, Pose
from wheresplat.localize.decide import decide
from wheresplat.localize.policy import search_one
from wheresplat.localize.query import Upload
from wheresplat.localize.stopwatch import Stopwatch


@pytest.mark.parametrize(
    ("shift", "share", "answered"), [(0.001, 0.6, True), (0.001, 0.9, False), (0.1, 0.6, False)]
)
def test_a_rival_needs_more_support_if_the_best_pose_explains_its_landmarks(
    localizer, queries, shift, share, answered
):
    engine, query = localizer.engine, queries[0]
    upload = Upload.read(query.path, query.camera, None, None, engine.scale.area)
    findings = search_one(engine, upload, engine.query(upload), Stopwatch())
    best = findings.candidates[0]
    pose = Pose(np.eye(3), np.array([shift, 0, 0])) @ best.estimate.cam_from_map
    estimate = replace(best.estimate, cam_from_map=pose)
    rival = replace(best, estimate=estimate, support=share * best.support)
    findings = replace(findings, candidates=(best, rival))
    assert isinstance(decide(localizer.map, findings), Localized) == answered
