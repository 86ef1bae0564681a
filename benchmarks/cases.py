"""Refusals and unusual cameras, on the maps that scenes.py left in OUT.

    python benchmarks/cases.py SCENES OUT [--overlap castle fountain] [--only kitchen]

Each cell is "answered/asked", with the wrong answers in brackets if there are any. A scene's
`beyond` folder, laid out like its queries, holds photos of mostly unmapped parts.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation
from tables import print_table

from wheresplat import Camera, Localized, Localizer, Map, Pose
from wheresplat.evaluation.poses import read_queries, score
from wheresplat.geometry.undistort import undistort
from wheresplat.io.photos import read_photo


def pixels_of(query):
    return read_photo(query.path, colour=False).pixels


def mirrored(query):
    pixels, camera, _ = undistort(pixels_of(query), query.camera)
    fx, fy, cx, cy = camera.params
    return pixels[:, ::-1], replace(camera, params=(fx, fy, camera.width - cx, cy))


def turned(query, degrees):
    """The photo rolled on a black canvas that holds all of it, with its camera and true pose."""
    pixels, camera, _ = undistort(pixels_of(query), query.camera)
    roll = Rotation.from_euler("z", degrees, degrees=True).as_matrix()
    focal = camera.focal.mean()
    corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * (camera.width, camera.height)
    reach = (camera.unproject(corners) @ roll.T)[:, :2] * focal
    size = np.ptp(reach, axis=0).round().astype(int).tolist()
    canvas = Camera.pinhole(*size, focal, focal, *-reach.min(0))
    warp = (canvas.matrix @ roll @ np.linalg.inv(camera.matrix))[:2]
    warp[:, 2] += warp[:, :2] @ [0.5, 0.5] - 0.5  # OpenCV's first centre is at 0
    pose = Pose(roll, np.zeros(3)) @ query.cam_from_world
    return cv2.warpAffine(pixels, warp, size, flags=cv2.INTER_CUBIC), canvas, pose


def tally(queries, results):
    figures = score(queries, results)
    wrong = f" ({figures['wrong']} wrong)" if figures["wrong"] else ""
    return f"{figures['answered']}/{figures['queries']}{wrong}"


def refusals(localizer, scene, strangers):
    own = read_queries(scene / "queries")
    foreign = [localizer.localize(query.path, query.camera) for query in strangers]
    beyond = read_queries(scene / "beyond") if (scene / "beyond").is_dir() else []
    return [
        tally(strangers, foreign) if strangers else "",
        tally(own, [localizer.localize(*mirrored(query)) for query in own]),
        tally(beyond, [localizer.localize(q.path, q.camera) for q in beyond]) if beyond else "",
        score(strangers, foreign)["median_ms"]["total"] if strangers else "",
    ]


def cameras(localizer, scene):
    queries, cells = read_queries(scene / "queries"), []
    for degrees in (45, 90, 180):
        views = [turned(query, degrees) for query in queries]
        truth = [replace(q, cam_from_world=view[2]) for q, view in zip(queries, views, strict=True)]
        cells.append(tally(truth, [localizer.localize(*view[:2]) for view in views]))
    results = [localizer.localize(query.path) for query in queries]
    focal_errors = [
        abs(result.camera.focal.mean() / query.camera.focal.mean() - 1)
        if isinstance(result, Localized)
        else np.inf
        for query, result in zip(queries, results, strict=True)
    ]
    figures = score(queries, results)
    cells += [tally(queries, results), 100 * np.median(focal_errors), figures["median_cm"]]
    misled = [localizer.localize(query.path, zoomed(query.camera, 4 / 3)) for query in queries]
    return [*cells, tally(queries, misled), score(queries, misled)["median_cm"]]


def zoomed(camera, factor):
    names = list(camera.lens.terms)
    scales = [factor if name.startswith("f") else 1 for name in names]
    return replace(camera, params=np.multiply(camera.params, scales))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--overlap", nargs="+", default=[], help="scenes that show one place")
    parser.add_argument("--only", nargs="+", metavar="SCENE")
    parser.add_argument("--table", choices=["refusals", "cameras"], help="only this one")
    args = parser.parse_args()
    scenes = [path.parent for path in sorted(args.scenes.glob("*/queries"))]
    refused, answered = [], []
    for scene in [scene for scene in scenes if not args.only or scene.name in args.only]:
        localizer = Localizer(Map.load(args.out / f"{scene.name}-xfeat-0.wsmap"))
        same = args.overlap if scene.name in args.overlap else [scene.name]
        strangers = [q for s in scenes if s.name not in same for q in read_queries(s / "queries")]
        if args.table != "cameras":
            refused.append([scene.name, *refusals(localizer, scene, strangers)])
        if args.table != "refusals":
            answered.append([scene.name, *cameras(localizer, scene)])
    if refused:
        print_table(["map", "other scenes", "mirrored", "beyond", "ms to refuse"], refused)
    if answered:
        header = ["turned 45", "90", "180", "no camera", "focal error %", "cm", "focal 4/3", "cm"]
        print_table(["scene", *header], answered)


if __name__ == "__main__":
    main()
