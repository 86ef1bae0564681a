"""Telling which kind of capture a path holds."""

from __future__ import annotations

from pathlib import Path

from wheresplat.errors import InputError
from wheresplat.geometry import Camera
from wheresplat_mapping.capture.colmap import find_models, read_colmap
from wheresplat_mapping.capture.frames import Capture
from wheresplat_mapping.progress import Progress, silent


def read_capture(
    path: Path,
    camera: Camera | None = None,
    *,
    scratch: Path | None = None,
    progress: Progress = silent,
) -> Capture:
    """The posed photos in a folder. `camera` replaces the capture's own cameras."""
    try:
        if not path.is_dir():
            cause = "is not a folder" if path.exists() else "does not exist"
            raise InputError(f"{path} {cause}; a capture is a folder of photos with a COLMAP model")
        if models := find_models(path):
            return read_colmap(path, models, camera)
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}") from None
    raise InputError(
        f"no COLMAP model in {path}: expected cameras.txt and images.txt, or cameras.bin and "
        "images.bin, there or in a folder such as sparse/0"
    )
