"""Reading a video's frames. They come as a player shows them: turned by the rotation tag."""

import io
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np

from wheresplat.arrays import Pixels
from wheresplat.errors import InputError
from wheresplat.geometry import Camera
from wheresplat.io.photos import MIN_SIDE

SUFFIXES = (".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".mts", ".mpg", ".mpeg", ".3gp")
MIN_READ = 0.9  # of the frames that the header lists, which is only an estimate in some formats
MAX_DAMAGED = 1000  # frames in a row; OpenCV reports a damaged frame just as it does the end
USUAL_RATE = 30.0  # frames a second, for a video that does not say

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # quiet: we name the problems ourselves


class UnreadableVideo(InputError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path}: {cause}")
        self.cause = cause


@dataclass(frozen=True, eq=False)
class VideoFrame:
    number: int  # from 0
    time: float  # seconds, by the frame's own timestamp, so the rate may vary
    pixels: Pixels  # (H, W) grey or (H, W, 3) RGB

    @property
    def name(self) -> str:
        """Within its video, in a map and in results alike."""
        return f"{self.number:06}.jpg"


def is_video(path: Path) -> bool:
    """Going by the name. Hidden files, such as macOS's `._clip.mov`, are not."""
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".")


class Video:
    """A video file whose first frame can be decoded."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path)
        with self._open() as file:
            self.truncated = _listed_bytes(file) > file.seek(0, io.SEEK_END)
        with self._reader() as reader:
            self.listed_frames = max(0, int(reader.get(cv2.CAP_PROP_FRAME_COUNT)))
            first = next(_decode(reader, colour=False), None)
        if first is None:
            raise UnreadableVideo(self.path, "the video has no frame that can be decoded")
        self.read, self._last = 0, first
        self.height, self.width = first.pixels.shape
        if min(self.width, self.height) < MIN_SIDE:
            size = f"{self.width}x{self.height}, and each side needs {MIN_SIDE} pixels"
            raise UnreadableVideo(self.path, f"the video is too small: {size}")

    def frames(self, *, colour: bool) -> Iterator[VideoFrame]:
        """Each is decoded while the caller works on the one before. See `loss` at the end."""
        self.read = 0
        with self._reader() as reader, ThreadPoolExecutor(1, "video") as thread:
            frames = _decode(reader, colour)
            coming = thread.submit(next, frames, None)
            while frame := coming.result():
                coming = thread.submit(next, frames, None)
                self.read, self._last = self.read + 1, frame
                yield frame

    @property
    def loss(self) -> str | None:
        """What `frames` could not give, once it has ended."""
        read, last = self.read, self._last
        if self.truncated:
            return f"the file is cut short, and ends after {read} frames, at {last.time:.2f} s"
        if read <= last.number:
            return f"{last.number + 1 - read} frames are damaged, and were skipped"
        if read < MIN_READ * self.listed_frames:
            return f"it seems cut short: it lists {self.listed_frames} frames, and has {read}"
        return None

    def fit(self, camera: Camera) -> Camera:
        """The camera of the frames, given one of the same shape at any size."""
        try:
            return camera.fitted_to(self.width, self.height)
        except InputError:
            raise InputError(
                f"{self.path} plays at {self.width}x{self.height}, and the camera is for another "
                f"shape, {camera.width}x{camera.height}; a camera describes the frames as they "
                "are played, after any rotation, and a phone's video is a crop of its photos"
            ) from None

    @contextmanager
    def _open(self) -> Iterator[BinaryIO]:
        try:
            if self.path.exists() and not self.path.is_file():  # opening a pipe would block
                raise UnreadableVideo(self.path, "it is not a file")
            with self.path.open("rb") as file:
                yield file
        except OSError as error:
            raise UnreadableVideo(self.path, str(error.strerror)) from None

    @contextmanager
    def _reader(self) -> Iterator[cv2.VideoCapture]:
        reader = cv2.VideoCapture()
        with self._open() as file:  # not by name, which FFmpeg could take for a pattern
            level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
            reader.open(file, cv2.CAP_FFMPEG, [])  # type: ignore[call-overload]
            cv2.utils.logging.setLogLevel(level)
            if not reader.isOpened():
                raise UnreadableVideo(self.path, "the video cannot be decoded, or is cut short")
            try:
                reader.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
                yield reader
            finally:
                reader.release()


def _decode(reader: cv2.VideoCapture, colour: bool) -> Iterator[VideoFrame]:
    rate = reader.get(cv2.CAP_PROP_FPS)
    period = 1 / (rate if rate > 0 else USUAL_RATE)
    conversion = cv2.COLOR_BGR2RGB if colour else cv2.COLOR_BGR2GRAY
    number, last_number, last_time = 0, -1, -period
    while number - last_number <= MAX_DAMAGED:
        if (bgr := reader.read()[1]) is not None:
            time = reader.get(cv2.CAP_PROP_POS_MSEC) / 1000
            if time <= last_time:  # it has no timestamp
                time = last_time + period
            yield VideoFrame(number, time, np.asarray(cv2.cvtColor(bgr, conversion), np.uint8))
            last_number, last_time = number, time
        number += 1


def _listed_bytes(file: BinaryIO) -> int:
    """The length that an MP4, AVI or Matroska file claims. FFmpeg reads a shorter one silently."""
    head = file.read(128)
    if head.startswith(b"RIFF"):
        return 8 + int.from_bytes(head[4:8], "little")
    if head.startswith(b"\x1a\x45\xdf\xa3") and (rest := head.partition(b"\x18\x53\x80\x67")[2]):
        # The segment's size, after a mark of its own length. All ones mean that it is unknown.
        width = 9 - rest[0].bit_length()
        ones = (1 << 7 * width) - 1
        size = int.from_bytes(rest[:width]) & ones
        return 0 if size == ones else len(head) - len(rest) + width + size
    listed = start = 0
    while len(head) >= 8 and head[4:8].isalpha():  # a box: its size, and then its name
        size = int.from_bytes(head[:4])
        size = int.from_bytes(head[8:16]) if size == 1 else size
        if size < 8:  # it runs to the end of the file
            break
        start += size
        listed = start if head[4:8] == b"mdat" else listed
        if start >= file.seek(0, io.SEEK_END):
            break
        file.seek(start)
        head = file.read(16)
    return listed
