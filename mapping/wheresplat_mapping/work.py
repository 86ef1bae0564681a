"""Keeping a build's stages in a folder, to resume it or to finish it on another machine."""

import contextlib
import hashlib
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path

from wheresplat.errors import InputError
from wheresplat.files import check_writable, read_bytes
from wheresplat.maps.container import Container, read_container
from wheresplat_mapping.capture import Frame


class Work:
    """A stage is reused only if the capture and every setting up to it are unchanged."""

    def __init__(self, folder: Path | None, frames: Sequence[Frame]) -> None:
        self._folder = folder
        self._inputs = hashlib.sha256(version("wheresplat").encode())
        self.reused: list[str] = []
        if folder is not None:
            check_writable(folder / "geometry.stage")
            for frame in frames:
                # Rounded, because the last digits of a rotation differ between machines.
                pose = (frame.cam_from_world.matrix.round(9) + 0.0).tolist()
                self._inputs.update(repr((frame.name, frame.camera, pose)).encode())
                self._inputs.update(read_bytes(frame.path))

    def stage(self, name: str, settings: object, compute: Callable[[], Container]) -> Container:
        if self._folder is None:
            return compute()
        self._inputs.update(repr(settings).encode())
        path, inputs = self._folder / f"{name}.stage", self._inputs.hexdigest()
        with contextlib.suppress(InputError):  # absent or damaged: compute it again
            kept, _ = read_container(path)
            if kept.header.get("inputs") == inputs:
                self.reused.append(name)
                return kept
        result = compute()
        Container({**result.header, "inputs": inputs}, result.arrays).write(path)
        return result
