"""Queries from viewpoints and light that nobody mapped, in the scenes that wide_scenes.py wrote.

    python benchmarks/wide.py BED OUT [--only tuning office-far] [--seed 1]

Maps are kept in OUT, and reused. Choose settings on the tuning half, and report the other.
"""

import argparse
from functools import lru_cache
from pathlib import Path

from tables import print_table

from wheresplat import Localizer, Map
from wheresplat.evaluation.poses import read_queries, score
from wheresplat_mapping import BuildOptions, build_map

HALVES = {
    "tuning": ("room-11", "kitchen", "castle", "tsukuba"),
    "reporting": ("room-12", "office", "desk", "fox"),
}


def query_sets(bed, half):
    """(scene folder, set name) pairs."""
    for place in HALVES[half]:
        for truth in sorted(Path(bed).glob(f"{place}*/*/truth.txt")):
            yield truth.parents[1], truth.parent.name


@lru_cache(maxsize=1)
def localizer_of(scene, out, seed):
    if not (path := out / f"{scene.name}-xfeat-{seed}.wsmap").exists():
        build_map(scene / "map", path, BuildOptions(features="xfeat", seed=seed))
    return Localizer(Map.load(path))


def row(scene, name, out, seed):
    localizer, queries = localizer_of(scene, out, seed), read_queries(scene / name)
    figures = score(queries, [localizer.localize(q.path, q.camera) for q in queries])
    return scene.name, name, *map(figures.get, ("queries", "answered", "wrong", "median_cm"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bed", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--only", nargs="+", metavar="HALF_OR_SCENE", default=list(HALVES))
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    chosen = [
        (scene, name)
        for half in HALVES
        for scene, name in query_sets(args.bed, half)
        if half in args.only or scene.name in args.only
    ]
    if not chosen:
        parser.error(f"no such scene in {args.bed}")
    args.out.mkdir(parents=True, exist_ok=True)
    header = "scene", "set", "queries", "answered", "wrong", "median cm"
    print_table(header, (row(scene, name, args.out, args.seed) for scene, name in chosen))


if __name__ == "__main__":
    main()
