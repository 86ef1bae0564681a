"""Generated rooms, queried from where and when nobody mapped.

    python benchmarks/wide.py OUT [--rooms 12 13]

Each room is mapped from head height, looking across it. Maps and queries are kept in OUT. Settings
were chosen with room 11, and so it is not a default.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
from calibration import CAMERA, room_map
from tables import print_table

from wheresplat import Localizer, Map
from wheresplat.evaluation.poses import read_queries, score
from wheresplat_mapping.synthetic import Room, write_scene
from wheresplat_mapping.synthetic.room import look

QUERIES = 24
MIN_DEPTH = 0.35  # metres, or the camera is in the furniture


def low(rng, heading):
    """A robot's view."""
    return look(np.append(rng.uniform(-1.3, 1.3, 2), 0.3), heading, rng.uniform(0, 0.25), 0)


def near(rng, heading):
    """A third of the mapping distance from a wall."""
    centre = [1.8 * np.cos(heading), 1.4 * np.sin(heading), rng.uniform(1.1, 1.6)]
    return look(np.array(centre), heading, rng.uniform(-0.3, 0), 0)


def along(rng, heading):
    """Close to a wall, and looking along it."""
    turn = rng.choice([-1, 1]) * rng.uniform(0.9, 1.2)
    centre = near(rng, heading).centre
    return look(centre, heading + turn, rng.uniform(-0.3, 0), 0)


def poses_of(room, place):
    rng, poses = np.random.default_rng(0), []
    while len(poses) < QUERIES:
        pose = place(rng, rng.uniform(0, 2 * np.pi))
        if room.depth(CAMERA.resized(32, 24), pose).min() > MIN_DEPTH:
            poses.append(pose)
    return poses


def query_sets(seed, out):
    for name, place in {"low": low, "near": near, "along": along, "relit": None}.items():
        if not (folder := out / f"room-{seed}-{name}").exists():
            room, relit = Room(seed), place is None
            poses = room.query_poses(QUERIES) if relit else poses_of(room, place)
            write_scene(folder, room, CAMERA, room.mapping_poses(1), poses, changing=relit)
            shutil.rmtree(folder / "map")
        yield name, read_queries(folder / "queries")


def rows(seed, out):
    localizer = Localizer(Map.load(room_map(seed, out)))
    for name, queries in query_sets(seed, out):
        figures = score(queries, [localizer.localize(q.path, q.camera) for q in queries])
        yield seed, name, *map(figures.get, ("queries", "answered", "wrong", "median_cm"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--rooms", type=int, nargs="+", default=[12, 13])
    args = parser.parse_args()
    header = "room", "view", "queries", "answered", "wrong", "cm"
    print_table(header, (row for seed in args.rooms for row in rows(seed, args.out)))


if __name__ == "__main__":
    main()
