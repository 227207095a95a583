"""Video files, folders of frames and arrays, streamed as upright RGB frames."""

import logging
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import av
import cv2
import numpy as np

from motionrec.core.camera import Size
from motionrec.core.errors import InputError
from motionrec.core.tubes import DEFAULT_FPS
from motionrec.io.files.guards import check_exists
from motionrec.io.files.pictures import MAX_SIDE, image_files, read_image
from motionrec.io.files.writing import atomic
from motionrec.io.video.display import Display

if TYPE_CHECKING:
    from av.container import InputContainer

_OPENING_PACKETS = 48
_MAX_LOST_FRAMES = 100
_MAX_KEPT_BYTES = 128 << 20
_MIN_THREADED_PIXELS = 640 * 360  # Handing smaller frames to threads costs more than it saves.
_AVFMT_NOTIMESTAMPS = 0x80
MAX_USUAL_FPS = 240
# Before version 19, PyAV refuses a file whose tags are not UTF-8 unless told otherwise.
ANY_METADATA: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)


Frames = np.ndarray | Sequence[np.ndarray]


class Video(Protocol):
    """Upright frames with their clock.

    Attributes:
        width, height: The upright picture's size in stored pixels, in which all boxes and points are given.
        pixel_aspect: A pixel's width over its height when shown. Multiply x by it to get square pixels.
        fps_is_known: False if neither the video nor the caller states a rate, so that 25 was assumed.
        times: The second at which each frame decoded so far is shown, skipped ones included.
    """

    path: Path
    width: int
    height: int
    pixel_aspect: float
    fps: float
    fps_is_known: bool

    @property
    def times(self) -> Sequence[float]: ...

    def frames(self, size: Size | None = None, stride: int = 1) -> Iterator[np.ndarray]:
        """Every `stride`-th frame as height x width x 3 RGB bytes, resized to `size`."""
        ...

    def count(self) -> int:
        """The number of frames, by going through them: headers are often wrong."""
        ...


def open_video(path: Path | str | Frames, fps: float | None = None, *, keep: bool = False) -> Video:
    """Open a video for reading.

    Args:
        path: A video file, a folder of frames, or frames in memory as height x width x 3 RGB bytes.
        fps: The rate of a video that states none: a folder, frames in memory, or some raw streams.
        keep: Hold a short file's frames in memory, up to 128 MB, so that it is decoded only once.
    """
    if not isinstance(path, str | PathLike):
        return FramesInMemory(path, fps)
    path = Path(path)
    check_exists(path)
    return FrameFolder(path, fps) if path.is_dir() else VideoFile(path, fps, keep)


class _Pictures:
    """Frames that have no clock of their own."""

    pixel_aspect = 1.0

    def __init__(self, path: Path, length: int, fps: float | None) -> None:
        self.path = path
        self.fps = fps or DEFAULT_FPS
        self.fps_is_known = fps is not None
        self.times = array("d")
        self._length = length
        if not length:
            raise InputError("holds no pictures", file=path, remedy="Give a video or a folder of frames.")
        self.height, self.width = self._picture(0)[0].shape[:2]

    def _picture(self, index: int) -> tuple[np.ndarray, Path | str]:
        """A frame, and what to call it in a message."""
        raise NotImplementedError

    def frames(self, size: Size | None = None, stride: int = 1) -> Iterator[np.ndarray]:
        self.times = array("d")
        for index in range(self._length):
            self.times.append(index / self.fps)
            if index % stride:
                continue
            image, name = self._picture(index)
            if image.shape[:2] != (self.height, self.width):
                problem = f"is {image.shape[1]}x{image.shape[0]}, but the first is {self.width}x{self.height}"
                raise InputError(problem, file=name, remedy="Keep only one video's frames together.")
            yield image if size is None else cv2.resize(image, size, interpolation=cv2.INTER_AREA)

    def count(self) -> int:
        self.times = array("d", np.arange(self._length) / self.fps)
        return self._length


class FrameFolder(_Pictures):
    """`damaged` holds the pictures met so far that cannot be read."""

    def __init__(self, path: Path, fps: float | None) -> None:
        self.files = image_files(path)
        self.damaged: list[Path] = []
        super().__init__(path, len(self.files), fps)

    def _picture(self, index: int) -> tuple[np.ndarray, Path]:
        """As in a video file, the picture before stands in for a damaged one."""
        file = self.files[index]
        if file not in self.damaged:
            try:
                return read_image(file), file
            except InputError:
                if not index or len(self.damaged) >= _MAX_LOST_FRAMES:
                    raise
                logging.getLogger(__name__).warning("%s is damaged", file)
                self.damaged.append(file)
        return self._picture(index - 1)


class FramesInMemory(_Pictures):
    def __init__(self, images: Frames, fps: float | None) -> None:
        self.images = images
        super().__init__(Path("frames"), len(images), fps)

    def _picture(self, index: int) -> tuple[np.ndarray, str]:
        image = np.asarray(self.images[index])
        if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
            problem = f"is an array of {image.dtype} with the shape {image.shape}"
            remedy = "Give frames x height x width x 3 RGB values, as uint8 from 0 to 255."
            raise InputError(problem, file=f"frame {index}", remedy=remedy)
        return image.copy(), f"frame {index}"  # Overlays draw on what they are given.


class Watched:
    """A video whose first pass also shows each frame to `watch`, which saves decoding it again."""

    def __init__(self, video: Video, watch: Callable[[np.ndarray], None]) -> None:
        self._video = video
        self._watch: Callable[[np.ndarray], None] | None = watch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._video, name)

    def frames(self, size: Size | None = None, stride: int = 1) -> Iterator[np.ndarray]:
        watch, self._watch = self._watch, None
        for image in self._video.frames(size, stride):
            if watch:
                watch(image)
            yield image


def is_raw(container: "InputContainer") -> bool:
    """Whether it stores no times, so that FFmpeg makes them up."""
    return bool(container.format.flags & _AVFMT_NOTIMESTAMPS) or container.format.name.endswith("_pipe")


def usual_rate(times: Iterable[float]) -> float | None:
    """The rate of frames shown at these seconds, leaving out pauses and dropped frames."""
    steps = np.diff(sorted(set(times)))
    if len(steps) < 2:
        return None
    median = np.quantile(steps, 0.5, method="lower")
    # The mean evens out a clock too coarse for the rate, such as milliseconds for 30 frames a second.
    return round(float(1 / steps[abs(steps - median) <= 0.5 * median].mean()), 6)


class VideoFile:
    def __init__(self, path: Path, fps: float | None = None, keep: bool = False) -> None:
        self.path = path
        self.times = array("d")
        self._room = _MAX_KEPT_BYTES if keep else 0
        self._kept: list[av.VideoFrame] = []
        with self._open() as container:
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                raise InputError("holds no video stream", file=path, remedy="Give a video file.")
            if max(stream.codec_context.width, stream.codec_context.height) > MAX_SIDE:
                raise InputError(
                    f"frames are over {MAX_SIDE} pixels a side", file=path, remedy="Scale it down."
                )
            opening = list(islice(container.demux(stream), _OPENING_PACKETS))
            packets = chain(opening, container.demux(stream))
            first = next((frame for packet in packets for frame in stream.decode(packet)), None)
            if first is None:
                raise InputError("holds no frames", file=path, remedy="Copy or export the video again.")
            self._display = Display(first, stream)
            rate = stream.codec_context.framerate if is_raw(container) else self._rate(stream, opening)
        self.fps = float(rate or fps or DEFAULT_FPS)
        self.fps_is_known = bool(rate or fps)
        self.width, self.height = self._display.size
        self.pixel_aspect = self._display.pixel_aspect

    def frames(self, size: Size | None = None, stride: int = 1) -> Iterator[np.ndarray]:
        for frame in islice(self._kept or self._decode_and_keep(), 0, None, stride):
            yield self._display.upright(frame, size)

    def count(self) -> int:
        return sum(1 for _ in self._decode())

    def _decode_and_keep(self) -> Iterator[av.VideoFrame]:
        kept = []
        for frame in self._decode():
            if self._room > 0:
                kept.append(frame)
                self._room -= sum(plane.buffer_size for plane in frame.planes)
            else:
                kept.clear()
            yield frame
        self._kept = kept if self._room > 0 else []

    def _rate(self, stream: av.VideoStream, opening: list[av.Packet]) -> float | None:
        """The stated rate, unless the frames' times deny it.

        Some files state their clock's rate, such as 1000, and a video with pauses states its mean.
        """

        def rate_of(packets: Iterable[av.Packet]) -> float | None:
            return usual_rate(float(p.pts * p.time_base) for p in packets if p.pts is not None)

        def agrees(rate: float | None) -> bool:
            return rate is None or rate / 1.5 <= stated <= rate * 1.5

        stated = float(stream.average_rate or stream.guessed_rate or 0)
        if agrees(rate_of(opening)):
            return stated
        with self._open() as container:  # The opening may be unlike the rest.
            usual = rate_of(container.demux(container.streams[stream.index]))
        return stated if agrees(usual) else usual

    @contextmanager
    def _open(self) -> Iterator["InputContainer"]:
        try:
            # A playlist posing as a video must not make us fetch anything.
            options = {"protocol_whitelist": "file"}
            with av.open(f"file:{self.path}", options=options, **ANY_METADATA) as container:
                yield container
        except av.FFmpegError as error:
            raise self._damaged(f"cannot be decoded ({error.strerror})") from None

    def _damaged(self, problem: str) -> InputError:
        remedy = "It is cut short, damaged or not a video; copy or export it again."
        return InputError(problem, file=self.path, place=f"frame {len(self.times)}", remedy=remedy)

    def _decode(self) -> Iterator[av.VideoFrame]:
        self.times = array("d")
        with self._open() as container:
            stream = container.streams.best("video")
            assert isinstance(stream, av.VideoStream)
            if self.width * self.height >= _MIN_THREADED_PIXELS:
                stream.codec_context.thread_type = "AUTO"
            raw = is_raw(container)
            origin = None
            reached = 0.0
            cut = False
            lost = 0
            frame: av.VideoFrame | None = None
            for packet in container.demux():
                if packet.size:
                    cut = packet.is_corrupt
                    ticks = max(packet.pts or 0, packet.dts or 0) + (packet.duration or 0)
                    reached = max(reached, float(ticks * packet.time_base))
                if not packet.stream or packet.stream.index != stream.index:
                    continue
                try:
                    decoded = stream.decode(packet)
                except av.InvalidDataError:
                    if cut or frame is None or lost >= _MAX_LOST_FRAMES:
                        raise
                    # The picture before stands in, so that later frames keep their numbers.
                    logging.getLogger(__name__).warning("%s: frame %d is damaged", self.path, len(self.times))
                    decoded = [frame]
                    lost += 1
                for frame in decoded:
                    expected = self.times[-1] + 1 / self.fps if self.times else 0.0
                    if origin is None:
                        origin = frame.time or 0.0
                    shown = expected if frame.time is None else frame.time - origin
                    shown = len(self.times) / self.fps if raw else shown
                    self.times.append(shown if not self.times or shown > self.times[-1] else expected)
                    yield frame
            promised = (container.duration or 0) / av.time_base
            avi = container.format.name == "avi"
            if avi:  # FFmpeg shrinks a cut AVI's duration to fit the file.
                promised = float(stream.frames * (stream.time_base or 0))
            if cut or promised - reached > max(1.0, 1.5 / self.fps, 0.02 * promised):
                raise self._damaged(f"ends early, at {reached:.1f} s of {max(promised, reached):.1f} s")
        if len(self.times) > 1:
            measured = (len(self.times) - 1) / self.times[-1]
            # Variable-rate files state a nominal rate or none. AVI marks dropped frames, and its rate holds.
            if not avi and abs(measured / self.fps - 1) > 0.01:
                self.fps = measured


@contextmanager
def write_video(path: Path, size: Size, fps: float, pixel_aspect: float = 1.0) -> Iterator["VideoWriter"]:
    """Write H.264 in MP4, which browsers play. They stretch each pixel to `pixel_aspect`."""
    with (
        atomic(path) as partial,
        av.open(f"file:{partial}", "w", options={"movflags": "faststart"}) as container,
    ):
        writer = VideoWriter(container, size, fps)
        writer.stream.codec_context.sample_aspect_ratio = Fraction(pixel_aspect).limit_denominator(1000)
        yield writer
        container.mux(writer.stream.encode())


class VideoWriter:
    def __init__(self, container: "av.container.OutputContainer", size: Size, fps: float) -> None:
        self._container = container
        self._written = 0
        rate = Fraction(fps).limit_denominator(1001)
        self.stream = container.add_stream("libx264", rate, {"preset": "ultrafast", "crf": "24"})
        # 4:2:0 chroma needs even sides.
        self._codec = self.stream.codec_context
        self._codec.width, self._codec.height = (side + side % 2 for side in size)
        self._codec.pix_fmt = "yuv420p"

    def write(self, image: np.ndarray) -> None:
        size = self._codec.width, self._codec.height
        image = image if image.shape[1::-1] == size else cv2.resize(image, size)
        # OpenCV converts three times as fast as FFmpeg.
        frame = av.VideoFrame.from_ndarray(cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420), format="yuv420p")
        frame.pts = self._written
        self._written += 1
        self._container.mux(self.stream.encode(frame))
