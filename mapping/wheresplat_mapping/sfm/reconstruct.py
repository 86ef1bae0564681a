"""A capture from bare photos and videos."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from wheresplat.errors import InputError
from wheresplat.geometry import Camera
from wheresplat.io.lists import photo_name
from wheresplat.io.photos import find_files, is_photo
from wheresplat_mapping.capture.model import Capture
from wheresplat_mapping.capture.photo_folder import counted, folder_of, photo_files
from wheresplat_mapping.frames.gps import georeference, move_capture
from wheresplat_mapping.frames.levelling import level
from wheresplat_mapping.options import SfmOptions
from wheresplat_mapping.progress import Progress
from wheresplat_mapping.sfm.cache import Cache
from wheresplat_mapping.sfm.images import SfmImage, Source, read_image
from wheresplat_mapping.sfm.threads import in_threads
from wheresplat_mapping.sfm.video import UnusableVideo, is_video, write_frames

MIN_PHOTOS = 3


def reconstruct_capture(
    path: Path, camera: Camera | None, options: SfmOptions, scratch: Path, progress: Progress
) -> Capture:
    """Pose a video, or a folder's photos and videos, in a level frame or, with GPS, in
    east-north-up metres. Video frames and the result are kept in `scratch`, and reused."""
    inputs, others = _list_inputs(path, scratch)
    cache = Cache(scratch, folder_of(path), inputs, (camera, options))
    if (capture := cache.read()) is None:
        capture = _reconstruct(inputs, camera, options, cache, progress)
    skipped = counted("files that are neither photos nor videos", others)
    return replace(capture, notes=(*skipped, *capture.notes))


def _list_inputs(path: Path, scratch: Path) -> tuple[dict[str, Path], list[str]]:
    """The photos and videos by name, and the names of files of other kinds."""
    if not path.is_dir():
        return {photo_name(path.name): path}, []
    photos, ours = set(photo_files(path)), scratch.resolve()
    inputs, others = {}, []
    for file in find_files(path):
        name = photo_name(file.relative_to(path))
        if (file in photos or is_video(file)) and not Cache.holds(file.relative_to(path)):
            inputs[name] = file
        elif not (is_photo(file) or file.resolve().is_relative_to(ours)):
            others.append(name)
    return dict(sorted(inputs.items())), others


def _reconstruct(
    inputs: dict[str, Path],
    camera: Camera | None,
    options: SfmOptions,
    cache: Cache,
    progress: Progress,
) -> Capture:
    from wheresplat_mapping.sfm.registration import register_images  # resuming needs no pycolmap

    sources, left_out, notes = _sources(inputs, cache, progress)

    def read(source: Source) -> SfmImage | None:
        try:
            return read_image(source, camera, len(sources), options)
        except InputError as error:
            left_out[source.name] = str(error)
            return None

    images = [image for image in in_threads(read, sources, "Reading photos", progress) if image]
    if len(images) < MIN_PHOTOS:
        causes = "".join(f". {name}: {left_out[name]}" for name in sorted(left_out)[:1])
        raise InputError(
            f"recovering poses needs at least {MIN_PHOTOS} usable photos or distinct video "
            f"frames, taken a step apart, and there are {len(images)}{causes}"
        )
    registered = register_images(images, camera is not None, options, cache.folder, progress)
    left_out = dict(sorted((left_out | registered.left_out).items()))
    notes.append(
        f"Recovered the poses of {len(registered.photos)} of {len(sources)} photos, with a mean "
        f"error of {registered.error_px:.2f} px"
    )
    photos = tuple(sorted(registered.photos, key=lambda photo: photo.name))
    capture = Capture(photos, (*notes, *_left_out_notes(left_out)), left_out)
    capture = georeference(move_capture(capture, level(photos, registered.points)))
    if capture.earth:
        capture = replace(move_capture(capture, capture.earth.enu_from_world), units="metres")
    return cache.write(capture, [source.name for source in sources])


def _sources(
    inputs: dict[str, Path], cache: Cache, progress: Progress
) -> tuple[list[Source], dict[str, str], list[str]]:
    sources, left_out, notes = [], {}, []
    for name, path in inputs.items():
        if not is_video(path):
            sources.append(Source(name, path))
            continue
        try:
            chosen, note = write_frames(path, cache.place(name), progress)
        except UnusableVideo as error:
            left_out[name] = str(error)
            continue
        sources += [Source(f"{name}/{file.name}", file, name) for file in chosen]
        notes.append(f"{name}: {note}")
    masks = cache.masks([source.name for source in sources])
    return [replace(s, masks=own) for s, own in zip(sources, masks, strict=True)], left_out, notes


def _left_out_notes(left_out: dict[str, str]) -> list[str]:
    by_cause = defaultdict(list)
    for name, cause in left_out.items():
        by_cause[cause].append(name)
    return [n for why, names in by_cause.items() for n in counted(f"left out because {why}", names)]
