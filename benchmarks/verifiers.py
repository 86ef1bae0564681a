"""The verifier's odds beside a PointNet that is trained on each map's own views.

    python benchmarks/verifiers.py DATA BED OUT

It takes the maps that scenes.py, hard.py and wide.py left in OUT. The PointNet learns from
keyframes, each localized without its neighbours: relit, degraded, partly replaced, and mirrored.
Both then judge the same poses of real photos, as they stand after the search by orientations.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from calibration import degrade
from hard import STEP
from tables import print_table
from torch import nn

from wheresplat import Localizer, Map
from wheresplat.evaluation.poses import read_queries
from wheresplat.io.photos import find_photos
from wheresplat.kernels import fit
from wheresplat.localize.attempt import propose
from wheresplat.localize.findings import Attempt
from wheresplat.localize.options import VerificationOptions
from wheresplat.localize.pose import ransac
from wheresplat.localize.query import Upload
from wheresplat.localize.refinement.orientations import refine_by_orientation
from wheresplat.localize.stopwatch import Stopwatch
from wheresplat.localize.verification.evidence import Evidence

VIEWS, POINTS, STEPS = 120, 512, 400
RIGHT, WRONG = 0.05, 0.2  # of the map's median depth


class PointNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.each = nn.Sequential(nn.Linear(9, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU())
        self.whole = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 1))

    def forward(self, sets):
        each = self.each(sets)
        return self.whole(torch.cat([each.mean(1), each.amax(1)], 1))[:, 0]


def point_set(refinement, matches, rng):
    """Patch results and keypoint matches, half and half, with a flag for which is which."""
    estimate, table = refinement.fit.estimate, refinement.expected
    real = matches.landmarks[:, 0] >= 0
    spread = np.log1p(table[:, fit.XX] + table[:, fit.YY]) / 4
    about = np.column_stack([table[:, [fit.SCORE, fit.CORNERNESS, fit.LIKENESS]], spread])
    ranks = np.linspace(1, 0, real.sum())[:, None] * [1, 0, 0, 0]
    kinds = (
        (table[:, :3], table[:, fit.U : fit.V + 1], about),
        (matches.points[real, 0], matches.pixels[real], ranks),
    )
    parts = []
    for kind, (points, pixels, own) in enumerate(kinds):
        misses = np.nan_to_num(estimate.residuals(points, pixels), nan=1e3)[:, None]
        size = estimate.camera.width, estimate.camera.height
        places = (estimate.project(points) / size).clip(0, 1)
        rows = np.hstack([np.exp(-misses / [2, 8]), own, places, np.full_like(misses, kind)])
        parts.append(rng.choice(rows, POINTS // 2))
    return np.vstack(parts).astype(np.float32)


def judged(localizer, image, camera, rng):
    """For each first pose that is beyond chance: its centre, the verifier's confidence, its set."""
    engine = localizer.engine
    query = engine.query(Upload.read(image, camera, None, None, engine.scale.area))
    matches, poses, _ = propose(engine, query, Attempt(), Stopwatch())
    seek, min_score = partial(engine.seek, query), engine.options.refinement.min_score
    for start in ransac.hypotheses(poses):
        if found := refine_by_orientation(seek, start, min_score):
            centre = found.fit.estimate.cam_from_map.centre
            yield centre, Evidence.of(found).confidence, point_set(found, matches, rng)


def changed(picture, other, rng):
    gains = cv2.resize(rng.lognormal(0, 0.5, (5, 5)), picture.shape[::-1])
    lit = np.abs(255 * (picture / 255) ** rng.lognormal(0, 0.4) - rng.choice([0, 0, 80])) * gains
    hidden = cv2.resize(rng.random((4, 4)), picture.shape[::-1]) < rng.uniform(0, 0.5)
    lit = np.where(hidden, cv2.resize(other, picture.shape[::-1])[::-1], lit)
    return degrade(lit + rng.normal(0, rng.uniform(0, 30), lit.shape), rng)


def own_examples(localizer, rng):
    site = localizer.map
    for view, other in rng.integers(len(site.keyframes), size=(VIEWS, 2)).tolist():
        keyframe, reach = site.keyframes[view], rng.integers(3)
        rest = localizer.without(range(view - reach, view + reach + 1))
        photo = changed(site.picture(view), site.picture(other), rng)
        for mirror in (1, -1):
            for centre, _, points in judged(rest, photo[:, ::mirror], keyframe.camera, rng):
                error = np.linalg.norm(centre - keyframe.cam_from_map.centre)
                if mirror < 0 or not RIGHT < error < WRONG:
                    yield points, mirror > 0 and error < RIGHT


def trained(localizer, rng):
    sets, labels = (
        torch.tensor(np.array(a)) for a in zip(*own_examples(localizer, rng), strict=True)
    )
    torch.manual_seed(0)
    network = PointNet()
    optimizer = torch.optim.AdamW(network.parameters(), 5e-3)
    for _ in range(STEPS):
        rows = torch.randint(len(sets), (32,))
        optimizer.zero_grad()
        F.binary_cross_entropy_with_logits(network(sets[rows]), labels[rows].float()).backward()
        optimizer.step()
    return network, f"{int(labels.sum())}, {int((~labels).sum())}"


def real_examples(localizer, own, strangers, right, rng):
    """Whether each pose is right, with the verifier's confidence and its set."""
    for query in own:
        truth = localizer.map.to_map(query.cam_from_world).centre
        for centre, *rest in judged(localizer, query.path, query.camera, rng):
            if not right < (error := np.linalg.norm(centre - truth)) < max(WRONG, 1.5 * right):
                yield error < right, *rest
    for path in strangers:
        yield from ((False, *rest) for _, *rest in judged(localizer, path, None, rng))


def row(path, folders, others):
    localizer, rng, start = Localizer(Map.load(path)), np.random.default_rng(0), time.process_time()
    network, examples = trained(localizer, rng)
    seconds, site = time.process_time() - start, localizer.map
    own = [query for folder in folders for query in read_queries(folder)]
    strangers = [photo for folder in others for photo in find_photos(folder)]
    right = 2 * STEP / site.world_from_map.scale if "walk" in path.name else RIGHT
    found = real_examples(localizer, own, strangers, right, rng)
    labels, odds, sets = map(np.array, zip(*found, strict=True))
    learned = network(torch.from_numpy(sets)).sigmoid().detach().numpy()
    accepted = [each >= VerificationOptions().min_confidence for each in (odds, learned)]
    cells = [f"{(each & labels).sum()}, {(each & ~labels).sum()}" for each in accepted]
    return path.stem, f"{labels.sum()}, {(~labels).sum()}", *cells, examples, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "bed", "out"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    walk, lobby = args.data / "scenes/walk", args.data / "captures/lobby"
    cases = [
        ("walk-xfeat-0", [walk / "queries", walk / "left"], []),
        ("floor-11", [], [lobby / "floor-12", lobby / "floor-13"]),
        *(
            (f"{s}-far-xfeat-0", [args.bed / f"{s}-far/far"], [])
            for s in ("kitchen", "desk", "fox")
        ),
    ]
    header = "map", "poses: right, wrong", "odds accept", "PointNet accepts", "trained on", "CPU s"
    print_table(header, (row(args.out / f"{name}.wsmap", *rest) for name, *rest in cases))


if __name__ == "__main__":
    main()
