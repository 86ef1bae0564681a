"""Kill a build again and again, and check that the old map survives and that the build resumes.

    python benchmarks/kills.py [--kills 10] [--seed 0]

The capture is a generated video. Half of the kills come at a random moment, and half while a random
one of the build's files is being written. The exit status is 1 if anything was lost or differs.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
from tables import print_table

from wheresplat import Camera
from wheresplat_mapping.synthetic import Room

OLD = b"the old map"
# SIGPROF, like SIGKILL, allows no cleaning up, and it counts CPU time, whatever else is running.
BUILD = """
import itertools, os, signal, sys
from wheresplat_cli.main import main
seconds, last, writes = float(sys.argv[1]), int(sys.argv[2]), itertools.count(1)
os.fsync = lambda _: next(writes) == last and os.kill(os.getpid(), signal.SIGKILL)
signal.setitimer(signal.ITIMER_PROF, seconds)
main(["build", "walk.mp4", "-o", sys.argv[3], "--preset", "fast", "--features", "sift"])
"""


def build(folder, output, seconds=0, write=0):
    """Whether it was killed, and its last line of progress."""
    command = [sys.executable, "-c", BUILD, str(seconds), str(write), output]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode > 0:
        sys.exit(done.stderr)
    return done.returncode < 0, done.stderr.strip().rpartition("\n")[2][:40]


def film(path):
    room, camera = Room(0), Camera.pinhole(320, 240, 270, 270, 160, 120)
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 10, (320, 240))
    for pose in room.mapping_poses(6, 0.12):
        video.write(room.photograph(camera, pose)[..., ::-1])
    video.release()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rng, rows = random.Random(args.seed), []
    with tempfile.TemporaryDirectory() as name:
        folder, output = Path(name), Path(name, "killed.wsmap")
        film(folder / "walk.mp4")
        started = os.times()
        build(folder, "whole.wsmap")
        seconds = sum(os.times()[2:4]) - sum(started[2:4])
        whole, kills = (folder / "whole.wsmap").read_bytes(), 0
        output.write_bytes(OLD)
        while True:
            moments = [
                {"seconds": round(rng.uniform(0.2, 1) * seconds, 2)},
                {"write": rng.randint(1, 4)},
            ]
            moment = moments[kills % 2] if kills < args.kills else {}
            killed, stage = build(folder, output.name, **moment)
            kills, found = kills + 1, output.read_bytes()
            state = (
                "the same as unbroken"
                if found == whole
                else "old"
                if killed and found == OLD
                else "WRONG"
            )
            rows.append([moment or "none", stage if killed else "finished", state])
            if not moment:
                break
            output.write_bytes(OLD)
        litter = [path.name for path in folder.iterdir() if path.name.startswith(".")]
    print_table(["Kill", "Last progress", "The map afterwards"], rows)
    print(f"Files left behind: {len(litter)}")
    sys.exit(bool(litter) or any(row[2] == "WRONG" for row in rows))


if __name__ == "__main__":
    main()
