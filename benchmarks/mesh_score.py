"""How well the mesh of a generated room's map matches the surface that its photos see.

    python benchmarks/mesh_score.py MAP [--photos 60] [--camera "PINHOLE 640 480 525 525 320 240"]

MAP is one of Room(0), from `mapping_poses(photos)` through that camera.
"""

import argparse
import time

import numpy as np
import trimesh
from scipy.spatial import KDTree
from tables import print_table

from wheresplat import Camera, Map
from wheresplat.geometry.picture import pixel_centres
from wheresplat_mapping.mesh import make_mesh
from wheresplat_mapping.mesh.volume import cell_keys
from wheresplat_mapping.synthetic import Room

TOLERANCE = 0.02  # metres
SPACING = 0.005  # metres, of the points that stand for a surface; their gaps can only lower a score
SCORED = 200_000  # points on each surface


def f_score(site, room, camera, poses):
    """Precision, recall and F-score at 2 cm, by area, of the map's default mesh."""
    return score_mesh(make_mesh(site), observed_surface(room, camera, poses))


def observed_surface(room, camera, poses):
    """The true point behind every pixel of the photos, thinned to one in each small cube."""
    pixels = pixel_centres(camera.width, camera.height)
    rays, views = camera.unproject(pixels), []
    for pose in poses:
        depth = room.depth(camera, pose)
        views.append(pose.inverse().apply((rays * depth[..., None])[np.isfinite(depth)]))
    return thinned(np.vstack(views), SPACING)


def score_mesh(mesh, truth):
    """All of the mesh counts against precision, whether or not a photo sees it."""
    shape = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
    drawn = trimesh.sample.sample_surface(shape, int(shape.area / SPACING**2), seed=0)[0]
    # Thinned further, so that what is seen from afar or seldom weighs as much as the rest.
    even = np.random.default_rng(0).permutation(thinned(truth, TOLERANCE))
    precision, recall = share_near(drawn[:SCORED], truth), share_near(even[:SCORED], drawn)
    return precision, recall, 2 * precision * recall / max(precision + recall, 1e-9)


def thinned(points, cell):
    return points[np.unique(cell_keys(np.floor(points / cell)), return_index=True)[1]]


def share_near(points, others):
    tree = KDTree(others, balanced_tree=False, compact_nodes=False)
    return float(np.isfinite(tree.query(points, distance_upper_bound=TOLERANCE)[0]).mean())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("map", type=Map.load)
    parser.add_argument("--photos", type=int, default=60)
    parser.add_argument("--camera", type=Camera.parse, default="PINHOLE 640 480 525 525 320 240")
    given, room = parser.parse_args(), Room(0)
    started = time.perf_counter()
    mesh = make_mesh(given.map)
    seconds = time.perf_counter() - started
    truth = observed_surface(room, given.camera, room.mapping_poses(given.photos))
    print_table(
        ["voxel, cm", "triangles", "meshing, s", "precision", "recall", "F-score at 2 cm"],
        [[100 * mesh.voxel, len(mesh.faces), seconds, *score_mesh(mesh, truth)]],
    )


if __name__ == "__main__":
    main()
