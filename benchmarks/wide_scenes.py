"""Write the scenes that wide.py measures.

    python benchmarks/wide_scenes.py DATA OUT BED [--only tuning room-12]

It takes the full real scenes' maps from scenes.py's OUT, for their depth. Queries are chosen by
geometry alone, and each set's novelty.txt has a line `name overlap degrees scale` for each.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
from calibration import CAMERA
from PIL import Image
from wide import HALVES
from wide_rooms import LAYOUTS, depth_view, draw_queries
from wide_splits import far_split

from wheresplat_mapping.capture import PosedPhoto, write_colmap_text
from wheresplat_mapping.synthetic import Room
from wheresplat_mapping.synthetic.changes import photograph_relit
from wheresplat_mapping.synthetic.scene import write_query_lists

QUERIES = 16
JPEG_QUALITY = 92


def emptied_images(folder):
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "images").mkdir(parents=True)
    return folder / "images"


def write_photos(folder, room, poses, *, relit=False):
    images, photos = emptied_images(folder), []
    for k, pose in enumerate(poses):
        pixels = photograph_relit(room, CAMERA, pose, k) if relit else room.photograph(CAMERA, pose)
        path = images / f"{folder.name}_{k:03}.jpg"
        Image.fromarray(pixels).save(path, quality=JPEG_QUALITY)
        photos.append(PosedPhoto(path.name, path, CAMERA, pose))
    return photos


def link_photos(folder, photos):
    images = emptied_images(folder)
    for photo in photos:
        (images / photo.name).symlink_to(photo.path.resolve())
    return photos


def write_lists(folder, queries, novelties):
    write_query_lists(folder, queries)
    pairs = zip(queries, novelties, strict=True)
    lines = (f"{q.name} {n.overlap:.3f} {n.degrees:.1f} {n.scale:.2f}\n" for q, n in pairs)
    (folder / "novelty.txt").write_text("".join(lines))


def write_room(bed, seed):
    room = Room(seed)
    for suffix, (walk, query_sets) in LAYOUTS.items():
        scene, poses = bed / f"room-{seed}{suffix}", walk(room)
        write_colmap_text(scene / "map/sparse/0", write_photos(scene / "map", room, poses))
        views = [depth_view(room, pose) for pose in poses]
        for name, query_set in query_sets.items():
            later = Room(seed, moved=True) if query_set.moved else room
            rng = np.random.default_rng([seed, *name.encode()])
            drawn = draw_queries(later, query_set, views, rng, QUERIES)
            poses, novelties = zip(*drawn, strict=True)
            queries = write_photos(scene / name, later, poses, relit=query_set.relit)
            write_lists(scene / name, queries, novelties)


def write_split(scene, source, full_map):
    mapping, chosen = far_split(source, full_map, QUERIES)
    write_colmap_text(scene / "map/sparse/0", link_photos(scene / "map", mapping))
    queries, novelties = zip(*chosen, strict=True)
    write_lists(scene / "far", link_photos(scene / "far", queries), novelties)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "data", "out", "bed":
        parser.add_argument(name, type=Path)
    places = [place for half in HALVES.values() for place in half]
    parser.add_argument("--only", nargs="+", choices=[*HALVES, *places], default=places)
    args = parser.parse_args()
    for place in (place for name in args.only for place in HALVES.get(name, [name])):
        if place.startswith("room-"):
            write_room(args.bed, int(place.removeprefix("room-")))
        else:
            full_map = args.out / f"{place}-xfeat-0.wsmap"
            write_split(args.bed / f"{place}-far", args.data / "scenes" / place, full_map)


if __name__ == "__main__":
    main()
