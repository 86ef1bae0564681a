"""Real photos by night, from across the path, and of other floors.

    python benchmarks/hard.py DATA OUT

It takes walk's map from scenes.py's OUT, and builds the doorway's and the lobbies' there. The
second table maps each lobby without every fourth frame, and asks which floor those frames show.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
from splats import posed
from tables import print_table

from wheresplat import Localized, Localizer, Map
from wheresplat.evaluation.poses import read_queries
from wheresplat.io.photos import find_photos
from wheresplat.localize.atlas import Signature, localize_among
from wheresplat.localize.result import Reason
from wheresplat_mapping import BuildOptions, build_map
from wheresplat_mapping.pipeline.inputs import prepare_capture

STEP = 0.45  # between walk's frames. Its truth is only the place: the frame with the same number
WITHIN_STEPS = {"queries": 2, "left": 3}
HELD_OUT = slice(3, None, 4)
OUTCOMES = "own floor", "another floor", "ambiguous", "other refusals"


def built(capture, path):
    if not path.exists():
        build_map(capture, path, BuildOptions(features="xfeat"))
    return Localizer(Map.load(path))


def row(name, results, is_wrong):
    answers = [(n, result) for n, result in enumerate(results) if isinstance(result, Localized)]
    wrong = sum(is_wrong(*answer) for answer in answers) if is_wrong else "no truth"
    ms = float(np.median([result.timings_ms["total"] for result in results]))
    return name, len(results), len(answers), wrong, ms


def walk(data, out, folder):
    localizer = Localizer(Map.load(out / "walk-xfeat-0.wsmap"))
    queries, reach = read_queries(data / "scenes/walk" / folder), STEP * WITHIN_STEPS[folder]
    return row(
        f"walk/{folder}",
        [localizer.localize(query.path, query.camera) for query in queries],
        lambda n, result: result.cam_from_world.distance_to(queries[n].cam_from_world) > reach,
    )


def rows(data, out):
    yield from (walk(data, out, folder) for folder in WITHIN_STEPS)
    doorway = built(data / "captures/doorway/day", out / "doorway.wsmap")
    night = find_photos(data / "captures/doorway/night")
    yield row("doorway at night", [doorway.localize(path) for path in night], None)
    floors = sorted((data / "captures/lobby").iterdir())
    for floor in floors:
        localizer = built(floor, out / f"{floor.name}.wsmap")
        others = [path for other in floors if other != floor for path in find_photos(other)]
        results = [localizer.localize(path) for path in others]
        yield row(f"{floor.name}, shown the other floors", results, lambda *_: True)


def built_without(held_out, floor, out):
    """Poses are recovered from all frames, since three in four overlap too little."""
    if (path := out / f"{floor.name}-held-out.wsmap").exists():
        return built(None, path)
    photos = prepare_capture(floor, out / f"{floor.name}-poses").photos
    kept = [photo for photo in photos if photo.path.name not in {p.name for p in held_out}]
    return built(posed(kept, out / f"{floor.name}-held-out"), path)


def outcome(result, own_map):
    if isinstance(result, Localized):
        return "own floor" if result.map.version == own_map.version else "another floor"
    return "ambiguous" if result.reason is Reason.AMBIGUOUS else "other refusals"


def which_floor_rows(data, out):
    floors = sorted((data / "captures/lobby").iterdir())
    held_out = {floor.name: find_photos(floor)[HELD_OUT] for floor in floors}
    localizers = {floor.name: built_without(held_out[floor.name], floor, out) for floor in floors}
    signatures = {name: Signature.of(localizer.map) for name, localizer in localizers.items()}
    for name, paths in held_out.items():
        results = (localize_among(signatures, localizers.__getitem__, path) for path in paths)
        counts = Counter(outcome(result, localizers[name].map) for result in results)
        yield name, len(paths), *(counts[key] for key in OUTCOMES)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    print_table(["photos", "asked", "answered", "wrong", "median ms"], rows(args.data, args.out))
    print_table(["floor", "asked", *OUTCOMES], which_floor_rows(args.data, args.out))


if __name__ == "__main__":
    main()
