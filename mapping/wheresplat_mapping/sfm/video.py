"""Choosing a video's frames: upright, sharp, and each a step on from the last."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from wheresplat.arrays import Floats, Pixels
from wheresplat.errors import InputError
from wheresplat.geometry.picture import reduce
from wheresplat.io.files import write_atomically
from wheresplat.io.photos import MIN_SIDE
from wheresplat_mapping.progress import Progress

SUFFIXES = (".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".mts", ".mpg", ".mpeg", ".3gp")
WATCHED_AREA = 50_000  # pixels, at least, of the copy in which motion and blur are measured
CORNERS = 60
MIN_CORNERS = 8
STEP = 0.07  # of the diagonal: how far the picture moves from one chosen frame to the next, at most
MIN_FOLLOWED = 0.6  # of the corners; with fewer, the view has changed as much as by a step
MIN_READ = 0.9  # of the frames that the header promises, which is only an estimate in some formats
JPEG_QUALITY = 95

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # quiet: we name the problems ourselves


class UnusableVideo(InputError):
    """As opposed to a failure to write its frames. The message does not name it."""


@dataclass(frozen=True, eq=False)
class _Still:
    number: int
    bgr: Pixels
    grey: Pixels  # reduced


def is_video(path: Path) -> bool:
    """Going by the name. Hidden files, such as macOS's `._clip.mov`, are not."""
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".")


def write_frames(video: Path, folder: Path, progress: Progress) -> tuple[list[Path], str]:
    """The chosen frames' files, each named by its number, and a note on the choice."""
    if not video.is_file():  # opening a pipe would block
        raise UnusableVideo("it is not a file")
    reader = cv2.VideoCapture()
    try:
        with video.open("rb") as file:  # not by name, which FFmpeg could take for a pattern
            level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
            reader.open(file, cv2.CAP_FFMPEG, [])  # type: ignore[call-overload]
            cv2.utils.logging.setLogLevel(level)
            if not reader.isOpened():
                raise UnusableVideo("the video cannot be decoded, or is cut short")
            reader.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
            promised, paths = int(reader.get(cv2.CAP_PROP_FRAME_COUNT)), []
            for still in _choose(_stills(reader)):
                progress("Choosing video frames", still.number, max(promised, still.number))
                paths.append(folder / f"{still.number:06}.jpg")
                jpeg = cv2.imencode(".jpg", still.bgr, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1]
                write_atomically(paths[-1], jpeg.tobytes())
            read = int(reader.get(cv2.CAP_PROP_POS_FRAMES))
            reader.release()
    except OSError as error:
        raise UnusableVideo(str(error.strerror)) from None
    if not paths:
        raise UnusableVideo("the video has no frame with enough detail to follow")
    progress("Choosing video frames", read, read)
    short = f"; it seems cut short, as it lists {promised}" if read < MIN_READ * promised else ""
    return paths, f"{len(paths)} frames chosen of {read}{short}"


def _stills(reader: cv2.VideoCapture) -> Iterator[_Still]:
    number = 0
    while (bgr := reader.read()[1]) is not None and min(bgr.shape[:2]) >= MIN_SIDE:
        grey = np.asarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY), np.uint8)
        factor = 2 ** max(0, int(math.log(grey.size / WATCHED_AREA, 4)))
        yield _Still(number, np.asarray(bgr), reduce(grey, factor))
        number += 1


def _choose(stills: Iterator[_Still]) -> Iterator[_Still]:
    """The sharpest frame from the second half of each step, so that no two are alike."""
    best, best_sharpness = None, 0.0
    for still, steps in _with_motion(stills):
        if steps >= 0.5:
            sharpness = cv2.norm(cv2.Laplacian(still.grey, cv2.CV_16S))
            if best is None or sharpness > best_sharpness:
                best, best_sharpness = still, sharpness
        if best and steps >= 1:
            yield best
            best = None
    if best:
        yield best


def _with_motion(stills: Iterator[_Still]) -> Iterator[tuple[_Still, float]]:
    """Each frame with detail, and the share of a step made since the last one was completed."""
    starts: Floats = np.empty((0, 1, 2), np.float32)
    now, previous, found = starts, None, 0
    for still in stills:
        steps = 1.0
        if previous is not None and found >= MIN_CORNERS:
            moved, followed, _ = cv2.calcOpticalFlowPyrLK(
                previous, still.grey, now, now.copy(), winSize=(15, 15)
            )
            kept = followed[:, 0] > 0
            starts, now = starts[kept], np.asarray(moved, np.float32)[kept]
            if len(now) >= MIN_FOLLOWED * found:
                # Displacement, not distance travelled: a shaking hand in a pause gets nowhere.
                shift = np.quantile(np.linalg.norm(now - starts, axis=2), 0.75)
                steps = float(shift) / (STEP * math.hypot(*still.grey.shape))
        if steps >= 1:
            corners = cv2.goodFeaturesToTrack(still.grey, CORNERS, 0.01, min(still.grey.shape) / 15)
            starts = now = np.asarray(() if corners is None else corners, np.float32)
            found = len(starts)
        previous = still.grey
        if found >= MIN_CORNERS:
            yield still, steps
