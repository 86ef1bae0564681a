"""What refinement adds, on the maps that scenes.py left in OUT.

    python benchmarks/ablation.py SCENES OUT [--every 4]

The baseline follows GSplatLoc (Sidorov et al. 2024): render once at PnP's pose, then take 250 Adam
steps on the RGB error of that render warped into the photo. It runs at half resolution.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from scipy.spatial.transform import Rotation
from tables import print_table

from wheresplat import Localized, Localizer, Map, Pose
from wheresplat.evaluation.poses import read_queries
from wheresplat.geometry.picture import prepare
from wheresplat.io.photos import read_photo
from wheresplat.splats import render

STEPS, RATE = 250, 5e-4


def adam_warp(site, query, cam_from_world):
    picture = prepare(read_photo(query.path, colour=True).pixels, query.camera, 0.5)
    camera, start = picture.camera, site.to_map(cam_from_world)
    drawn = render(site.gaussians, camera, start)
    y, x = torch.nonzero((drawn.alpha > 0.8) & torch.from_numpy(picture.valid)).T
    rays = camera.unproject(torch.stack([x, y], 1).numpy() + 0.5)
    points, colours = torch.from_numpy(rays).float().T * drawn.depth[y, x], drawn.colour[:, y, x]
    photo = torch.from_numpy(picture.pixels).permute(2, 0, 1)[None].contiguous() / 255
    to_grid = np.diag([2 / camera.width, 2 / camera.height, 1]) @ camera.matrix
    to_grid, change = torch.from_numpy(to_grid).float(), torch.zeros(2, 3, requires_grad=True)
    optimizer = torch.optim.Adam([change], RATE)
    for _ in range(STEPS):
        turn = torch.linalg.matrix_exp(torch.linalg.cross(torch.eye(3), change[:1]))
        projected = to_grid @ turn @ points + to_grid @ change[1:].T
        grid = (projected[:2] / projected[2] - 1).T[None, None]
        seen = F.grid_sample(photo, grid, padding_mode="border", align_corners=False)[0, :, 0]
        optimizer.zero_grad()
        F.mse_loss(seen, colours).backward()
        optimizer.step()
    turn, shift = change.detach().double().numpy()
    step = Pose(Rotation.from_rotvec(turn).as_matrix(), shift)
    return site.to_world(step @ start)


def errors(localizer, query):
    result = localizer.localize(query.path, query.camera)
    if not isinstance(result, Localized):
        return [np.inf] * 3
    first = result.unrefined_cam_from_world
    poses = first, adam_warp(localizer.map, query, first), result.cam_from_world
    return [100 * pose.distance_to(query.cam_from_world) for pose in poses]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--every", type=int, default=1, help="thin scenes of over 20 queries")
    args, rows = parser.parse_args(), []
    for folder in sorted(args.scenes.glob("*/queries")):
        localizer = Localizer(Map.load(args.out / f"{folder.parent.name}-xfeat-0.wsmap"))
        queries = read_queries(folder)
        queries = queries[:: args.every] if len(queries) > 20 else queries
        medians = np.median([errors(localizer, query) for query in queries], axis=0)
        rows.append([folder.parent.name, len(queries), *medians])
    print_table(["scene", "queries", "PnP cm", "then Adam warp", "then ours"], rows)


if __name__ == "__main__":
    main()
