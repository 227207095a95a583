import struct
import zlib
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from motionrec import InputError
from motionrec.io.video.reader import open_video, write_video


def encode(path, codec, frames=60, rate=25, ticks=1, **options):
    rng = np.random.default_rng(0)
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate, width=64, height=48, pix_fmt="yuv420p")
        for index in range(frames):
            frame = av.VideoFrame.from_ndarray(rng.integers(0, 255, (48, 64, 3), np.uint8), format="rgb24")
            frame.pts, frame.time_base = index * ticks, Fraction(1, rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {}),
        ("b.mp4", "libx264", {"movflags": "faststart"}),
        ("c.avi", "mpeg4", {}),
        ("d.mkv", "libx264", {}),
    ],
)
def test_a_truncated_video_is_named_with_its_place(tmp_path, name, codec, options):
    path = encode(tmp_path / name, codec, frames=100, **options)
    assert open_video(path).count() == 100
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=rf"{name}: frame \d+"):
        open_video(path).count()


def test_a_clock_rate_in_the_header_is_not_taken_for_the_frame_rate(tmp_path):
    assert open_video(encode(tmp_path / "a.mkv", "libx264", rate=1000, ticks=40)).fps == pytest.approx(25)


@pytest.mark.parametrize("name", ["slow.mp4", "slow.mkv"])
def test_a_time_lapse_is_not_taken_for_a_truncated_video(tmp_path, name):
    assert open_video(encode(tmp_path / name, "libx264", frames=30, rate=1)).count() == 30


def test_a_damaged_packet_costs_one_picture_and_no_frame_numbers(tmp_path):
    path = encode(tmp_path / "a.avi", "mpeg4")
    with av.open(str(path)) as container:
        packet = bytes(list(container.demux())[30])
    path.write_bytes(path.read_bytes().replace(packet, bytes(len(packet))))
    assert open_video(path).count() == 60


@pytest.mark.parametrize("room", [1 << 20, 20_000])
def test_only_a_short_video_is_kept_for_its_next_reading(tmp_path, film, monkeypatch, room):
    monkeypatch.setattr("motionrec.io.video.reader._MAX_KEPT_BYTES", room)
    video = open_video(film(tmp_path / "a.mp4"), keep=True)
    next(video.frames())  # A reading that breaks off keeps nothing.
    first = list(video.frames())
    film(tmp_path / "a.mp4", frames=4)
    expected = first[::2] if room == 1 << 20 else list(open_video(tmp_path / "a.mp4").frames(stride=2))
    assert len(first) == 10 and np.array_equal(list(video.frames(stride=2)), expected)


def test_the_picture_before_stands_in_for_a_damaged_one_in_a_folder(tmp_path, caplog):
    for number in range(5):
        cv2.imwrite(str(tmp_path / f"{number}.png"), np.full((8, 6, 3), number, np.uint8))
    for number in (2, 3):
        (tmp_path / f"{number}.png").write_bytes(b"")
    video = open_video(tmp_path)
    assert [image.max() for image in video.frames()] == [0, 1, 1, 1, 4]
    assert [image.max() for image in video.frames(stride=3)] == [0, 1]
    assert caplog.text.count("3.png is damaged") == 1


def test_frame_folders_are_read_in_the_order_of_their_numbers(tmp_path):
    for number in (10, 2, 1):
        cv2.imwrite(str(tmp_path / f"f{number}.PNG"), np.full((8, 6, 3), (0, 0, number), np.uint8))
    (tmp_path / "._f1.PNG").write_bytes(b"resource fork")
    assert [image[0, 0].tolist() for image in open_video(tmp_path).frames()] == [
        [1, 0, 0],
        [2, 0, 0],
        [10, 0, 0],
    ]


@pytest.mark.parametrize("name", ["iphone_rotated.mov", "no_duration.webm", "v_biking_01_01.mpg"])
def test_real_videos_match_opencv(real_data, name):
    video, capture = (
        open_video(real_data / "videos" / name),
        cv2.VideoCapture(str(real_data / "videos" / name)),
    )
    for image in video.frames():
        assert np.abs(image.astype(int) - capture.read()[1][..., ::-1]).mean() < 4
    assert not capture.read()[0]
    assert image.shape == (video.height, video.width, 3)


@pytest.mark.parametrize("place", [16, 33], ids=["width", "chunk"])
def test_a_size_that_a_png_claims_is_refused_before_it_is_decoded(tmp_path, monkeypatch, place):
    content = bytearray(cv2.imencode(".png", np.zeros((4, 4), np.uint8))[1])
    content[place : place + 4] = (20_000 if place == 16 else 1 << 30).to_bytes(4)
    content[29:33] = zlib.crc32(content[12:29]).to_bytes(4)
    (tmp_path / "1.png").write_bytes(content)
    monkeypatch.delattr(cv2, "imdecode")
    with pytest.raises(InputError, match=r"1\.png.*(16384 pixels|Truncated)"):
        open_video(tmp_path)


def corner_video(path, matrix=None, aspect=None):
    """64x48, with a white patch in the top left corner."""
    image = np.zeros((48, 64, 3), np.uint8)
    image[:16, :16] = 255
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, width=64, height=48, pix_fmt="yuv420p")
        if aspect:
            stream.codec_context.sample_aspect_ratio = aspect
        for _ in range(3):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        container.mux(stream.encode())
    if matrix:  # It lies 44 bytes into the track's header.
        a, b, c, d = (65536 * value for value in matrix)
        content = bytearray(path.read_bytes())
        start = content.rindex(b"tkhd") + 44
        content[start : start + 36] = struct.pack(">9i", a, b, 0, c, d, 0, 0, 0, 1 << 30)
        path.write_bytes(content)
    return path


@pytest.mark.parametrize(
    ("matrix", "corner"),
    [
        ((1, 0, 0, 1), (0, 0)),
        ((-1, 0, 0, 1), (0, -1)),
        ((1, 0, 0, -1), (-1, 0)),
        ((-1, 0, 0, -1), (-1, -1)),
        ((0, 1, 1, 0), (0, 0)),
        ((0, 1, -1, 0), (0, -1)),
        ((0, -1, 1, 0), (-1, 0)),
        ((0, -1, -1, 0), (-1, -1)),
    ],
)
def test_every_display_matrix_gives_the_picture_that_a_player_shows(tmp_path, matrix, corner):
    video = open_video(corner_video(tmp_path / "a.mp4", matrix, Fraction(4, 3)))
    expected = (64, 48, 4 / 3) if matrix[0] else (48, 64, 3 / 4)
    assert (video.width, video.height, video.pixel_aspect) == pytest.approx(expected)
    for size in (None, (32, 20)):
        image = next(video.frames(size))
        assert image.shape[1::-1] == (size or expected[:2])
        assert [(y, x) for y in (0, -1) for x in (0, -1) if image[y, x, 0] > 128] == [corner]


def test_a_written_video_keeps_its_pixel_aspect(tmp_path):
    with write_video(tmp_path / "a.mp4", (64, 48), 25, pixel_aspect=4 / 3) as writer:
        writer.write(np.zeros((48, 64, 3), np.uint8))
    assert open_video(tmp_path / "a.mp4").pixel_aspect == pytest.approx(4 / 3)


@pytest.mark.parametrize(
    ("name", "codec", "rate", "ticks"),
    [
        ("raw.h264", "libx264", 60, 1),
        ("raw.m2v", "mpeg2video", 50, 1),
        ("clock.avi", "mpeg4", 600, 120),
        ("halved.avi", "mpeg4", 50, 2),
        ("clock.mkv", "libx264", 120, 4),
    ],
)
def test_the_rate_is_that_of_the_frames_before_and_after_decoding(tmp_path, name, codec, rate, ticks):
    video = open_video(encode(tmp_path / name, codec, frames=20, rate=rate, ticks=ticks), fps=7)
    expected = pytest.approx(rate / ticks, rel=0.01)
    assert video.fps == expected
    assert video.count() == 20
    assert video.fps == expected and 19 / video.times[-1] == expected


def test_a_raw_stream_that_states_no_rate_takes_the_callers(tmp_path):
    path = tmp_path / "a.mjpeg"
    path.write_bytes(cv2.imencode(".jpg", np.zeros((48, 64, 3), np.uint8))[1].tobytes() * 11)
    assert not open_video(path).fps_is_known
    video = open_video(path, fps=10)
    assert (video.count(), video.times[-1], video.fps, video.fps_is_known) == (11, 1, 10, True)


def test_frames_in_memory_are_checked_and_left_as_they_are():
    images = np.zeros((3, 8, 6, 3), np.uint8)
    for image in open_video(images).frames():
        image[:] = 9
    assert not images.any()
    for wrong in (images / 255, images[0], images.transpose(0, 3, 1, 2)):
        with pytest.raises(InputError, match="uint8"):
            open_video(wrong)
