"""How often the true pose lies inside the covariance's 95% bound, on generated rooms.

    python benchmarks/calibration.py OUT

Each query gets its own blur, exposure and sensor noise. Maps are kept in OUT, and reused.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
from tables import print_table

from wheresplat import Camera, Localizer, Map
from wheresplat.evaluation.poses import KnownQuery, score
from wheresplat_mapping import BuildOptions, build_map
from wheresplat_mapping.synthetic import Room, write_scene

CAMERA = Camera.pinhole(640, 480, 510, 510, 320, 240)
ROOMS = (11, 12, 13)
MAPPING_PHOTOS, QUERIES = 48, 170


def degrade(pixels, rng):
    """Up to 1.5 px of defocus, 7 px of motion, a stop of exposure and 6 grey levels of noise."""
    streak = np.zeros((15, 15), np.float32)
    angle, length = rng.uniform(0, np.pi), rng.uniform(0, 7)
    for along in np.linspace(-length / 2, length / 2, 16):
        streak[round(7 + along * np.sin(angle)), round(7 + along * np.cos(angle))] += 1
    streak += streak[::-1, ::-1]  # symmetric, so that it shifts nothing
    blurred = cv2.filter2D(pixels.astype(np.float32), -1, streak / streak.sum())
    blurred = cv2.GaussianBlur(blurred, (0, 0), rng.uniform(0.1, 1.5))
    noisy = blurred * 2 ** rng.uniform(-0.7, 0.3) + rng.normal(0, rng.uniform(1, 6), blurred.shape)
    return noisy.clip(0, 255).round().astype(np.uint8)


def room_map(seed, out):
    if not (path := out / f"room-{seed}.wsmap").exists():
        room = Room(seed)
        write_scene(out / f"room-{seed}", room, CAMERA, room.mapping_poses(MAPPING_PHOTOS), [])
        build_map(out / f"room-{seed}/map", path, BuildOptions(features="xfeat", units="metres"))
    return path


def localize_in_room(seed, out):
    room, rng = Room(seed), np.random.default_rng(seed)
    localizer = Localizer(Map.load(room_map(seed, out)))
    poses = room.query_poses(QUERIES, seed)
    results = [localizer.localize(degrade(room.photograph(CAMERA, p), rng), CAMERA) for p in poses]
    return [KnownQuery("", Path(), CAMERA, pose) for pose in poses], results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    runs = {f"room {seed}": localize_in_room(seed, out) for seed in ROOMS}
    runs["all"] = [
        [item for part in parts for item in part] for parts in zip(*runs.values(), strict=True)
    ]
    keys = "queries", "answered", "wrong", "median_cm", "median_deg", "within_95_bound"
    print_table(
        ["scene", *keys], [[name, *map(score(*run).get, keys)] for name, run in runs.items()]
    )


if __name__ == "__main__":
    main()
