"""Build and query a generated building of 1, 10 and 100 rooms.

    python benchmarks/sites.py OUT build [--rooms 1 10] [--preset fast]
    python benchmarks/sites.py OUT query [--rooms 1 10 100]

`build` maps 100 photos a room. `query` puts the same photos of the first room to its built map,
enlarged by surveyed rooms (see building.py), and to any larger map that `build` has left in OUT.
What is generated is kept in OUT for the next run. Maps are not reused, except by `query`.
"""

import argparse
import resource
import shutil
import time
from collections import Counter
from pathlib import Path

from scenes import in_new_process
from tables import print_table

STAGES = ("features", "match", "solve", "refine", "total")
STRANGERS = 10  # photos of a room that is in no map


def peak_mb():
    # Not getrusage, whose figure a new process inherits from its parent.
    status = Path("/proc/self/status")
    if status.exists():
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1000
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # macOS counts bytes


def built_path(args, rooms):
    return args.out / f"built-{rooms}-{args.preset}.wsmap"


def build(args, rooms, capture):
    from wheresplat_mapping import BuildOptions, build_map

    seconds, last = Counter(), ["Reading", time.perf_counter()]

    def progress(stage, *_):
        seconds[last[0]] += time.perf_counter() - last[1]
        last[:] = stage, time.perf_counter()

    options = BuildOptions(preset=args.preset, features="xfeat", units="metres", device=args.device)
    site = build_map(capture, built_path(args, rooms), options, progress=progress)
    progress("")
    return len(site.points), len(site.gaussians), peak_mb(), seconds


def enlarge(args, rooms, path):
    from building import enlarged

    from wheresplat import Map

    enlarged(Map.load(built_path(args, 1)), args.out, rooms).save(path)


def query(args, path, queries, strangers):
    from building import CAMERA

    from wheresplat import Localized, Localizer, Map
    from wheresplat.evaluation.poses import score

    start = time.perf_counter()
    localizer = Localizer(Map.load(path), device=args.device)
    load_s = time.perf_counter() - start
    localizer.warm_up()
    figures = score(queries, [localizer.localize(q.path, q.camera) for q in queries])
    refusals = [localizer.localize(photo, CAMERA) for photo in strangers]
    refusal_ms = sorted(result.timings_ms["total"] for result in refusals)[len(refusals) // 2]
    return {
        "landmarks": f"{len(localizer.map.points):,}",
        "map MB": path.stat().st_size / 1e6,
        "load s": load_s,
        "peak MB": peak_mb(),
        **{f"{stage} ms": figures["median_ms"][stage] for stage in STAGES},
        "refusal ms": refusal_ms,
        "answered": f"{figures['answered']} of {len(queries)}",
        "1 cm, 1 deg": figures["recall_1cm_1deg"],
        "cm": figures["median_cm"],
        "wrong": figures["wrong"] + sum(isinstance(result, Localized) for result in refusals),
        "search": localizer.search_backend,
    }


def measure_build(args, rooms):
    from building import capture

    folder, path = capture(args.out, rooms), built_path(args, rooms)
    shutil.rmtree(path.with_name(f".{path.name}.work"), ignore_errors=True)  # or it would resume
    start = time.perf_counter()
    figures = in_new_process(build, args, rooms, folder)
    return time.perf_counter() - start, *figures


def builds(args):
    from building import PHOTOS

    runs = {rooms: measure_build(args, rooms) for rooms in args.rooms or (1, 10)}
    first_s, _, _, first_mb, stages = next(iter(runs.values()))
    print_table(
        ["photos", "landmarks", "Gaussians", "s", "ratio", "peak MB", "ratio", *stages],
        [
            [rooms * PHOTOS, *sizes, s, s / first_s, mb, mb / first_mb, *map(spent.get, stages)]
            for rooms, (s, *sizes, mb, spent) in runs.items()
        ],
    )


def queries(args):
    from building import queries_in, strangers

    if not built_path(args, 1).exists():
        measure_build(args, 1)
    first, others, runs = queries_in(args.out, 0), strangers(STRANGERS), {}
    for rooms in args.rooms or (1, 10, 100):
        built = built_path(args, rooms)
        if rooms > 1:
            in_new_process(enlarge, args, rooms, path := args.out / "enlarged.wsmap")
            runs[f"{rooms}, surveyed"] = in_new_process(query, args, path, first, others)
            path.unlink()
        if built.exists():
            runs[f"{rooms}, built"] = in_new_process(query, args, built, first, others)
        if built.exists() and rooms > 1:
            rest = [q for room in range(1, rooms) for q in queries_in(args.out, room)]
            name = f"{rooms}, built; photos of the other rooms"
            runs[name] = in_new_process(query, args, built, rest, others)
    base = next(iter(runs.values()))
    rows = [[name, *run.values(), run["total ms"] / base["total ms"]] for name, run in runs.items()]
    print_table(["rooms", *base, "time ratio"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("part", choices=["build", "query"])
    parser.add_argument("--rooms", type=int, nargs="+")
    parser.add_argument("--preset", default="default")
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()
    (builds if args.part == "build" else queries)(args)


if __name__ == "__main__":
    main()
