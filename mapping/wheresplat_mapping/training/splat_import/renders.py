"""Renders of a splat, to stand in for photos that the user does not have."""

from pathlib import Path

import torch
from PIL import Image

from wheresplat.geometry import Camera
from wheresplat.splats import render
from wheresplat_mapping.capture.formats.splat import Splat
from wheresplat_mapping.capture.listing import Entry, Listing
from wheresplat_mapping.capture.model import Capture, PosedPhoto
from wheresplat_mapping.options import SplatImportOptions
from wheresplat_mapping.progress import Progress, reported
from wheresplat_mapping.training.splat_import.checks import check_cameras
from wheresplat_mapping.training.splat_import.viewpoints import CAMERA, choose_viewpoints
from wheresplat_mapping.training.splat_import.visibility import pinhole_within

MAX_AREA = 2_000_000  # pixels
UNSTATED_SIZE = 800, 800  # Blender's transforms.json gives no size, and this is its usual one


@torch.no_grad()
def render_capture(
    splat: Splat,
    listing: Listing | None,
    camera: Camera | None,
    options: SplatImportOptions,
    scratch: Path,
    progress: Progress,
) -> Capture:
    """From the listed cameras, or else from viewpoints chosen to cover the splat."""
    if listing:
        entries = sorted(listing.entries, key=lambda entry: entry.name)
        notes = (*listing.notes, f"rendering the {len(entries)} views in {listing.source}")
    else:
        entries = _chosen(splat, camera or CAMERA, options, progress)
        notes = (f"rendering {len(entries)} views of {splat.path}, which came with no cameras",)
    cameras = [
        e.camera if isinstance(e.camera, Camera) else e.camera(*UNSTATED_SIZE) for e in entries
    ]
    poses = [splat.world_from_splat.inverse().move_camera(e.cam_from_world) for e in entries]
    if listing:
        check_cameras(splat, listing.source, cameras, poses)
    cameras = [pinhole_within(own, MAX_AREA) for own in cameras]
    folder, photos = scratch / ".renders", []
    folder.mkdir(parents=True, exist_ok=True)
    for view, entry in enumerate(reported(entries, "Rendering the splat", progress)):
        drawn = render(splat.gaussians, cameras[view], poses[view])
        planes = torch.cat([drawn.colour, drawn.alpha[None]]).clamp(0, 1)
        path = folder / f"{view:06}.png"  # not by name, which could lead out of the folder
        pixels = (255 * planes).round().byte().permute(1, 2, 0).contiguous().numpy()
        Image.fromarray(pixels).save(path, compress_level=1)
        photos.append(PosedPhoto(entry.name, path, cameras[view], entry.cam_from_world))
    return Capture(tuple(photos), notes).with_splat(splat)


def _chosen(
    splat: Splat, camera: Camera, options: SplatImportOptions, progress: Progress
) -> list[Entry]:
    poses = choose_viewpoints(splat, camera, options, progress)
    return [
        Entry(f"render_{view:04}.png", camera, splat.world_from_splat.move_camera(pose))
        for view, pose in enumerate(poses)
    ]
