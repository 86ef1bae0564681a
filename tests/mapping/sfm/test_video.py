import struct

import cv2
import numpy as np
import pytest

from wheresplat.errors import InputError
from wheresplat_mapping.progress import silent
from wheresplat_mapping.sfm.video import write_frames

WALL = cv2.resize(np.random.default_rng(0).integers(0, 255, (30, 120), np.uint8), None, fx=8, fy=8)


def film(path, offsets, blurred=()):
    """A 320x240 pan along a wall."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 30, (320, 240), False)
    for number, offset in enumerate(offsets):
        writer.write(cv2.blur(WALL, (9 if number in blurred else 1, 1))[:, offset : offset + 320])
    writer.release()
    return path


def test_frames_are_sharp_and_a_pause_adds_none(tmp_path):
    offsets = [*range(0, 150, 2), *[150, 152] * 40, *range(150, 300, 2)]
    blurred = [number for number in range(len(offsets)) if number % 4]
    paths, _ = write_frames(film(tmp_path / "a.mp4", offsets, blurred), tmp_path, silent)
    numbers = [int(path.stem) for path in paths]
    steps = np.diff([offsets[number] for number in numbers])
    assert not set(numbers[:-1]) & set(blurred) and steps.min() > 10 and steps.max() < 50


def test_a_portrait_video_comes_out_upright(tmp_path):
    path = film(tmp_path / "a.mp4", range(0, 60, 4))
    data = bytearray(path.read_bytes())
    matrix = data.index(b"tkhd") + 44  # the track's display matrix, here a quarter turn clockwise
    struct.pack_into(">5i", data, matrix, 0, 1 << 16, 0, -1 << 16, 0)
    path.write_bytes(data)
    first = cv2.imread(str(write_frames(path, tmp_path, silent)[0][0]), cv2.IMREAD_GRAYSCALE)
    assert np.abs(first.astype(int) - np.rot90(WALL[:, :320], -1)).mean() < 8


def test_a_video_cut_short_is_refused_quietly(tmp_path, capfd):
    path = film(tmp_path / "a.mp4", range(0, 60, 4))
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(InputError, match="cut short"):
        write_frames(path, tmp_path, silent)
    assert capfd.readouterr() == ("", "")
