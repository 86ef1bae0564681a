"""What each part of the splat is worth: the same build with it and without it.

    python benchmarks/splats.py DATA OUT [--only room statue]

DATA holds scenes/ and captures/. Maps and their stages are kept in OUT and used again, so empty it
after a change.
"""

import argparse
import math
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from mesh_score import f_score
from surfaces import room_errors, sensor_error, sky_cover
from tables import print_table

from wheresplat import Camera, Localized, Localizer, Map
from wheresplat.evaluation.image_metrics import ImageMetrics, mean_fidelity
from wheresplat.evaluation.poses import read_queries, score
from wheresplat_mapping import BuildOptions, build_map
from wheresplat_mapping.capture import read_capture, write_colmap_text
from wheresplat_mapping.options import CompactionOptions, TrainingOptions
from wheresplat_mapping.pipeline.inputs import prepare_capture
from wheresplat_mapping.synthetic import Room, write_scene

CAMERA = Camera.pinhole(640, 480, 525, 525, 320, 240)
BUILT_WITHOUT = {
    "": {},
    "normal consistency": {"training": TrainingOptions(normal_weight=0.0)},
    "multi-view losses": {"training": TrainingOptions(ncc_weight=0.0, round_trip_weight=0.0)},
    "appearance": {"training": TrainingOptions(varied_light=math.inf)},
    "saliency": {"compaction": CompactionOptions(by_saliency=False)},
}


def build(capture, name, args, off="", **options):
    """Builds of one name share the stages that their options leave alike."""
    path = args.out / f"{name}{off and ' without '}{off}.wsmap"
    if not path.exists():
        options |= {"work": args.out / f"{name}.work", **BUILT_WITHOUT[off]}
        build_map(capture, path, BuildOptions(features="xfeat", **options))
    return Map.load(path)


def posed(photos, folder):
    """A capture of only these photos and their poses."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for photo in photos:
        shutil.copy(photo.path, folder / "images")
    write_colmap_text(folder / "sparse/0", [replace(f, name=f.path.name) for f in photos])
    return folder


def generated(name, args):
    folder, room = args.out / name, Room(0)
    if not folder.exists():
        poses = room.mapping_poses(60), room.query_poses(40)
        write_scene(folder, room, CAMERA, *poses, changing=name == "changing")
    return folder


def localized(site, scene):
    localizer = Localizer(site)
    queries = read_queries(scene / "queries")
    found = score(queries, [localizer.localize(q.path, q.camera) for q in queries])
    wrong = f", {found['wrong']} WRONG" if found["wrong"] else ""
    return f"{found['answered']}/{len(queries)} at {found['median_cm'] or math.inf:.3g} cm{wrong}"


def fidelity(site, photos, split=False):
    metrics = ImageMetrics(site, torch.device("cpu"))
    found = [metrics.compare(p.path, p.camera, p.cam_from_world, split=split) for p in photos]
    return "{psnr_db:.1f} dB, SSIM {ssim:.3f}, on {seen_share:.0%}".format(**mean_fidelity(found))


def room(args):
    scene, truth = generated("steady", args), Room(0)
    for off in ("", "normal consistency", "multi-view losses"):
        site = build(scene / "map", "steady", args, off)
        depth, degrees = room_errors(site, truth, CAMERA, truth.query_poses(40))
        f = f_score(site, truth, CAMERA, truth.mapping_poses(60))[2]
        yield off, f"depth {depth:.2f}%, normals {degrees:.1f}, F {f:.3f}; {localized(site, scene)}"


def tum(args):
    camera = read_queries(args.data / "scenes/desk/queries")[0].camera
    photos = read_capture(args.data / "captures/tum-rgbd", camera).photos
    capture = posed(photos, args.out / "tum")
    for off in ("", "multi-view losses"):
        yield off, f"{sensor_error(build(capture, 'tum', args, off), photos):.2f}%"


def changing(args):
    scene = generated("changing", args)
    for off in ("", "appearance"):
        site = build(scene / "map", "changing", args, off)
        yield off, f"{localized(site, scene)}; {fidelity(site, read_queries(scene / 'queries'))}"


def sacre_coeur(args):
    photos = prepare_capture(args.data / "captures/sacre-coeur", args.out / "sacre").photos
    errors = []
    for n, held in enumerate(photos):
        capture = posed([f for f in photos if f is not held], args.out / f"sacre-{n}")
        site = build(capture, f"sacre-{n}", args)
        if isinstance(result := Localizer(site).localize(held.path), Localized):
            errors.append(result.cam_from_world.degrees_to(held.cam_from_world))
    yield "", f"{len(errors)}/{len(photos)}, degrees {np.sort(errors).round(2).tolist()}"


def statue(args):
    photos = prepare_capture(args.data / "captures/statue", args.out / "statue-poses").photos
    held = photos[1::4]
    capture = posed([photo for photo in photos if photo not in held], args.out / "statue")
    sites = {off: build(capture, "statue", args, off) for off in ("", "appearance")}
    for off, site in sites.items():
        cover = sky_cover(site, held)
        yield off, f"{fidelity(site, held, split=True)}; Gaussians cover {cover:.1%} of the sky"


def compact(args):
    scene = args.data / "scenes/kitchen"
    for off in ("", "saliency"):
        site = build(scene / "map", "compact", args, off, compact=True)
        size = (args.out / f"{site.name}.wsmap").stat().st_size / 1e6
        yield off, f"{size:.2f} MB; {localized(site, scene)}"


def shared(name, args):
    scene = args.data / "scenes" / name
    site = build(scene / "map", name, args)
    yield "", f"{localized(site, scene)}; {fidelity(site, read_queries(scene / 'queries'))}"


def best(name, args):
    scene = args.data / "scenes" / name
    site = build(scene / "map", f"{name}-best", args, preset="best")
    yield "", f"{localized(site, scene)}; {fidelity(site, read_queries(scene / 'queries'))}"


def main():
    cases = {f.__name__: f for f in (room, tum, changing, sacre_coeur, statue, compact)}
    for name in ("tsukuba", "fountain", "castle", "fox", "kitchen"):
        cases[name] = lambda args, name=name: shared(name, args)
        cases[f"{name}-best"] = lambda args, name=name: best(name, args)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--only", nargs="+", choices=cases, default=list(cases))
    args = parser.parse_args()
    rows = ([name, *row] for name in args.only for row in cases[name](args))
    print_table(["case", "without", "result"], rows)


if __name__ == "__main__":
    main()
