"""Maps from bare photos and video: pose recovery beside COLMAP's, GPS, and alignment.

    python benchmarks/captures.py DATA OUT [--only drone held-out fountain] [--no-build]

DATA holds captures/, scenes/ and tools/peer_sfm.py. The peer runs once for each capture; delete
OUT/peer to time it again. Our time includes choosing video frames, which the peer's does not.
"""

import argparse
import itertools
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from tables import print_table

from wheresplat import Localized, Localizer
from wheresplat.evaluation.poses import read_queries, score
from wheresplat_mapping import BuildOptions, build_map
from wheresplat_mapping.capture import read_capture
from wheresplat_mapping.frames.alignment import align_to_cameras
from wheresplat_mapping.frames.exif import read_fix
from wheresplat_mapping.frames.survey import Positions
from wheresplat_mapping.pipeline.inputs import prepare_capture


def peer(capture, args):
    """How many images COLMAP registers, of how many, and in how many seconds."""
    folder, result = args.out / "peer" / capture.name, args.out / "peer" / f"{capture.name}.txt"
    if not result.exists():
        shutil.rmtree(folder, ignore_errors=True)
        command = [sys.executable, args.data / "tools/peer_sfm.py", capture, folder]
        result.write_bytes(subprocess.run(command, check=True, capture_output=True).stdout)
    return map(int, re.findall(r"\d+", result.read_text()))


def build(capture, name, args, **options):
    options = BuildOptions(preset=args.preset, **options)
    return build_map(capture, args.out / f"{name}.wsmap", options)


def fresh(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def metres_from_fix(earth, cam_from_world, photo):
    return np.linalg.norm(earth.to_world(read_fix(photo).geodetic) - cam_from_world.centre)


def recovery(name, args):
    capture, work = args.data / "captures" / name, fresh(args.out / f"{name}.work")
    registered, total, seconds = peer(capture, args)
    start = time.perf_counter()
    found = prepare_capture(capture, work)
    ours, photos = time.perf_counter() - start, found.photos
    row = {
        "posed": f"{len(photos)} of {len(photos) + len(found.left_out)}",
        "COLMAP's": f"{registered} of {total}",
        "s": ours,
        "COLMAP's s": seconds,
        "time ratio": ours / seconds,
    }
    if found.earth:
        misses = [metres_from_fix(found.earth, f.cam_from_world, f.path) for f in photos]
        row["median m from GPS"] = np.median(misses)
    if not args.no_build:
        check = build(capture, name, args, work=work).record["check"]
        row["build s"] = time.perf_counter() - start
        row["self-check"] = f"{check['localized']} of {check['views']}"
    return row


def held_out(_, args):
    """The drone's map without three evenly spaced photos, which are then localized."""
    photos, folder = sorted((args.data / "captures/drone").iterdir()), fresh(args.out / "held-out")
    queries = [photos[len(photos) * sixth // 6] for sixth in (1, 3, 5)]
    for photo in set(photos) - set(queries):
        shutil.copyfile(photo, folder / photo.name)
    localizer, row = Localizer(build(folder, "held-out", args)), {}
    cameras = {"no camera": None, "the map's camera": localizer.map.keyframes[0].source}
    for (label, camera), photo in itertools.product(cameras.items(), queries):
        result = localizer.localize(photo, camera)
        row[f"{photo.stem}, {label}: m from GPS"] = (
            metres_from_fix(result.earth, result.cam_from_world, photo)
            if isinstance(result, Localized)
            else result.reason.value
        )
    return row


def aligned(name, args):
    """A scene from its photos alone, aligned to their known positions, beside its posed map."""
    scene, folder = args.data / "scenes" / name, fresh(args.out / f"{name}-photos")
    photos, queries = read_capture(scene / "map").photos, read_queries(scene / "queries")
    for photo in photos:
        shutil.copyfile(photo.path, folder / photo.name)
    camera = photos[0].camera if args.calibrated else None
    known = Positions({f.name: f.cam_from_world.centre for f in photos}, False, "the model")
    alignment = align_to_cameras(build(folder, name, args, camera=camera), known, None, print)
    row = {"median residual cm": 100 * np.median(list(alignment.residuals.values()))}
    sites = {"recovered": alignment.site, "posed": build(scene / "map", f"{name}-posed", args)}
    for label, site in sites.items():
        localizer = Localizer(site)
        figures = score(queries, [localizer.localize(q.path, q.camera) for q in queries])
        row[f"{label} answers"] = f"{figures['answered']} of {len(queries)}"
        row[f"{label} cm"] = figures["median_cm"] or np.inf
    return row | {"ratio": row["recovered cm"] / row["posed cm"]}


CASES = {
    **dict.fromkeys(["south-building", "drone", "sacre-coeur", "can.mp4"], recovery),
    "held-out": held_out,
    **dict.fromkeys(["fountain", "castle"], aligned),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--preset", default="default")
    parser.add_argument("--no-build", action="store_true", help="stop captures at their poses")
    parser.add_argument("--calibrated", action="store_true", help="give scenes their camera")
    args = parser.parse_args()
    for name in args.only:
        row = CASES[name](name, args)
        print_table(["case", *row], [[name, *row.values()]])


if __name__ == "__main__":
    main()
