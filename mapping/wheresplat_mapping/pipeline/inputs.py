"""Posed photos from any input: as given, by SfM, or as renders of a splat."""

from dataclasses import replace
from pathlib import Path

from wheresplat_mapping.capture import Capture
from wheresplat_mapping.capture.companions import with_companions
from wheresplat_mapping.capture.formats.cloud import SUFFIXES
from wheresplat_mapping.capture.photo_folder import files_in, folder_of
from wheresplat_mapping.capture.read import BareSplat, naming_os_errors, read_given
from wheresplat_mapping.options import BuildOptions
from wheresplat_mapping.progress import Progress, silent
from wheresplat_mapping.sfm import reconstruct_capture
from wheresplat_mapping.training.splat_import.renders import render_capture


def prepare_capture(
    path: Path, scratch: Path, options: BuildOptions | None = None, progress: Progress = silent
) -> Capture:
    """Video frames, SfM's poses and renders go in `scratch`."""
    options = options or BuildOptions()
    with naming_os_errors(path):
        given = read_given(path, options.camera, options.points, options.splat)
        if isinstance(given, BareSplat):
            return render_capture(
                given.splat, given.listing, options.camera, options.splat_import, scratch, progress
            )
        return given or _by_sfm(path, scratch, options, progress)


def _by_sfm(path: Path, scratch: Path, options: BuildOptions, progress: Progress) -> Capture:
    capture = reconstruct_capture(path, options.camera, options.sfm, scratch, progress)
    capture = replace(with_companions(capture, folder_of(path)), from_sfm=True)
    if path.is_dir() and (clouds := files_in(path, *SUFFIXES)):
        names = ", ".join(map(str, clouds))
        note = f"left out {names}: a point cloud needs photos with poses in its frame"
        return replace(capture, notes=(*capture.notes, note))
    return capture
