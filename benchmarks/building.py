"""A generated building: distinct rooms on a grid, with the first in the middle.

Rooms are either photographed, for `build`, or surveyed: ten photos give each 25,000 landmarks with
their own XFeat descriptors, placed by the ray caster's exact depth. All is cached in one folder.
"""

import itertools
import math
import shutil
from dataclasses import replace

import cv2
import numpy as np
import torch

from wheresplat import Camera, Pose
from wheresplat.evaluation.poses import read_queries
from wheresplat.features import make_extractor
from wheresplat.features.weights import load_weights
from wheresplat.geometry.viewpoints import Viewpoints, unit
from wheresplat.maps.parts import Keyframe, Landmarks, Observations
from wheresplat.splats import Gaussians
from wheresplat.splats.harmonics import constant_harmonics
from wheresplat_mapping.capture import PosedPhoto, write_colmap_text
from wheresplat_mapping.synthetic import Room, write_scene

CAMERA = Camera.pinhole(640, 480, 500, 500, 320, 240)
PITCH = np.array([6.8, 5.8, 0])  # metres between rooms: the largest, and its walls
PHOTOS = 100  # of a photographed room
FIRST_QUERIES, OTHER_QUERIES = 50, 5
SURVEY_PHOTOS, SURVEY_KEYPOINTS = 10, 2500
COVER_CELL = 7  # px between a surveyed room's Gaussians, which makes about 85,000
SAME_DEPTH = 0.01  # as a share of it
CELLS = sorted(itertools.product(range(-15, 16), repeat=2), key=lambda cell: math.hypot(*cell))


def in_building(room, cam_from_room):
    return cam_from_room @ Pose(np.eye(3), -PITCH * (*CELLS[room], 0))


def photographed(out, room):
    """The room's scene folder, in its own frame."""
    folder = out / f"rooms/{room:03}"
    if not (folder / "queries/truth.txt").exists():
        source = Room(room)
        queries = source.query_poses(OTHER_QUERIES if room else FIRST_QUERIES)
        write_scene(folder, source, CAMERA, source.mapping_poses(PHOTOS), queries)
    return folder


def queries_in(out, room):
    return [
        replace(query, cam_from_world=in_building(room, query.cam_from_world))
        for query in read_queries(photographed(out, room) / "queries")
    ]


def strangers(count):
    """Photos of a room that is in no building."""
    room = Room(len(CELLS))
    return [room.photograph(CAMERA, pose) for pose in room.query_poses(count)]


def capture(out, rooms):
    """A folder for `build`, with the photos of this many rooms."""
    folder, frames = out / f"capture-{rooms}", []
    if not (folder / "sparse/0/points3D.txt").exists():
        for room in range(rooms):
            images = folder / f"images/{room:03}"
            shutil.copytree(photographed(out, room) / "map/images", images, dirs_exist_ok=True)
            poses = Room(room).mapping_poses(PHOTOS)
            for path, pose in zip(sorted(images.iterdir()), poses, strict=True):
                frames.append(
                    PosedPhoto(f"{room:03}/{path.name}", path, CAMERA, in_building(room, pose))
                )
        write_colmap_text(folder / "sparse/0", frames)
    return folder


def surveyed(out, room):
    """Plain arrays in the building's frame. The first of the `points` are the landmarks."""
    path = out / f"surveys/{room:03}.npz"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(unfinished := path.with_name("unfinished.npz"), **_survey(room))
        unfinished.replace(path)
    with np.load(path) as arrays:
        return dict(arrays)


def _survey(room):
    source, extract = Room(room), make_extractor("xfeat", load_weights(None), torch.device("cpu"))
    local = source.mapping_poses(SURVEY_PHOTOS)
    poses = [in_building(room, pose) for pose in local]
    views = Viewpoints.of([CAMERA] * len(poses), poses)
    grid = np.mgrid[: CAMERA.width : COVER_CELL, : CAMERA.height : COVER_CELL].reshape(2, -1).T
    depths, jpegs, descriptors, keys, cover = [], [], [], [], []
    for view, pose in enumerate(local):
        photo, depth = source.photograph(CAMERA, pose), source.depth(CAMERA, pose)
        grey = cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY)
        found = extract(grey, SURVEY_KEYPOINTS)
        for samples, pixels, size in (keys, found.pixels, 1), (cover, grid + 0.5, COVER_CELL / 2):
            x, y = pixels.astype(int).T
            rays = views[view].rays(pixels)
            points = views[view].centres + rays * depth[y, x, None]
            sizes = size * depth[y, x] / CAMERA.focal[0]
            samples.append(np.column_stack([points, -unit(rays), photo[y, x] / 255, sizes]))
        depths.append(depth)
        descriptors.append(found.descriptors.half().numpy())
        jpegs.append(cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, 90])[1])
    samples, count = np.concatenate(keys + cover, dtype=np.float32), sum(map(len, keys))
    pixels, distances = views.project(samples[:count, None, :3])
    inside = ((pixels >= 0) & (pixels < (CAMERA.width, CAMERA.height))).all(2)
    x, y = np.moveaxis(np.where(inside[..., None], pixels, 0).astype(int), 2, 0)
    surface = np.array(depths)[np.arange(len(poses)), y, x]
    seen = inside & (np.abs(distances / surface - 1) < SAME_DEPTH)
    return {
        "points": samples[:, :3],
        "normals": samples[:count, 3:6],
        "colours": samples[:, 6:9].astype(np.float16),
        "deviations": samples[:, 9],
        "descriptors": np.concatenate(descriptors),
        "seen": seen,  # (landmarks, photos)
        "pixels": pixels[seen].astype(np.float32),
        "poses": np.array([pose.matrix for pose in poses]),
        "jpeg_sizes": np.array([len(jpeg) for jpeg in jpegs]),
        "jpeg_bytes": np.concatenate(jpegs),
    }


def enlarged(site, out, rooms):
    """The first room's built map, with surveyed rooms round it up to this many in all."""
    seen, keyframes = site.observations, site.keyframes
    views = Viewpoints.of([k.camera for k in keyframes], [k.cam_from_map for k in keyframes])
    misses = seen.pixels - views[seen.keyframes].project(site.points[seen.landmarks])[0]
    parts = [site, *(_room_map(site, r, surveyed(out, r), misses) for r in range(1, rooms))]

    def joined(section, **shifts):
        arrays = {}
        for name in vars(getattr(site, section)):
            starts = np.cumsum([0, *map(shifts.get(name, lambda _: 0), parts)]).tolist()
            pieces = [vars(getattr(part, section))[name] for part in parts]
            arrays[name] = np.concatenate([a + s for a, s in zip(pieces, starts, strict=False)])
        return arrays

    def landmarks(part):
        return len(part.landmarks.normals)

    gaussians = {
        name: torch.cat([part.gaussians.tensors()[name] for part in parts])
        for name in site.gaussians.tensors()
    }
    return replace(
        site,
        gaussians=Gaussians(**gaussians),
        field=torch.cat([part.field for part in parts]),
        trust=torch.cat([part.trust for part in parts]),
        landmarks=Landmarks(
            **joined("landmarks", gaussians=lambda part: len(part.gaussians), owners=landmarks)
        ),
        observations=Observations(
            **joined("observations", landmarks=landmarks, keyframes=lambda p: len(p.keyframes))
        ),
        keyframes=tuple(keyframe for part in parts for keyframe in part.keyframes),
    )


def _room_map(site, room, survey, misses):
    """In the built map's frame and proportions: each photo stands for several keyframes, and
    these share out its observations, which miss their landmarks as the built map's do."""
    map_from_world, repeats = site.world_from_map.inverse(), len(site.keyframes) // SURVEY_PHOTOS
    count, total = len(survey["descriptors"]), len(survey["points"])
    deviations = torch.from_numpy(survey["deviations"]) * map_from_world.scale
    gaussians = Gaussians(
        means=torch.from_numpy(map_from_world.apply(survey["points"])).float(),
        quaternions=torch.eye(4)[:1].repeat(total, 1),
        log_scales=deviations.log()[:, None].repeat(1, 3),
        opacity_logits=torch.full((total,), 3.0),
        harmonics=constant_harmonics(torch.from_numpy(survey["colours"]).float()),
        marker_logits=torch.zeros(total),
    ).with_harmonics(site.gaussians.harmonics.shape[1])
    gaussians = gaussians.with_lights(site.gaussians.lights.shape[1])
    rows = np.arange(count, dtype=np.int32)
    covariances = np.eye(3, dtype=np.float32) * deviations[:count, None, None].numpy() ** 2 / 100
    descriptors = unit(survey["descriptors"].astype(np.float32))
    landmarks, photos = np.array(np.nonzero(survey["seen"]), np.int32)
    share = len(site.observations.pixels) / (repeats * len(photos))
    rng = np.random.default_rng(room)
    kept, repeat = np.nonzero(rng.random((len(photos), repeats)) < share)
    jpegs = np.split(survey["jpeg_bytes"], survey["jpeg_sizes"].cumsum()[:-1])
    poses = [map_from_world.move_camera(Pose.from_matrix(matrix)) for matrix in survey["poses"]]
    return replace(
        site,
        gaussians=gaussians,
        field=site.field.new_zeros(total, site.field.shape[1]),  # only its size is true
        trust=torch.ones(total),
        landmarks=Landmarks(rows, survey["normals"], covariances, descriptors, rows),
        observations=Observations(
            landmarks[kept],
            (photos[kept] * repeats + repeat).astype(np.int32),
            survey["pixels"][kept] + rng.choice(misses, len(kept)).astype(np.float32),
        ),
        keyframes=tuple(
            Keyframe(f"{room:03}/{photo}-{n}.jpg", CAMERA, pose, jpeg, CAMERA)
            for photo, (pose, jpeg) in enumerate(zip(poses, map(bytes, jpegs), strict=True))
            for n in range(repeats)
        ),
    )
