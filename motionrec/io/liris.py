"""The XML of the LIRIS HARL data set."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Comment, Element

import numpy as np

from motionrec.core.boxes import from_xywh
from motionrec.core.errors import InputError
from motionrec.core.tubes import Tube, VideoTubes
from motionrec.io.files import FORMAT_VERSION
from motionrec.io.labels import LabelFile, TubeBuilder, class_names
from motionrec.io.xml_files import XmlFile, add, write_xml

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
    root = Element("tagset")
    root.append(Comment(f" format_version {FORMAT_VERSION} "))
    video = add(root, "video")
    add(video, "videoName", video_tubes.video)
    for number, tube in enumerate(video_tubes.tubes, 1):
        if tube.label not in classes:
            raise InputError(
                f"the class {tube.label!r} has no number", file=path, remedy="Add it to the classes."
            )
        index = classes.index(tube.label)
        action = add(video, "action", **{"nr": number, "class": index + 1})
        if CLASSES[index : index + 1] != (tube.label,):
            action.set("name", tube.label)
        if tube.score != 1:
            action.set("score", repr(float(tube.score)))
        for frame, (x1, y1, x2, y2) in enumerate(np.rint(tube.boxes).astype(int).tolist(), tube.start + 1):
            add(action, "bbox", x=x1, y=y1, width=x2 - x1, height=y2 - y1, framenr=frame)
    write_xml(path, root)
