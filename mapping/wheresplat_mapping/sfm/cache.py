"""Keeping SfM's result, so that a build resumes with exactly the same poses."""

import contextlib
import hashlib
import re
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from itertools import chain
from pathlib import Path

import numpy as np

from wheresplat.errors import InputError
from wheresplat.geometry import Camera, Pose
from wheresplat.geometry.earth import Georeference
from wheresplat.maps.container import Container, read_container
from wheresplat_mapping.capture.companions import Companions
from wheresplat_mapping.capture.model import Capture, PosedPhoto


class Cache:
    """A folder named after the inputs and settings, which holds the poses and any video frames."""

    def __init__(
        self, scratch: Path, home: Path, inputs: dict[str, Path], settings: object
    ) -> None:
        """`home` is the capture's folder."""
        key = _digest((version("wheresplat"), settings, list(inputs)), inputs.values())
        self.folder = scratch / f"poses-{key[:16]}"
        self._file, self._home, self._inputs = self.folder / "poses.stage", home, inputs

    def place(self, name: str) -> Path:
        """Where a video's frames are kept, or one of them. No name leads out of the folder."""
        return self.folder.joinpath(
            *("_" if part in ("", "..") else part for part in name.split("/"))
        )

    def masks(self, names: Sequence[str]) -> list[tuple[Path, ...]]:
        """Those of each photo or video frame."""
        photos = {name: self._path(name) for name in names}
        companions = Companions(photos, self._home) if photos else None
        return [companions.all_masks(*photo) for photo in photos.items() if companions]

    @staticmethod
    def holds(path: Path) -> bool:
        """Whether a file is in any cache, which may lie among the user's photos."""
        return any(re.fullmatch(r"poses-[0-9a-f]{16}", part) for part in path.parent.parts)

    def read(self) -> Capture | None:
        """None if it is absent or incomplete; the folder is then ready for a new one."""
        with contextlib.suppress(InputError, KeyError, OSError):
            packed = read_container(self._file)[0]
            if packed.header["masks"] == self._masks_digest(packed.header["sources"]):
                capture = self._unpack(packed)
                if all(photo.path.is_file() for photo in capture.photos):
                    return capture
        self.folder.mkdir(parents=True, exist_ok=True)
        self._file.unlink(missing_ok=True)
        return None

    def write(self, capture: Capture, sources: list[str]) -> Capture:
        """Returns the capture as `read` will. `sources` names all of SfM's photos."""
        header = {
            "photos": [[photo.name, str(photo.camera)] for photo in capture.photos],
            "sources": sources,
            "masks": self._masks_digest(sources),
            "notes": capture.notes,
            "left_out": capture.left_out,
            "units": capture.units,
            "earth": capture.earth and capture.earth.to_dict(),
        }
        poses = np.array([photo.cam_from_world.matrix for photo in capture.photos])
        packed = Container(header, {"poses": poses})
        packed.write(self._file)
        return self._unpack(packed)

    def _unpack(self, packed: Container) -> Capture:
        header = packed.header
        photos = tuple(
            PosedPhoto(name, self._path(name), Camera.parse(camera), Pose.from_matrix(pose))
            for (name, camera), pose in zip(header["photos"], packed.arrays["poses"], strict=True)
        )
        earth = header["earth"] and Georeference.from_dict(header["earth"])
        return Capture(photos, tuple(header["notes"]), header["left_out"], header["units"], earth)

    def _path(self, name: str) -> Path:
        return self._inputs.get(name) or self.place(name)

    def _masks_digest(self, names: list[str]) -> str:
        masks = self.masks(names)
        return _digest([[path.name for path in own] for own in masks], dict.fromkeys(chain(*masks)))


def _digest(settings: object, paths: Iterable[Path]) -> str:
    digest = hashlib.sha256(repr(settings).encode())
    for path in filter(Path.is_file, paths):
        # One that cannot be read is left out, and named, later.
        with contextlib.suppress(OSError), path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
