"""pycolmap, imported safely and quietly, and the database through which it takes matches."""

import zlib  # noqa: F401  (if pycolmap's own copy loads first, a later PNG save aborts)
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pycolmap

from wheresplat.geometry import Camera
from wheresplat.io.files import write_atomically
from wheresplat_mapping.sfm.images import SfmImage
from wheresplat_mapping.sfm.pairs import Pair

__all__ = ["Geometries", "camera_of", "colmap_camera", "database", "pycolmap"]

Geometries = dict[Pair, pycolmap.TwoViewGeometry]

EMPTY_BYTES = 500_000  # of a database, its journal and the models written beside it
ROW_BYTES = 64  # for a keypoint, or for two matches

# `pycolmap.bundle_adjustment` would turn the logging on again, so it is not used.
pycolmap.logging.minloglevel = int(pycolmap.logging.FATAL)


def colmap_camera(image: SfmImage) -> pycolmap.Camera:
    terms = asdict(image.camera)
    return pycolmap.Camera(**terms, has_prior_focal_length=image.focal_known)


def camera_of(model: pycolmap.Reconstruction, index: int) -> Camera:
    found = model.cameras[model.images[index].camera_id]
    return Camera(found.model_name, found.width, found.height, tuple(found.params))


@contextmanager
def database(
    images: Sequence[SfmImage], owners: Sequence[int], geometries: Geometries, scratch: Path
) -> Iterator[Path]:
    """A database in a folder of its own. An image's id is its index; a camera's is its
    owner's."""
    with TemporaryDirectory(dir=scratch) as folder:
        path = Path(folder, "matches.db")
        # On a full disk COLMAP names no cause, or ends the process, so try the room first.
        matches = sum(len(geometry.inlier_matches) for geometry in geometries.values())
        keypoints = sum(len(image.pixels) for image in images)
        write_atomically(path, bytes(EMPTY_BYTES + ROW_BYTES * (keypoints + matches // 2)))
        path.unlink()
        with pycolmap.Database.open(path) as file, pycolmap.DatabaseTransaction(file):
            for index, (image, owner) in enumerate(zip(images, owners, strict=True)):
                if owner == index:
                    camera = colmap_camera(image)
                    camera.camera_id = owner
                    file.write_camera(camera, use_camera_id=True)
                row = pycolmap.Image(name=str(index), camera_id=owner, image_id=index)
                file.write_image(row, use_image_id=True)
                file.write_keypoints(index, image.pixels.astype(np.float32))
            for (a, b), geometry in geometries.items():
                file.write_two_view_geometry(a, b, geometry)
        yield path
