"""A photo and its camera, brought to the scale of the map's keyframes."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from wheresplat.arrays import Floats, Mask, Pixels
from wheresplat.errors import InputError
from wheresplat.features.roll import upright_roll
from wheresplat.geometry import Camera, Pose
from wheresplat.geometry.camera import as_camera
from wheresplat.geometry.picture import Picture, prepare
from wheresplat.io.photos import MAX_SIDE, MIN_SIDE, Photo, decode_photo, read_photo
from wheresplat.kernels.patches import SIZE
from wheresplat.localize.hints import Numbers, read_gravity
from wheresplat.localize.pose.estimate import Estimate
from wheresplat.localize.pyramid import make_pyramid
from wheresplat.maps.map import Map

Image = bytes | str | PathLike[str] | Pixels

SAME_SCALE = 1.1  # a photo this close to the keyframes' scale is not resampled
MAX_AREA_RATIO = 1.6  # of the working picture to a keyframe
MIN_AREA_RATIO = 0.5
MAX_ENLARGEMENT = 2.5
TYPICAL_FOCAL = 0.9  # in units of the longer side


@dataclass(frozen=True)
class Scale:
    """Of a map's typical keyframe."""

    area: int  # px^2
    focal: float  # px

    @staticmethod
    def of(site: Map) -> "Scale":
        cameras = [keyframe.camera for keyframe in site.keyframes]
        area = int(np.median([camera.width * camera.height for camera in cameras]))
        return Scale(area, float(np.median([camera.focal for camera in cameras])))


@dataclass(frozen=True, eq=False)
class Upload:
    """The photo that a client sent, and what says how to read it, decoded and checked."""

    photo: Photo
    camera: Camera | None
    down: Floats | None
    valid: Mask | None

    @staticmethod
    def read(
        image: Image,
        camera: Camera | str | None,
        gravity: Numbers | None,
        mask: Image | Mask | None,
        min_area: int,
    ) -> "Upload":
        camera = None if camera is None else as_camera(camera)
        down = None if gravity is None else read_gravity(gravity)
        valid = None if mask is None else load_mask(mask)
        photo = load_photo(image, min_area)
        if valid is not None and photo.mirrored:
            valid = valid[:, ::-1]
        return Upload(photo, camera, down, valid)


@dataclass(frozen=True, eq=False)
class Query:
    picture: Picture
    camera: Camera  # of the photo as sent; only a first guess unless `calibrated`
    calibrated: bool
    exif_focal: bool  # whether that guess is EXIF's
    upright_degrees: float  # the anticlockwise roll most likely to make it upright

    @cached_property
    def pyramid(self) -> Pixels:
        return make_pyramid(self.picture.pixels)

    @cached_property
    def interior(self) -> Mask:
        """Where a whole patch fits."""
        return self.picture.interior(SIZE // 2 + 2)

    @cached_property
    def keypoints(self) -> dict[Hashable, Any]:
        """Those that attempts on the splat have found, which share them."""
        return {}

    def estimate(self, cam_from_map: Pose, sent: Camera | None = None) -> Estimate:
        """From this pose. An unknown camera starts as `sent`, or failing that as the guess."""
        camera = self.picture.camera
        estimate = Estimate(cam_from_map, camera)
        if self.calibrated:
            return estimate
        estimate = estimate.freed(camera.params[0] if self.exif_focal else 0)
        if sent is None:
            return estimate
        scale, k1 = camera.focal / self.camera.focal, sent.lens.terms.get("k1", 0)
        shift = (sent.principal_point - self.camera.principal_point) * scale
        params = *sent.focal * scale, *camera.principal_point + shift, k1, 0, 0, 0
        return replace(estimate, camera=replace(camera, model="OPENCV", params=params))

    def mirrored(self) -> "Query":
        pixels, camera, valid = self.picture.pixels, self.picture.camera, self.picture.valid
        fx, fy, cx, cy = camera.params
        camera = replace(camera, params=(fx, fy, camera.width - cx, cy))
        picture = Picture(pixels[:, ::-1].copy(), camera, valid[:, ::-1].copy())
        return replace(self, picture=picture, upright_degrees=-self.upright_degrees)

    def sent_camera(self, estimate: Camera) -> Camera:
        """An estimate of the working picture's camera, in the pixels of the photo as sent."""
        guess, working = self.camera, self.picture.camera
        scale = guess.focal / working.focal
        centre = (
            guess.principal_point + (estimate.principal_point - working.principal_point) * scale
        )
        params = estimate.focal[0] * scale[0], *centre, estimate.lens.terms["k1"]
        return Camera("SIMPLE_RADIAL", guess.width, guess.height, params)


def load_photo(image: Image, min_area: int) -> Photo:
    """In grey, and flipped left to right if its EXIF orientation is a mirrored one."""
    photo = _decode(image, min_area)
    if not photo.mirrored:
        return photo
    # A reduced photo's padding must stay on the right.
    padding = photo.pixels.shape[1] - photo.width / photo.reduction
    flip = np.array([[-1, 0, photo.pixels.shape[1] - 1 - padding], [0, 1, 0]])
    size, border = photo.pixels.shape[::-1], cv2.BORDER_REPLICATE
    return replace(
        photo, pixels=np.asarray(cv2.warpAffine(photo.pixels, flip, size, borderMode=border))
    )


def make_query(upload: Upload, area: int, focal: float | None = None) -> Query:
    """At this focal length, if it and the camera are known and the area stays near this one."""
    photo, camera, mask = upload.photo, upload.camera, upload.valid
    sent = camera.fitted_to(photo.width, photo.height) if camera else _guess_camera(photo)
    stored = photo.pixel_camera(sent)
    same_area = math.sqrt(area / photo.pixels.size)
    scale = focal / stored.focal.mean() if focal and camera else same_area
    scale = np.clip(scale, *same_area * np.sqrt([MIN_AREA_RATIO, MAX_AREA_RATIO]))
    scale = 1.0 if 1 / SAME_SCALE < scale < SAME_SCALE else min(scale, MAX_ENLARGEMENT)
    if mask is not None:
        try:
            sent.fitted_to(*mask.shape[::-1])
        except InputError:
            sizes = f"{mask.shape[1]}x{mask.shape[0]} but the photo is {photo.width}x{photo.height}"
            raise InputError(f"the mask is {sizes}: their shapes must agree") from None
    picture = prepare(photo.pixels, stored, scale, mask)
    upright = photo.upright_degrees if upload.down is None else upright_roll(upload.down)
    return Query(picture, sent, camera is not None, photo.focal_hint is not None, upright)


def load_mask(mask: Image | Mask) -> Mask:
    """True where the photo is to be used: everywhere but in the mask's black."""
    if isinstance(mask, np.ndarray):
        if mask.ndim != 2 or mask.size == 0:
            raise InputError(f"a mask array has shape (H, W), not {mask.shape}")
        return np.asarray(mask != 0)
    try:
        pixels = _decode(mask, 1_000_000).pixels
    except InputError as error:
        raise InputError(f"the mask cannot be read: {error}") from None
    return np.asarray(pixels > pixels.max() // 2)


def _decode(image: Image, min_area: int) -> Photo:
    if isinstance(image, np.ndarray):
        return _from_array(image)
    if isinstance(image, bytes | bytearray | memoryview):
        return decode_photo(bytes(image), colour=False, min_area=min_area)
    return read_photo(Path(image), colour=False, min_area=min_area)


def _guess_camera(photo: Photo) -> Camera:
    width, height = photo.width, photo.height
    focal = photo.focal_hint or TYPICAL_FOCAL * max(width, height)
    return Camera.pinhole(width, height, focal, focal, width / 2, height / 2)


def _from_array(pixels: Pixels) -> Photo:
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,)):
        raise InputError(
            f"an image array is uint8, (H, W) or (H, W, 3) RGB, not {pixels.dtype} {pixels.shape}"
        )
    height, width = pixels.shape[:2]
    if min(height, width) < MIN_SIDE or max(height, width) > MAX_SIDE:
        raise InputError(
            f"the photo is {width}x{height}; a side is {MIN_SIDE} to {MAX_SIDE} pixels"
        )
    grey = pixels.copy() if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    return Photo(np.asarray(grey), width, height, reduction=1, orientation=1, focal_hint=None)
