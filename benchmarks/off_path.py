"""The splat from where no mapping camera stood, and whether its trust marks what is wrong.

    python benchmarks/off_path.py DATA OUT [--rooms 12] [--scenes castle] [--no-stereo]

DATA holds scenes/. Maps and their stages are kept in OUT and used again, so empty it
after a change. Settings were chosen with room 11, fountain-wide and castle.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from calibration import CAMERA, MAPPING_PHOTOS
from tables import print_table
from wide import along, low, near, poses_of

from wheresplat import Localizer, Map, Renderer
from wheresplat.evaluation.image_metrics import ImageMetrics, mean_fidelity
from wheresplat.evaluation.poses import read_queries, score
from wheresplat.io.photos import read_photo
from wheresplat.maps.container import read_container
from wheresplat.splats import render_surface
from wheresplat_mapping import BuildOptions, build_map
from wheresplat_mapping.options import TrainingOptions
from wheresplat_mapping.synthetic import Room, write_scene
from wheresplat_mapping.training import Trained

RIGHT, FLOATING = 0.02, 0.1  # of the true depth: within, and in front by more
TRUSTED = 0.5
# In castle's upper half, only the sky is this bright in its green. Training's rule is not used.
CASTLE_SKY = 170


def built(capture, name, args):
    """The map, and its Gaussians' trust."""
    name += "-no-stereo" * args.no_stereo
    path, work = args.out / f"{name}.wsmap", args.out / f"{name}.work"
    if not path.exists():
        training = TrainingOptions(stereo=not args.no_stereo)
        build_map(capture, path, BuildOptions(features="xfeat", work=work, training=training))
    return Map.load(path), Trained.unpack(read_container(work / "splat.stage")[0]).trust


def surface(site, trust, camera, cam_from_world):
    """Each pixel's depth, and whether it is trusted."""
    drawn = render_surface(site.gaussians, camera, site.to_map(cam_from_world), trust[:, None])
    return drawn.depth.numpy() * site.world_from_map.scale, drawn.extra[0].numpy() > TRUSTED


def percent(mask):
    return 100 * float(np.mean(mask))


def room_figures(site, trust, room, poses):
    renderer, decibels, errors, trusted = Renderer(site, device="cpu"), [], [], []
    for pose in poses:
        difference = renderer.colour(CAMERA, pose) - room.photograph(CAMERA, pose).astype(float)
        decibels.append(-10 * np.log10(np.square(difference / 255).mean()))
        depth, marked = surface(site, trust, CAMERA, pose)
        errors.append(np.where(depth > 0, depth / room.depth(CAMERA, pose) - 1, np.inf))
        trusted.append(marked)
    errors, trusted = np.array(errors), np.array(trusted)
    right, floating = np.abs(errors) < RIGHT, errors < -FLOATING
    masks = right, floating, trusted, right[trusted], floating[trusted]
    return float(np.mean(decibels)), *map(percent, masks)


def room_rows(seed, args):
    room, folder = Room(seed), args.out / f"room-{seed}"
    if not folder.exists():
        write_scene(folder, room, CAMERA, room.mapping_poses(MAPPING_PHOTOS), [])
    site, trust = built(folder / "map", folder.name, args)
    for place in (low, near, along):
        yield seed, place.__name__, *room_figures(site, trust, room, poses_of(room, place))


def castle_sky(query):
    green = read_photo(query.path, colour=True).pixels[: query.camera.height // 2, :, 1]
    return np.logical_and.accumulate(green > CASTLE_SKY)  # down from the top


def scene_figures(site, trust, scene):
    queries, metrics = read_queries(scene / "queries"), ImageMetrics(site, torch.device("cpu"))
    fidelity = mean_fidelity([metrics.compare(q.path, q.camera, q.cam_from_world) for q in queries])
    drawn = [surface(site, trust, q.camera.without_distortion(), q.cam_from_world) for q in queries]
    trusted, sky = float(np.mean([percent(marked) for _, marked in drawn])), ""
    if scene.name == "castle":
        skies = map(castle_sky, queries)
        depths = [d[: len(mask)][mask] for (d, _), mask in zip(drawn, skies, strict=True)]
        sky = percent(np.concatenate(depths) > 0)
    localizer = Localizer(site)
    poses = score(queries, [localizer.localize(q.path, q.camera) for q in queries])
    answers = f"{poses['answered']} of {len(queries)}", poses["wrong"], poses["median_cm"]
    return fidelity["psnr_db"], 100 * fidelity["seen_share"], trusted, sky, *answers


def scene_row(name, args):
    scene = args.data / "scenes" / name
    return name, *scene_figures(*built(scene / "map", name, args), scene)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--rooms", type=int, nargs="*", default=[11, 12])
    parser.add_argument("--scenes", nargs="*", default=["fountain-wide", "castle", "kitchen"])
    parser.add_argument("--no-stereo", action="store_true")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    shares = "right %", "floating %", "trusted %", "of it right %", "of it floating %"
    rows = (row for seed in args.rooms for row in room_rows(seed, args))
    print_table(("room", "view", "PSNR", *shares), rows)
    header = "scene", "PSNR", "on %", "trusted %", "sky as surface %", "answered", "wrong", "cm"
    print_table(header, (scene_row(name, args) for name in args.scenes))


if __name__ == "__main__":
    main()
