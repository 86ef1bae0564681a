"""Whether a splat is in the same frame as its photos or cameras."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch

from wheresplat.arrays import Floats, Mask
from wheresplat.errors import InputError
from wheresplat.geometry import Camera, Pose
from wheresplat.geometry.picture import resize
from wheresplat.splats import render
from wheresplat_mapping.capture.formats.splat import Splat
from wheresplat_mapping.capture.views import Photos
from wheresplat_mapping.training.splat_import.visibility import pinhole_within

SAMPLED_VIEWS = 16
SAMPLED_GAUSSIANS = 20_000
AREA = 80_000  # pixels at which renders are judged
SOLID_ALPHA = 0.5
MIN_COVER = 0.02  # of a picture
MAX_SLOPE = 100.0  # of a ray from the optical axis
MIN_FRAMED = 0.95  # of the Gaussians: training makes none where no camera looks
DETAIL_PX = 1.0, 4.0  # the blurs whose difference is compared
MIN_CORRELATION = 0.5
_ADVICE = (
    "They must be in one frame. Editors and nerfstudio move a splat: for nerfstudio's, "
    "put the run's dataparser_transforms.json beside it"
)


def check_photos(splat: Splat, photos: Photos) -> None:
    """Renders must show the photos' detail in the same places."""
    splat_from_world, scores = splat.world_from_splat.inverse(), []
    for view in _sample(len(photos), SAMPLED_VIEWS):
        picture = photos.grey(view)
        camera = pinhole_within(picture.camera, AREA)
        size = camera.width, camera.height
        pose = splat_from_world.move_camera(photos.posed[view].cam_from_world)
        drawn = render(splat.gaussians, camera, pose)
        shown = (drawn.alpha.numpy() > SOLID_ALPHA) & (
            resize(picture.valid.view(np.uint8), size) > 0
        )
        if shown.mean() > MIN_COVER:  # a cropped splat is absent from some views
            grey = cv2.cvtColor(
                drawn.colour.clamp(0, 1).permute(1, 2, 0).numpy(), cv2.COLOR_RGB2GRAY
            )
            photo = resize(picture.pixels, size).astype(np.float32) / 255
            scores.append(_correlation(np.asarray(grey), photo, shown))
    if not scores or np.median(scores) < MIN_CORRELATION:
        cause = (
            f"its renders correlate with them at {np.median(scores):.2f}, under {MIN_CORRELATION}"
            if scores
            else "it is not in their view"
        )
        raise InputError(f"{splat.path} does not line up with the photos: {cause}. {_ADVICE}")


def check_cameras(
    splat: Splat, source: Path, cameras: Sequence[Camera], poses: Sequence[Pose]
) -> None:
    """With no photos to compare, the cameras must frame the splat, and it must show in them."""
    solid = splat.gaussians.means[splat.gaussians.opacity_logits > 0]
    solid = solid if len(solid) else splat.gaussians.means
    points = solid[_sample(len(solid), SAMPLED_GAUSSIANS)].numpy()
    framed = np.zeros(len(points), bool)
    for camera, pose in zip(cameras, poses, strict=True):
        local = pose.apply(points)
        ahead = np.hypot(*local[:, :2].T) < min(camera.lens.max_radius, MAX_SLOPE) * local[:, 2]
        pixels = camera.project(local[ahead])
        framed[ahead] |= ((pixels > 0) & (pixels < (camera.width, camera.height))).all(1)
    renders = (
        render(splat.gaussians, pinhole_within(cameras[view], AREA), poses[view])
        for view in _sample(len(poses), SAMPLED_VIEWS)
    )
    cover = torch.stack([(drawn.alpha > SOLID_ALPHA).float().mean() for drawn in renders]).median()
    if framed.mean() < MIN_FRAMED:
        cause = f"only {framed.mean():.0%} of it is in view of any of them"
    elif cover < MIN_COVER:
        cause = f"it fills only {cover:.1%} of their pictures"
    else:
        return
    raise InputError(
        f"{splat.path} does not line up with the cameras in {source}: {cause}. {_ADVICE}"
    )


def _sample(count: int, most: int) -> list[int]:
    rows: list[int] = np.linspace(0, count - 1, min(count, most)).astype(int).tolist()
    return rows


def _correlation(a: Floats, b: Floats, shown: Mask) -> float:
    def detail(image: Floats) -> Floats:
        # Only over what is shown, or the edge of a cropped splat would count as detail.
        planes = np.dstack([image * shown, shown]).astype(np.float32)
        fine, coarse = (cv2.GaussianBlur(planes, (0, 0), blur)[shown] for blur in DETAIL_PX)
        return np.asarray(fine[:, 0] / fine[:, 1] - coarse[:, 0] / coarse[:, 1])

    a, b = detail(a), detail(b)
    return float(a @ b / (np.sqrt((a @ a) * (b @ b)) + 1e-12))
