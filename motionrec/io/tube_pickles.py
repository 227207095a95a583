"""The two pickles that label a whole data set: ACT's, and UCF101-24's `pyannot.pkl`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from motionrec.core.boxes import from_xywh
from motionrec.core.errors import InputError
from motionrec.core.tubes import Tube, VideoTubes
from motionrec.io.labels import LabelFile, NotLabels, TubeBuilder, read_lines
from motionrec.io.pickles import read_pickle

UCF24 = "ucf24"


def read_tube_pickle(path: Path) -> LabelFile:
    return tubes_of_pickle(path, read_pickle(path))


def holds_tubes(content: Any) -> bool:
    if not isinstance(content, dict):
        return False
    first = next(iter(content.values()), None)
    return "gttubes" in content or (isinstance(first, dict) and "annotations" in first)


def tubes_of_pickle(path: Path, content: Any) -> LabelFile:
    remedy = "Give the ACT layout (labels, gttubes) or UCF101-24's pyannot.pkl; see docs/tube-data.md."
    if not holds_tubes(content):
        raise NotLabels("holds no tubes", file=path, remedy=remedy)
    try:
        return _act(path, content) if "gttubes" in content else _ucf24(path, content)
    except InputError:
        raise
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        raise InputError(f"a field is missing or malformed ({error!r})", file=path, remedy=remedy) from None


def _act(path: Path, content: Mapping[str, Any]) -> LabelFile:
    """Of several splits, the first is used."""
    classes, builder, videos = [str(label) for label in content["labels"]], TubeBuilder(path), []
    lists = {split: content.get(f"{split}_videos") or [[]] for split in ("train", "val", "test")}
    splits = {split: [str(name) for name in names[0]] for split, names in lists.items()}
    for name in dict.fromkeys([*content["gttubes"], *(name for names in splits.values() for name in names)]):
        tubes = []
        for label, arrays in content["gttubes"].get(name, {}).items():
            for number, array in enumerate(arrays, 1):
                rows = np.array(array, float)
                if rows.ndim != 2 or rows.shape[1] < 5 or not len(rows) or label not in range(len(classes)):
                    remedy = "A tube's rows are frame x1 y1 x2 y2, and its class is an index into labels."
                    place = f"{name}, class {label}, tube {number}"
                    raise InputError("the tube is malformed", file=path, place=place, remedy=remedy)
                places = [
                    f"{name}, {classes[label]} tube {number}, row {row + 1}" for row in range(len(rows))
                ]
                tubes.append(builder.build(classes[label], rows[:, 0] - 1, rows[:, 1:5], places))
        frames = content.get("nframes", {}).get(name)
        size = content.get("resolution", {}).get(name)
        height, width = (None, None) if size is None else map(int, size)
        videos.append(VideoTubes(str(name), tubes, None if frames is None else int(frames), width, height))
    return LabelFile(path, "act", videos, classes, splits)


def _ucf24(path: Path, content: Mapping[str, Any]) -> LabelFile:
    """Frames are timestamp slots here; see `on_decoded_frames`. A class is named by its videos' folder."""
    classes = {int(video["label"]): name.split("/")[0] for name, video in content.items()}
    builder, videos = TubeBuilder(path), []
    for name, video in content.items():
        tubes = []
        for number, action in enumerate(video["annotations"], 1):
            start = int(action["sf"])
            boxes = from_xywh(action["boxes"])[: int(action["ef"]) - start] - 1
            places = [f"{name}, annotation {number}, box {row + 1}" for row in range(len(boxes))]
            tubes.append(
                builder.build(classes[int(action["label"])], start + np.arange(len(boxes)), boxes, places)
            )
        videos.append(VideoTubes(name, tubes))
    lists = {split: path.with_name(f"{split}list01.txt") for split in ("val", "test")}
    splits = {split: _listed(file) for split, file in lists.items() if file.is_file()}
    return LabelFile(path, UCF24, videos, [classes[label] for label in sorted(classes)], splits)


def _listed(path: Path) -> list[str]:
    return [line.split()[0].replace("\\", "/").removesuffix(".avi") for line in read_lines(path)]


def on_decoded_frames(video: VideoTubes, times: np.ndarray, fps: float) -> VideoTubes:
    """UCF101-24 labels every tick of the video's clock, also those whose frame was dropped."""
    slots = np.rint(times * fps).astype(int)
    tubes: list[Tube] = []
    for tube in video.tubes:
        if tube.end > slots[-1] + 2:  # Truly past the end: left as it is, for the check of boxes to report.
            tubes.append(tube)
        elif len(shown := np.flatnonzero((slots >= tube.start) & (slots < tube.end))):
            rows = slots[shown] - tube.start
            places = tube.places and [tube.places[row] for row in rows]
            tubes.append(replace(tube, start=int(shown[0]), boxes=tube.boxes[rows], places=places))
    return replace(video, tubes=tubes)
