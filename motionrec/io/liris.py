"""The XML of the LIRIS HARL data set."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from motionrec.core.boxes import from_xywh
from motionrec.core.errors import InputError
from motionrec.core.tubes import Tube, VideoTubes
from motionrec.io.labels import LabelFile, TubeBuilder, class_names
from motionrec.io.xml_files import XmlFile, escaped, write_xml

CLASSES = (
    "discussion",
    "give an object",
    "put or take an object",
    "enter or leave a room",
    "try to enter and fail",
    "unlock and enter",
    "leave baggage",
    "handshake",
    "type",
    "telephone",
)


def read_liris(xml: XmlFile, first_frame: int = 1) -> LabelFile:
    """A `classes.txt` in the file's folder or the one above names the classes, if not LIRIS's own."""
    folder = xml.path.absolute().parent
    classes = class_names([folder, folder.parent]) or list(CLASSES)
    builder, videos = TubeBuilder(xml.path), []
    for video in xml.root.iter("video"):
        actions = [action for action in video.iter("action") if action.find("bbox") is not None]
        tubes = [_tube(xml, action, _label(xml, action, classes), first_frame, builder) for action in actions]
        videos.append(VideoTubes((video.findtext("videoname") or "").strip() or xml.path.stem, tubes))
    return LabelFile(xml.path, "liris", videos or [VideoTubes(xml.path.stem)], classes)


def _label(xml: XmlFile, action: Element, classes: Sequence[str]) -> str:
    if name := action.get("name"):
        return name
    number = xml.number(action, "class")
    if number not in range(1, len(classes) + 1):
        remedy = "Correct it, or name your classes in a classes.txt, one a line."
        raise xml.error(action, f"class {number:g} is not between 1 and {len(classes)}", remedy)
    return classes[int(number) - 1]


def _tube(xml: XmlFile, action: Element, label: str, first_frame: int, builder: TubeBuilder) -> Tube:
    boxes = action.findall("bbox")
    rows = np.array(
        [[xml.number(box, name) for name in ("framenr", "x", "y", "width", "height")] for box in boxes]
    )
    places = [
        f"{xml.place(box)}, action {action.get('nr', '?')}, framenr {box.get('framenr')}" for box in boxes
    ]
    tube = builder.build(label, rows[:, 0] - first_frame, from_xywh(rows[:, 1:]), places)
    if "score" in action.attrib:
        tube.score = xml.number(action, "score")
    return tube


def write_liris(path: Path, video_tubes: VideoTubes, classes: Sequence[str]) -> None:
    """Class 1 is `classes[0]`, frames count from 1, and boxes are rounded to whole pixels.

    An action also gets its `score`, and its `name` where that is not LIRIS's own; other readers ignore both.
    """
    if unnumbered := {tube.label for tube in video_tubes.tubes} - set(classes):
        raise InputError(
            f"the class {min(unnumbered)!r} has no number", file=path, remedy="Add it to the classes."
        )
    write_xml(path, _lines(video_tubes, classes))


def _lines(video: VideoTubes, classes: Sequence[str]) -> Iterator[str]:
    yield f"<tagset>\n  <video>\n    <videoName>{escaped(video.video)}</videoName>"
    for number, tube in enumerate(video.tubes, 1):
        index = classes.index(tube.label)
        name = "" if CLASSES[index : index + 1] == (tube.label,) else f' name="{escaped(tube.label)}"'
        score = "" if tube.score == 1 else f' score="{float(tube.score)}"'
        yield f'    <action nr="{number}" class="{index + 1}"{name}{score}>'
        for frame, (x1, y1, x2, y2) in enumerate(np.rint(tube.boxes).astype(int).tolist(), tube.start + 1):
            yield f'      <bbox x="{x1}" y="{y1}" width="{x2 - x1}" height="{y2 - y1}" framenr="{frame}"/>'
        yield "    </action>"
    yield "  </video>\n</tagset>"
