"""Build maps from other tools' formats, and compare them with the plain builds.

    python benchmarks/inputs.py DATA OUT [CASE...]

DATA holds scenes/, captures/ and formats/. Maps and pictures go in OUT; one JSON line a case is
printed. The two cases that import kitchen start from the map that the case `kitchen` leaves there.
"""

import argparse
import json
import shutil
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from wheresplat import Camera, Localizer, Map, Pose
from wheresplat.evaluation.poses import read_queries, score
from wheresplat_mapping import BuildOptions, build_map
from wheresplat_mapping.capture import read_capture, write_colmap_text
from wheresplat_mapping.export import export_splat

SAME = Pose(np.eye(3), np.zeros(3))
WORLD_FROM_UTM = Pose(np.eye(3), -np.array([465_000.0, 5_249_000.0, 410.0]))
REPORTED = ("answered", "queries", "wrong", "median_cm", "median_deg", "recall_5cm_5deg")
CASES = [
    *("fox", "fox-transforms", "kitchen", "kitchen-utm", "kitchen-cameras", "kitchen-alone"),
    *("tum-rgbd", "inria", "supersplat.compressed"),
]


def prepare(case: str, data: Path, folder: Path) -> tuple[Path, Camera | None]:
    """What the user would give to `build`."""
    scene = data / "scenes" / case.partition("-")[0] / "map"
    match case:
        case "fox-transforms":
            shutil.copytree(scene / "images", folder / "images")
            shutil.copy(data / "formats/transforms/instant-ngp-fox.json", folder)
        case "kitchen-utm":
            shutil.copytree(scene / "images", folder / "images")
            photos = read_capture(scene).photos
            moved = (replace(f, cam_from_world=f.cam_from_world @ WORLD_FROM_UTM) for f in photos)
            write_colmap_text(folder / "sparse/0", moved)
        case "kitchen-cameras" | "kitchen-alone":
            written = export_splat(Map.load(folder.parent / "kitchen.wsmap"), folder / "splat.ply")
            if case == "kitchen-alone":
                written.cameras.unlink()
        case "tum-rgbd":
            camera = read_capture(data / "scenes/desk/map").photos[0].camera
            return data / "captures/tum-rgbd", camera
        case "inria" | "supersplat.compressed":
            return data / f"formats/splats/{case}.ply", None
        case _:
            return scene, None
    return folder, None


def evaluate(site: Map, folder: Path, world_from_own: Pose) -> dict[str, Any]:
    queries = [
        replace(query, cam_from_world=query.cam_from_world @ world_from_own)
        for query in read_queries(folder)
    ]
    localizer = Localizer(site)
    scores = score(queries, [localizer.localize(query.path, query.camera) for query in queries])
    return {name: scores[name] for name in REPORTED}


def against_gsplat(site: Map, ply: Path) -> float:
    """The PSNR of the map's first view, against plain blending of gsplat's reference projection.

    The file's columns are read here afresh, so that a mistake in the reader would show.
    """
    from gsplat.cuda import _torch_impl as reference

    body = ply.read_bytes().partition(b"end_header\n")[2]
    table = torch.frombuffer(bytearray(body), dtype=torch.float32).view(-1, 62)
    means, _, constant, rest, opacity, scales, turns = table.split([3, 3, 3, 45, 1, 3, 4], 1)
    keyframe = site.keyframes[0]
    camera = keyframe.camera.resized(160, 120)
    pose = site.to_world(keyframe.cam_from_map)
    view, matrix, centre = map(means.new_tensor, (pose.matrix, camera.matrix, pose.centre))
    covariances = reference._quat_scale_to_covar_preci(turns, scales.exp(), True, False)[0]
    radii, centres, depths, conics, _ = reference._fully_fused_projection(
        means, covariances, view[None], matrix[None], camera.width, camera.height
    )
    harmonics = torch.cat([constant[:, None], rest.view(-1, 3, 15).mT], 1)
    colours = (reference._spherical_harmonics(3, means - centre, harmonics) + 0.5).clamp_min(0)
    y, x = torch.from_numpy(np.indices((camera.height, camera.width)) + 0.5)
    image, clear = torch.zeros(*x.shape, 3), torch.ones(x.shape)
    for row in (row for row in depths[0].argsort().tolist() if radii[0, row].min() > 0):
        dx, dy, (a, b, c) = x - centres[0, row, 0], y - centres[0, row, 1], conics[0, row]
        alpha = opacity[row].sigmoid() * (-(a * dx * dx + c * dy * dy) / 2 - b * dx * dy).exp()
        alpha = alpha.clamp_max(0.999) * (alpha >= 1 / 255)
        image += (clear * alpha)[..., None] * colours[row]
        clear *= 1 - alpha
    ours = Localizer(site).render(camera, pose) / 255
    return float(-10 * np.log10(np.square(ours - image.clamp(0, 1).numpy()).mean()))


def save_renders(site: Map, path: Path) -> None:
    localizer, frame = Localizer(site), site.world_from_map
    views = [(k.camera, frame.move_camera(k.cam_from_map)) for k in site.keyframes[:8:2]]
    Image.fromarray(np.hstack([localizer.render(*view) for view in views])).save(path)


def run(case: str, data: Path, out: Path) -> dict[str, Any]:
    folder, notes = out / case, list[str]()
    shutil.rmtree(folder, ignore_errors=True)
    capture, camera = prepare(case, data, folder)
    start = time.perf_counter()
    site = build_map(capture, out / f"{case}.wsmap", BuildOptions(camera=camera), note=notes.append)
    row = {"case": case, "build_s": round(time.perf_counter() - start), "units": site.units}
    row["self_check"] = "{localized} of {views}".format(**site.record["check"])
    if capture.suffix == ".ply":
        save_renders(site, out / f"{case}.png")
        row |= {"psnr_against_gsplat": against_gsplat(site, capture)} if case == "inria" else {}
    else:
        scene = "desk" if case == "tum-rgbd" else case.partition("-")[0]
        world_from_own = WORLD_FROM_UTM if case == "kitchen-utm" else SAME
        row |= evaluate(site, data / "scenes" / scene / "queries", world_from_own)
    return {**row, "notes": notes}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"unknown cases: {', '.join(unknown)}")
    for name in arguments.cases or CASES:
        print(json.dumps(run(name, arguments.data, arguments.out)), flush=True)
