import struct
import threading

import cv2
import numpy as np
import pytest

from wheresplat import Camera, InputError, Video

WALL = cv2.resize(np.random.default_rng(0).integers(0, 255, (30, 120), np.uint8), None, fx=8, fy=8)
COUNT = 60


def film(path, codec="mp4v"):
    """A 320x240 pan along a wall, at 30 frames a second."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 30, (320, 240), False)
    for number in range(COUNT):
        writer.write(WALL[:, 4 * number : 4 * number + 320])
    writer.release()
    return path


def index_first(data):
    """An MP4 as it is made for streaming, which can still be opened when it is cut short."""
    media, index = data.index(b"mdat") - 4, data.rindex(b"moov") - 4
    moov = bytearray(data[index:])
    at = moov.index(b"stco") + 8
    for entry in range(at + 4, at + 4 + 4 * int.from_bytes(moov[at : at + 4]), 4):
        struct.pack_into(">I", moov, entry, int.from_bytes(moov[entry : entry + 4]) + len(moov))
    return data[:media] + moov + data[media:index]


@pytest.mark.parametrize(
    ("name", "codec"), [("%d.mp4", "mp4v"), ("a.mkv", "mp4v"), ("a.mpg", "mpg2")]
)
def test_every_frame_comes_with_its_time(tmp_path, name, codec):
    video = Video(film(tmp_path / f"made{name[-4:]}", codec).rename(tmp_path / name))
    frames = list(video.frames(colour=False))
    assert [frame.number for frame in frames] == list(range(COUNT))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(COUNT) / 30, abs=1e-3)
    assert np.abs(frames[10].pixels.astype(int) - WALL[:, 40:360]).mean() < 8
    assert video.loss is None


def test_times_follow_a_varying_frame_rate(tmp_path):
    path = film(tmp_path / "a.mp4")
    data = bytearray(path.read_bytes())
    table = data.rindex(b"stts") + 8  # one run of frames of one duration, which becomes two
    _, _, ticks = struct.unpack_from(">3I", data, table)
    data[table : table + 12] = struct.pack(">5I", 2, 40, ticks // 2, 20, 2 * ticks)
    for box in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stts"):
        at = data.rindex(box) - 4
        struct.pack_into(">I", data, at, int.from_bytes(data[at : at + 4]) + 8)
    path.write_bytes(data)
    times = [frame.time for frame in Video(path).frames(colour=False)]
    assert np.diff(times) == pytest.approx([1 / 60] * 40 + [1 / 15] * 19, abs=1e-3)


def test_frames_and_cameras_are_as_the_video_is_played(tmp_path):
    path = film(tmp_path / "a.mp4")
    data = bytearray(path.read_bytes())
    matrix = data.index(b"tkhd") + 44  # the track's display matrix, here a quarter turn clockwise
    struct.pack_into(">5i", data, matrix, 0, 1 << 16, 0, -1 << 16, 0)
    path.write_bytes(data)
    video = Video(path)
    first = next(video.frames(colour=False)).pixels
    assert np.abs(first.astype(int) - np.rot90(WALL[:, :320], -1)).mean() < 8
    assert video.fit(Camera.pinhole(480, 640, 500, 500, 240, 320)).params == (250, 250, 120, 160)
    with pytest.raises(InputError, match=r"plays at 240x320.* 320x240"):
        video.fit(Camera.pinhole(320, 240, 250, 250, 160, 120))


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "mp4v"), ("a.mkv", "mp4v"), ("a.avi", "MJPG")]
)
def test_a_video_that_lacks_only_its_last_frames_is_known_to_be_cut_short(tmp_path, name, codec):
    path = film(tmp_path / name, codec)
    data = index_first(path.read_bytes()) if name == "a.mp4" else path.read_bytes()
    path.write_bytes(data)
    assert not Video(path).truncated
    path.write_bytes(data[: len(data) * 96 // 100])
    video = Video(path)
    assert 45 < len(list(video.frames(colour=False))) < COUNT
    assert video.truncated and "cut short" in video.loss


def test_reading_goes_on_after_damaged_frames(tmp_path):
    path = film(tmp_path / "a.mp4")
    data = bytearray(path.read_bytes())
    data[len(data) // 3 : len(data) // 2] = bytes(len(data) // 2 - len(data) // 3)
    path.write_bytes(data)
    video = Video(path)
    last = list(video.frames(colour=False))[-1]
    assert (last.number, last.time) == (COUNT - 1, pytest.approx((COUNT - 1) / 30))
    assert f"{COUNT - video.read} frames are damaged" in video.loss


def test_stopping_early_leaves_no_thread(tmp_path):
    before = set(threading.enumerate())
    frames = Video(film(tmp_path / "a.mp4")).frames(colour=True)
    assert next(frames).pixels.shape == (240, 320, 3)
    frames.close()
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("content", [None, b"", b"not a video" * 99])
def test_what_is_no_video_is_refused_quietly_by_name(tmp_path, capfd, content):
    if content is not None:
        (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(InputError, match=r"a\.mp4: (No such file|the video cannot be decoded)"):
        Video(tmp_path / "a.mp4")
    assert capfd.readouterr() == ("", "")
