"""The time of an answer, a tracked frame and a refusal, on the maps that scenes.py left in OUT.

    python benchmarks/speed.py SCENES OUT [--only kitchen] [--avx2] [--device cuda]

Each is the median over three rounds, from encoded bytes to the result. A frame is tracked from its
true pose moved by half a degree and by 1% of the viewing distance, as in a hand-held 30 Hz video.
The last row is a generated room, whose strangers are rooms of the same materials and furniture.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
from tables import print_table

# Each library reads its own when it is imported.
AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "",
    "FAISS_OPT_LEVEL": "avx2",
    "FAISS_SIMD_LEVEL": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
}
ROUNDS, STRANGERS = 3, 30
ROOM, LOOK_ALIKES = 11, (12, 13, 14)
STEP_DEGREES, STEP_SHARE = 0.5, 0.01


def timed(localizer, calls):
    """The median ms, and the last round's results."""
    seconds = []
    for _ in range(ROUNDS):
        results = []
        for data, camera, previous in calls:
            start = time.perf_counter()
            results.append(localizer.localize(data, camera, previous=previous))
            seconds.append(time.perf_counter() - start)
    return 1000 * float(np.median(seconds)), results


def a_step_away(site, cam_from_world, rng):
    from wheresplat import Pose

    turn, shift = (v / np.linalg.norm(v) for v in rng.normal(size=(2, 3)))
    quaternion = [1, *turn * np.radians(STEP_DEGREES) / 2]
    step = Pose.from_quaternion(quaternion, shift * STEP_SHARE * site.world_from_map.scale)
    return step @ cam_from_world


def measure(path, queries, strangers, device):
    """Queries are (bytes, camera, true pose), and strangers (bytes, camera)."""
    from wheresplat import Localized, Localizer, Map

    localizer, rng = Localizer(Map.load(path), device=device), np.random.default_rng(0)
    localizer.warm_up()
    whole = timed(localizer, [(data, camera, None) for data, camera, _ in queries])[0]
    moved = [(*query[:2], a_step_away(localizer.map, query[2], rng)) for query in queries]
    tracked, results = timed(localizer, moved)
    share = np.mean([isinstance(result, Localized) and result.tracked for result in results])
    refusal, results = timed(localizer, [(*stranger, None) for stranger in strangers])
    answered = sum(isinstance(result, Localized) for result in results)
    return whole, tracked, tracked / whole, f"{share:.0%}", refusal, refusal / whole, answered


def generated(out):
    import cv2
    from calibration import CAMERA, room_map

    from wheresplat_mapping.synthetic import Room

    def photos(seed, count):
        room = Room(seed)
        for pose in room.query_poses(count):
            pixels = room.photograph(CAMERA, pose)[..., ::-1]
            yield cv2.imencode(".jpg", pixels)[1].tobytes(), CAMERA, pose

    count = STRANGERS // len(LOOK_ALIKES)
    strangers = [photo[:2] for seed in LOOK_ALIKES for photo in photos(seed, count)]
    return room_map(ROOM, out), list(photos(ROOM, STRANGERS)), strangers


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--only", nargs="+", metavar="SCENE", help="`room` is the generated one")
    parser.add_argument("--overlap", nargs="+", default=[], help="scenes that show one place")
    parser.add_argument("--avx2", action="store_true", help="use no wider instructions")
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()
    os.environ.update(AVX2 if args.avx2 else {})
    from wheresplat.evaluation.poses import read_queries

    photos = {
        path.parent.name: [
            (q.path.read_bytes(), q.camera, q.cam_from_world) for q in read_queries(path)
        ]
        for path in sorted(args.scenes.glob("*/queries"))
    }

    def row(name):
        if name == "room":
            return [name, *measure(*generated(args.out), args.device)]
        same = args.overlap if name in args.overlap else [name]
        others = [photo[:2] for scene in photos if scene not in same for photo in photos[scene]]
        strangers = others[:: max(1, len(others) // STRANGERS)]
        path = args.out / f"{name}-xfeat-0.wsmap"
        return [name, *measure(path, photos[name], strangers, args.device)]

    header = "answer ms", "tracked ms", "ratio", "tracked", "refusal ms", "ratio", "not refused"
    print_table(["scene", *header], map(row, args.only or [*photos, "room"]))


if __name__ == "__main__":
    main()
