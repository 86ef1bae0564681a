"""Choosing a video's frames: upright, sharp, and each a step on from the last."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from wheresplat.arrays import Floats, Pixels
from wheresplat.errors import InputError
from wheresplat.geometry.picture import reduce
from wheresplat.io.files import write_atomically
from wheresplat.io.video import UnreadableVideo, Video, VideoFrame, is_video
from wheresplat_mapping.progress import Progress

__all__ = ["UnusableVideo", "is_video", "write_frames"]

WATCHED_AREA = 50_000  # pixels, at least, of the copy in which motion and blur are measured
CORNERS = 60
MIN_CORNERS = 8
STEP = 0.07  # of the diagonal: how far the picture moves from one chosen frame to the next, at most
MIN_FOLLOWED = 0.6  # of the corners; with fewer, the view has changed as much as by a step
JPEG_QUALITY = 95


class UnusableVideo(InputError):
    """As opposed to a failure to write its frames. The message does not name it."""


@dataclass(frozen=True, eq=False)
class _Still:
    frame: VideoFrame
    grey: Pixels  # reduced


def write_frames(path: Path, folder: Path, progress: Progress) -> tuple[list[Path], str]:
    """The chosen frames' files, each named by its number, and a note on the choice."""
    try:
        video, paths = Video(path), []
    except UnreadableVideo as error:
        raise UnusableVideo(error.cause) from None
    for still in _choose(map(_still, video.frames(colour=True))):
        number, bgr = still.frame.number, cv2.cvtColor(still.frame.pixels, cv2.COLOR_RGB2BGR)
        progress("Choosing video frames", number, max(video.listed_frames, number))
        paths.append(folder / still.frame.name)
        jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1]
        write_atomically(paths[-1], jpeg.tobytes())
    if not paths:
        raise UnusableVideo("the video has no frame with enough detail to follow")
    progress("Choosing video frames", video.read, video.read)
    loss = f"; {video.loss}" if video.loss else ""
    return paths, f"{len(paths)} frames chosen of {video.read}{loss}"


def _still(frame: VideoFrame) -> _Still:
    grey = np.asarray(cv2.cvtColor(frame.pixels, cv2.COLOR_RGB2GRAY), np.uint8)
    factor = 2 ** max(0, int(math.log(grey.size / WATCHED_AREA, 4)))
    return _Still(frame, reduce(grey, factor))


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
