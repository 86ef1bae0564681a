"""Keeping a build's stages in a folder, to resume it or to finish it on another machine."""

import contextlib
import hashlib
import shutil
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

from wheresplat.errors import InputError
from wheresplat.io.files import check_writable, read_bytes
from wheresplat.maps.container import Container, read_container
from wheresplat.maps.file import check_map_name
from wheresplat_mapping.capture import Capture, PosedPhoto


@contextlib.contextmanager
def work_folder(output: Path, kept: Path | None) -> Iterator[Path]:
    """The user's folder, or a hidden one beside the output that only an unfinished build leaves."""
    check_map_name(output)
    folder = kept or output.with_name(f".{output.name}.work")
    check_writable(output)
    check_writable(folder / "geometry.stage")
    try:
        yield folder
    except InputError:
        if not kept and not any(folder.rglob("*.stage")):  # nothing worth resuming
            shutil.rmtree(folder, ignore_errors=True)
        raise
    if not kept:
        shutil.rmtree(folder, ignore_errors=True)


def fingerprint(capture: Capture) -> str:
    """Of what the capture gives the splat stage besides its photos."""
    arrays = {"cloud": capture.cloud.points} if capture.cloud else {}
    if splat := capture.splat:
        arrays |= {name: tensor.numpy() for name, tensor in splat.gaussians.tensors().items()}
    return Container({"frame": splat and splat.world_from_splat.to_dict()}, arrays).checksum()


class Work:
    """A stage is reused only if the capture and every setting up to it are unchanged."""

    def __init__(self, folder: Path, photos: Sequence[PosedPhoto]) -> None:
        self._folder = folder
        self._inputs = hashlib.sha256(version("wheresplat").encode())
        self.reused: list[str] = []
        for photo in photos:
            # Rounded, because the last digits of a rotation differ between machines.
            pose = (photo.cam_from_world.matrix.round(9) + 0.0).tolist()
            self._inputs.update(repr((photo.name, photo.camera, pose)).encode())
            for path in (photo.path, *photo.masks):
                self._inputs.update(read_bytes(path))
            if photo.depth:
                self._inputs.update(
                    read_bytes(photo.depth.path) + repr(photo.depth.metres).encode()
                )

    def stage(self, name: str, settings: object, compute: Callable[[], Container]) -> Container:
        self._inputs.update(repr(settings).encode())
        path, inputs = self._folder / f"{name}.stage", self._inputs.hexdigest()
        result = None
        with contextlib.suppress(InputError):  # absent or damaged: compute it again
            result, _ = read_container(path)
        if result and result.header.get("inputs") == inputs:
            self.reused.append(name)
        else:
            result = compute()
            result = Container({**result.header, "inputs": inputs}, result.arrays)
            result.dump(path)
        # Later stages rest on this very result, which another machine would compute differently.
        self._inputs.update(result.checksum().encode())
        return result
