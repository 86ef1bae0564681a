"""What the splat, the field and the marker add, on the hard scenes and the wide test bed.

    python benchmarks/parts.py DATA BED OUT [--seeds 0 1 2] [--only walk]

Maps and their work folders are kept in OUT. Each cell gives right answers, wrong ones in brackets,
and the median error in cm. "No splat" uses neither renders nor the field.
"""

import argparse
from pathlib import Path

import numpy as np
from hard import STEP, WITHIN_STEPS
from tables import print_table
from wide import HALVES, query_sets

from wheresplat import Localized, Localizer, Map
from wheresplat.evaluation.poses import read_queries, score
from wheresplat.localize.options import (
    LocalizeOptions,
    MatchingOptions,
    PolicyOptions,
    RefinementOptions,
)
from wheresplat_mapping import BuildOptions, build_map
from wheresplat_mapping.options import LandmarkOptions

NO_RENDERS, NO_FIELD = RefinementOptions(render=False), PolicyOptions(field=False)
PARTS = {
    "everything": LocalizeOptions(),
    "no splat": LocalizeOptions(refinement=NO_RENDERS, policy=NO_FIELD),
    "no renders": LocalizeOptions(refinement=NO_RENDERS),
    "no field": LocalizeOptions(policy=NO_FIELD),
    "no marker": LocalizeOptions(matching=MatchingOptions(by_marker=False)),
}
HARD = [
    ("walk", "left"),
    *((s, "queries") for s in ("walk", "fountain-wide", "cathedral", "bike-dark", "desk")),
]


def map_of(scene, out, seed, by_marker):
    path = out / f"{scene.name}-xfeat-{seed}{'' if by_marker else '-no-marker'}.wsmap"
    if not path.exists():
        work, landmarks = out / f"work/{scene.name}-{seed}", LandmarkOptions(by_marker=by_marker)
        options = BuildOptions(features="xfeat", seed=seed, work=work, landmarks=landmarks)
        build_map(scene / "map", path, options)
    return Map.load(path)


def cell(scene, name, out, seed, options):
    localizer = Localizer(map_of(scene, out, seed, options.matching.by_marker), options=options)
    queries = read_queries(scene / name)
    results = [localizer.localize(query.path, query.camera) for query in queries]
    figures = score(queries, results)
    wrong, error = figures["wrong"], f", {figures['median_cm'] or np.inf:.3g}"
    if scene.name == "walk":  # whose truth is only the place
        pairs = [(q, r) for q, r in zip(queries, results, strict=True) if isinstance(r, Localized)]
        reach, error = STEP * WITHIN_STEPS[name], ""
        wrong = sum(r.cam_from_world.distance_to(q.cam_from_world) > reach for q, r in pairs)
    return f"{figures['answered'] - wrong}{f' ({wrong})' if wrong else ''}{error}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "bed", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--only", nargs="+", metavar="SCENE")
    args = parser.parse_args()
    sets = [(args.data / "scenes" / scene, name) for scene, name in HARD]
    sets += [each for half in HALVES for each in query_sets(args.bed, half)]
    rows = (
        [scene.name, name, seed, *(cell(scene, name, args.out, seed, o) for o in PARTS.values())]
        for scene, name in sets
        if not args.only or scene.name in args.only
        for seed in args.seeds
    )
    print_table(["scene", "set", "seed", *PARTS], rows)


if __name__ == "__main__":
    main()
