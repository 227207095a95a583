"""MOTChallenge text: `frame, id, left, top, width, height, confidence, class, ...`, counted from 1."""

import configparser
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from motionrec.core.boxes import from_xywh
from motionrec.core.errors import InputError
from motionrec.core.tubes import VideoTubes
from motionrec.io.labels import LabelFile, TubeBuilder, class_names, read_lines, runs_of_frames
from motionrec.io.tables import Row, Table, key, read_table

DEFAULT_CLASS = "person"
DETECTIONS = "mot detections"
_HEADINGS = {
    "frame": ("frame", "frameid", "framenumber", "framenr"),
    "id": ("id", "trackid", "track", "objectid", "identity"),
    "left": ("bbleft", "left", "x", "x1", "xmin", "bboxleft"),
    "top": ("bbtop", "top", "y", "y1", "ymin", "bboxtop"),
    "width": ("bbwidth", "width", "w", "bboxwidth"),
    "height": ("bbheight", "height", "h", "bboxheight"),
    "confidence": ("conf", "confidence", "score", "notignored", "flag", "mark"),
    "class": ("class", "classid", "label", "action", "category"),
}
_REMEDY = "MOT rows are frame, id, left, top, width, height, then optionally confidence and class."


def read_mot(path: Path, first_frame: int = 1) -> LabelFile:
    """A tube for each gapless stretch of a track with one class. `labels.txt` beside it names classes."""
    name = sequence_folder(path).name if key(path.stem) in ("gt", "det") else path.stem
    labels = LabelFile(path, "mot", [VideoTubes(name)], class_names([path.parent]))
    if not path.stat().st_size:
        labels.notes.append("is empty, and was read as a video with no action")
        return labels
    table = read_table(path)
    columns, rows = _layout(table)
    values = table.numbers(rows, [columns[name] for name in list(_HEADINGS)[:6]])
    if np.isnan(values).any():
        raise table.error(rows[np.isnan(values).any(axis=1).argmax()], "a value is missing", _REMEDY)
    frames, tracks, boxes = values[:, 0] - first_frame, values[:, 1], from_xywh(values[:, 2:] - [1, 1, 0, 0])
    scores = _confidences(table, rows, columns, labels)
    names = [_class(table, row, columns, labels.classes) for row in rows]
    labels.classless = set(names) == {DEFAULT_CLASS}
    if (tracks < 0).all():
        labels.format = DETECTIONS
        labels.notes.append("these are detections without track ids, so each box is a tube of one frame")
    members: dict[tuple[float, str], list[int]] = {}
    for index in np.flatnonzero(~np.isnan(scores)).tolist():
        members.setdefault((tracks[index] if tracks[index] >= 0 else -1 - index, names[index]), []).append(
            index
        )
    builder = TubeBuilder(path)
    for (_, label), indices in members.items():
        for run in runs_of_frames(frames[indices]):
            own = np.take(indices, run)
            tube = builder.build(
                label, frames[own], boxes[own], [f"line {rows[index].line}" for index in own]
            )
            tube.score = float(scores[own].mean())
            labels.videos[0].tubes.append(tube)
    return labels


def holds_boxes(path: Path) -> bool:
    """Whether a table is MOT rather than points: its first rows hold a frame, a track and a box."""
    table = read_table(path)
    try:
        columns, rows = _layout(table)
    except InputError:
        return False
    fitting = 0
    for row in rows[:20]:
        with suppress(InputError):
            frame, track, width = (table.number(row, columns[name]) for name in ("frame", "id", "width"))
            fitting += frame.is_integer() and track.is_integer() and width != 0
    return 2 * fitting >= len(rows[:20])


def sequence_folder(path: Path) -> Path:
    """The folder that a `gt/gt.txt` belongs to."""
    folder = path.absolute().parent
    return folder.parent if key(folder.name) in ("gt", "det") else folder


def sequence_fps(folder: Path) -> float | None:
    """The rate in a sequence's `seqinfo.ini`."""
    path, settings = folder / "seqinfo.ini", configparser.ConfigParser(interpolation=None)
    if not path.is_file():
        return None
    try:
        settings.read_file(read_lines(path))
        return settings.getfloat("Sequence", "frameRate", fallback=None)
    except (configparser.Error, ValueError):
        raise InputError(
            "frameRate cannot be read", file=path, remedy="Correct or remove the file."
        ) from None


def _layout(table: Table) -> tuple[dict[str, int], list[Row]]:
    """Columns by name if there is a header, and otherwise by MOT's order."""
    data = [index for index, row in enumerate(table.rows) if row.is_numeric and len(row.filled) > 3]
    if not data:
        raise InputError("holds no rows of boxes", file=table.path, remedy=_REMEDY)
    rows = [row for row in table.rows[data[0] :] if row[0][:1].isdigit() or row.is_numeric]
    for header in table.rows[: data[0]]:
        keys = [key(cell) for cell in header.cells]
        named = {
            name: [keys.index(word) for word in words if word in keys] for name, words in _HEADINGS.items()
        }
        if all(named[name] for name in list(_HEADINGS)[:6]):
            return {name: columns[0] for name, columns in named.items() if columns}, rows
        if len(header.filled) >= len(rows[0].filled):
            raise table.error(header, "these are not MOT's columns", _REMEDY)
    first = min(next(column for column, cell in enumerate(row.cells) if cell) for row in rows[:100])
    count = max(len(row.filled) for row in rows[:100])
    if not 6 <= count <= 10:
        raise table.error(rows[0], f"has {count} values, not 6 to 10", _REMEDY)
    # The ten-column form ends in a position in the world, not in a class.
    return {
        name: first + column for column, name in enumerate(list(_HEADINGS)[: 7 if count == 10 else count])
    }, rows


def _confidences(table: Table, rows: Sequence[Row], columns: dict[str, int], labels: LabelFile) -> np.ndarray:
    """NaN for the rows that ground truth marks, with a 0, as not to be used."""
    if "confidence" not in columns:
        return np.ones(len(rows))
    scores = np.nan_to_num(table.numbers(rows, [columns["confidence"]])[:, 0], nan=1)
    if np.all(scores == -1):
        return np.ones(len(rows))
    if set(scores) == {0, 1}:
        labels.notes.append(f"{np.sum(scores == 0)} boxes are marked as ignored and were left out")
        return np.where(scores == 0, np.nan, scores)
    return scores


def _class(table: Table, row: Row, columns: dict[str, int], classes: Sequence[str]) -> str:
    cell = row[columns["class"]] if "class" in columns else ""
    if cell[:1].isalpha():
        return cell
    number = table.number(row, columns["class"]) if cell else -1
    if not number >= 0:
        return classes[0] if len(classes) == 1 else DEFAULT_CLASS
    if not classes:
        return DEFAULT_CLASS if number == 1 else f"class {number:g}"
    if number not in range(1, len(classes) + 1):
        raise table.error(
            row, f"class {cell} is not among the {len(classes)} named", "Name it; class 1 is the first line."
        )
    return classes[int(number) - 1]
