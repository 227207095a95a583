"""What the readers of tube labels share: their result, and the checks on boxes."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from jaxtyping import Float

from motionrec.core import boxes as geometry
from motionrec.core.errors import InputError
from motionrec.core.tubes import Tube, VideoTubes

MAX_BYTES = 1 << 30
MAX_FRAMES = 10_000_000
MAX_BOXES = 20_000_000
MAX_COORDINATE = 1e6
CLASS_FILES = ("classes.txt", "labels.txt")


class NotLabels(InputError):
    """The file is of another kind altogether, such as the XML that a camera writes beside its videos."""


@dataclass(eq=False)
class LabelFile:
    """One file's tubes. `classes` are those it declares, and `splits` its lists of video names.

    A `classless` file says where actors are, but not what they do. `stated` has the name that a file gives
    its video, where the video goes by another.
    """

    path: Path
    format: str
    videos: list[VideoTubes]
    classes: list[str] = field(default_factory=list)
    splits: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    classless: bool = False
    stated: dict[str, str] = field(default_factory=dict)


class TubeBuilder:
    """Makes one file's tubes from its boxes, and bounds the memory that filling their gaps may take."""

    def __init__(self, path: Path) -> None:
        self.path, self._boxes = path, 0

    def build(
        self,
        label: str,
        frames: Sequence[float] | np.ndarray,
        boxes: Float[np.ndarray, "n 4"],
        places: Sequence[str],
    ) -> Tube:
        """`frames` count from 0 and may come in any order. Those that they skip are interpolated."""
        order = np.argsort(frames, kind="stable")
        frames, boxes = np.asarray(frames, float)[order], np.asarray(boxes, float)[order]
        self._check(frames, boxes, [places[index] for index in order.tolist()])
        start, end = int(frames[0]), int(frames[-1]) + 1
        self._boxes += end - start
        if self._boxes > MAX_BOXES:
            problem = f"the tubes come to over {MAX_BOXES:,} boxes"
            raise InputError(problem, file=self.path, place=places[0], remedy="Check the frame numbers.")
        if len(frames) < end - start:
            wanted = np.arange(start, end)
            boxes, order = geometry.interpolate(frames, boxes, wanted), order[np.searchsorted(frames, wanted)]
        return Tube(label, start, boxes, places=[places[index] for index in order.tolist()])

    def _check(self, frames: np.ndarray, boxes: np.ndarray, places: Sequence[str]) -> None:
        if frames[0] == -1:
            remedy = "If LIRIS or MOT files count frames from 0, set data.first_frame=0 or --first-frame 0."
            raise InputError(
                "the box is one frame before the first", file=self.path, place=places[0], remedy=remedy
            )
        faults = {
            "the frame number is missing or not a whole number": frames != np.round(frames),
            "the frame number is before the first frame": frames < 0,
            f"the frame number is over {MAX_FRAMES:,}": frames > MAX_FRAMES,
            "the tube has a second box on this frame": np.r_[False, frames[1:] == frames[:-1]],
            "a coordinate is missing or far too large": ~(np.abs(boxes) < MAX_COORDINATE).all(axis=1),
            "the box has a negative width or height": (boxes[:, 2:] < boxes[:, :2]).any(axis=1),
        }
        for problem, faulty in faults.items():
            if faulty.any():
                place = places[faulty.argmax()]
                raise InputError(problem, file=self.path, place=place, remedy="Correct or remove the box.")


def runs_of_frames(frames: np.ndarray) -> list[np.ndarray]:
    """The indices of each stretch of `frames` that has no gap."""
    order = np.argsort(frames, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(frames[order]) > 1) + 1) if len(order) else []


def checked(labels: VideoTubes, video: VideoTubes, source: LabelFile) -> VideoTubes:
    """`labels` with the name, size and length of `video`, and with boxes cut to its picture.

    A box wholly outside the video is an error. One that only reaches past the edge is noted in `source`.
    """
    stated, actual = (f"{side.width}x{side.height}" for side in (labels, video))
    if labels.width and labels.height and stated != actual:
        problem = f"labels a {stated} picture, but {video.video} is {actual}"
        raise InputError(problem, file=source.path, remedy="Use the video that was labelled, at that size.")
    if labels.frames and video.frames and abs(labels.frames - video.frames) > 1:
        source.notes.append(f"was made for {labels.frames} frames, but {video.video} has {video.frames}")
    tubes, cut = [], []
    for tube in labels.tubes:
        inside = _inside(tube, video, source.path)
        cut += [_place(tube, row) for row in np.flatnonzero((np.abs(inside - tube.boxes) > 1).any(axis=1))]
        tubes.append(replace(tube, boxes=inside, places=None))
    if cut:
        source.notes.append(
            f"{len(cut)} boxes reach past the picture's edge and were cut to it (first: {cut[0]})"
        )
    return replace(video, tubes=tubes)


def _inside(tube: Tube, video: VideoTubes, path: Path) -> np.ndarray:
    if video.frames is not None and tube.end > video.frames:
        raise InputError(
            f"the box lies after the end of {video.video}, which has {video.frames} frames",
            file=path,
            place=_place(tube, max(video.frames - tube.start, 0)),
            remedy="Check that the labels belong to this video, and where their frame numbers start.",
        )
    if video.width is None or video.height is None:
        return tube.boxes
    if any(mask["size"] != [video.height, video.width] for mask in tube.masks or ()):
        problem = f"a mask is not of the video's size, {video.width}x{video.height}"
        raise InputError(problem, file=path, place=_place(tube, 0), remedy="Draw it at that size.")
    inside = geometry.clip(tube.boxes, video.width, video.height)
    outside = (geometry.area(inside) == 0) & (inside != tube.boxes).any(axis=1)
    if outside.any():
        corners = " ".join(f"{value:g}" for value in tube.boxes[outside.argmax()])
        raise InputError(
            f"the box {corners} lies outside the {video.width}x{video.height} picture",
            file=path,
            place=_place(tube, int(outside.argmax())),
            remedy="Correct it, or check that the labels belong to this video.",
        )
    return inside


def _place(tube: Tube, row: int | np.integer) -> str:
    return tube.places[row] if tube.places else f"{tube.label}, frame {tube.start + row}"


def respell(videos: Sequence[VideoTubes]) -> None:
    """Give labels that differ only in case or spacing the spelling of the first."""
    spellings: dict[str, str] = {}
    for tube in (tube for video in videos for tube in video.tubes):
        tube.label = spellings.setdefault(plain_name(tube.label), tube.label)


def plain_name(name: str) -> str:
    """macOS stores accents decomposed, and people and Windows ignore case."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def class_names(folders: Sequence[Path]) -> list[str]:
    """The names in the first `classes.txt` or `labels.txt` in `folders`: one a line, class 1 first."""
    for folder in folders:
        for path in (folder / name for name in CLASS_FILES):
            if path.is_file():
                return read_lines(path)
    return []


def read_lines(path: Path) -> list[str]:
    """The lines that are not blank, without their padding."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError("is not UTF-8 text", file=path, remedy="Save it as UTF-8.") from None
    return [line.strip() for line in lines if line.strip()]


def check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        problem = f"{size >> 20} MB is over the limit of {MAX_BYTES >> 20} MB for labels"
        raise InputError(problem, file=path, remedy="Split it by video.")
