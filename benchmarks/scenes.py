"""Build and evaluate each scene in a folder.

    python benchmarks/scenes.py SCENES OUT [--features sift] [--compact] [--seeds 3] [--only fox]

A scene holds map/ (a capture) and queries/ (images/, intrinsics.txt, truth.txt). Maps, pose files
and results.jsonl go to OUT. Each figure printed is the mean over the seeds.
"""

import argparse
import json
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from tables import print_table

COLUMNS = {
    "answered": "answered",
    "wrong": "wrong",
    "median_cm": "cm",
    "median_deg": "degrees",
    "unrefined_median_cm": "PnP cm",
    "recall_5cm_5deg": "5 cm, 5 deg",
    "within_95_bound": "in 95% bound",
    **{f"{s}_ms": f"{s} ms" for s in ("decode", "features", "match", "solve", "refine", "total")},
    "build_s": "build s",
    "train_s": "of it training",
    "peak_mb": "peak MB",
    "map_mb": "map MB",
}


def build(scene, path, args, seed):
    from wheresplat_mapping import BuildOptions, build_map

    training = []

    def progress(stage, done, total):
        if stage.startswith("Training"):
            training.append(time.perf_counter())

    options = BuildOptions(
        preset=args.preset,
        features=args.features,
        device=args.device,
        seed=seed,
        compact=args.compact,
    )
    build_map(scene / "map", path, options, progress=progress)
    kilobytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {"train_s": training[-1] - training[0], "peak_mb": kilobytes / 1000}


def evaluate(scene, path, args):
    import torch

    from wheresplat import Localized, Localizer, Map
    from wheresplat.evaluation.poses import read_queries, score
    from wheresplat.io.lists import format_pose

    localizer = Localizer(Map.load(path), device=args.device)
    localizer.warm_up()
    queries = read_queries(scene / "queries")
    results = [localizer.localize(query.path, query.camera) for query in queries]
    lines = [
        format_pose(query.name, result.cam_from_world) + "\n"
        for query, result in zip(queries, results, strict=True)
        if isinstance(result, Localized)
    ]
    path.with_suffix(".poses.txt").write_text("".join(lines))
    figures = score(queries, results)
    figures |= {f"{stage}_ms": ms for stage, ms in figures.pop("median_ms").items()}
    on_gpu = localizer.device.type == "cuda"
    device = torch.cuda.get_device_name() if on_gpu else f"{torch.get_num_threads()} CPU cores"
    return figures | {"setup": f"{localizer.map.features}, {localizer.search_backend}, {device}"}


def in_new_process(function, *arguments):
    """So that time and memory are those of a user's command, start-up included."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure(scene, args, seed):
    path = args.out / f"{scene.name}-{args.features}-{seed}.wsmap"
    start = time.perf_counter()
    figures = in_new_process(build, scene, path, args, seed)
    figures |= {"build_s": time.perf_counter() - start, "map_mb": path.stat().st_size / 1e6}
    figures |= {"scene": scene.name, "seed": seed} | in_new_process(evaluate, scene, path, args)
    with (args.out / "results.jsonl").open("a") as log:
        print(json.dumps(figures), file=log)
    print(f"{scene.name}, seed {seed}: done", file=sys.stderr)
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--features", choices=["xfeat", "sift"], default="xfeat")
    parser.add_argument("--preset", default="default")
    parser.add_argument("--compact", action="store_true")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--only", nargs="+", metavar="SCENE")
    args = parser.parse_args()
    scenes = [path.parent for path in sorted(args.scenes.glob("*/queries"))]
    scenes = [scene for scene in scenes if not args.only or scene.name in args.only]
    if not scenes:
        parser.error(f"no scene in {args.scenes}")
    args.out.mkdir(parents=True, exist_ok=True)
    rows = []
    for scene in scenes:
        runs = [measure(scene, args, seed) for seed in range(args.seeds)]
        means = [np.mean([np.inf if run[k] is None else run[k] for run in runs]) for k in COLUMNS]
        rows.append([scene.name, runs[0]["queries"], *means])
    print(f"{runs[0]['setup']}, preset {args.preset}, {args.seeds} seed(s)\n")
    print_table(["scene", "queries", *COLUMNS.values()], rows)


if __name__ == "__main__":
    main()
