"""Keeping a recovered capture, so that a build resumes with exactly the same poses."""

import contextlib
import hashlib
import re
from importlib.metadata import version
from pathlib import Path

import numpy as np

from wheresplat.errors import InputError
from wheresplat.files import write_atomically
from wheresplat.geometry import Camera, Pose
from wheresplat.geometry.earth import Georeference
from wheresplat.maps.container import Container, read_container
from wheresplat_mapping.capture.frames import Capture, Frame


class Cache:
    """A folder named after the inputs' content, which holds the poses and any video frames."""

    def __init__(self, scratch: Path, inputs: dict[str, Path], camera: Camera | None) -> None:
        digest = hashlib.sha256(repr((version("wheresplat"), camera, list(inputs))).encode())
        for path in filter(Path.is_file, inputs.values()):
            with (
                contextlib.suppress(OSError),
                path.open("rb") as file,
            ):  # left out, and named, later
                digest.update(hashlib.file_digest(file, "sha256").digest())
        self.folder = scratch / f"poses-{digest.hexdigest()[:16]}"
        self._file, self._inputs = self.folder / "poses.stage", inputs

    @staticmethod
    def holds(path: Path) -> bool:
        """Whether a file is in any cache, which may lie among the user's photos."""
        return bool(re.fullmatch(r"poses-[0-9a-f]{16}", path.parent.parent.name))

    def read(self) -> Capture | None:
        """None if it is absent or incomplete; the folder is then ready for a new one."""
        with contextlib.suppress(InputError):
            capture = self._unpack(read_container(self._file)[0])
            if all(frame.path.is_file() for frame in capture.frames):
                return capture
        write_atomically(self._file, b"")
        return None

    def write(self, capture: Capture) -> Capture:
        """Returns the capture as `read` will."""
        header = {
            "frames": [
                [f.name, str(f.camera), f"{f.path.parent.name}/{f.path.name}"]
                for f in capture.frames
            ],
            "notes": capture.notes,
            "left_out": capture.left_out,
            "units": capture.units,
            "earth": capture.earth and capture.earth.to_dict(),
        }
        poses = np.array([frame.cam_from_world.matrix for frame in capture.frames])
        packed = Container(header, {"poses": poses})
        packed.write(self._file)
        return self._unpack(packed)

    def _unpack(self, packed: Container) -> Capture:
        header = packed.header
        frames = tuple(
            Frame(
                name,
                self._inputs.get(name, self.folder / video_frame),
                Camera.parse(camera),
                Pose.from_matrix(pose),
            )
            for (name, camera, video_frame), pose in zip(
                header["frames"], packed.arrays["poses"], strict=True
            )
        )
        earth = header["earth"] and Georeference.from_dict(header["earth"])
        return Capture(frames, tuple(header["notes"]), header["left_out"], header["units"], earth)
