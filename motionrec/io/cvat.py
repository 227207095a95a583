"""CVAT's "CVAT for video 1.1" XML."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from motionrec.core.errors import InputError
from motionrec.core.tubes import Tube, VideoTubes
from motionrec.io.labels import LabelFile, TubeBuilder
from motionrec.io.xml_files import XmlFile, escaped, write_xml

ACTION_ATTRIBUTES = ("action", "activity", "behaviour", "behavior")
TRACK_LABEL = "label"
_NO_ACTION = {"", "__undefined__", "undefined", "none", "no action", "no_action", "background", "false", "-"}
_SCORE = (
    "<attribute><name>score</name><mutable>False</mutable><input_type>text</input_type>"
    "<default_value>1</default_value><values>1</values></attribute>"
)


@dataclass
class _Box:
    frame: float
    corners: list[float]
    outside: bool
    values: dict[str, str]
    place: str


def read_cvat(xml: XmlFile, attribute: str | Sequence[str] | None = None) -> LabelFile:
    """`attribute` names the attributes that hold the action, or is `label` for the track's label.

    By default it is the first of `ACTION_ATTRIBUTES` that the file has, or else the track's label.
    """
    _refuse_other_exports(xml)
    present = _attribute_names(xml.root)
    sources = _action_sources(xml.path, attribute, present)
    match = re.search(r"step\s*=\s*(\d{1,6})", xml.root.findtext("meta//frame_filter") or "")
    step = int(match[1]) if match else 1
    builder, tubes, unused = TubeBuilder(xml.path), [], []
    for track in xml.root.findall("track"):
        boxes = list(_boxes(xml, track))
        found = [tube for source in sources for tube in _tubes(boxes, source, step, builder)]
        tubes += found
        unused += [] if found else [track.get("label", "")]
    notes = []
    if unused:
        kinds = ", ".join(sorted(set(unused)))
        notes.append(f"{len(unused)} tracks have no box with an action and were left out ({kinds})")
    if others := sorted(present - {*sources, "score"}):
        choice = f"data.attribute or --attribute chooses among {', '.join(others)}"
        notes.append(f"the action is read from {', '.join(sources)!r}; {choice}")
    name = xml.root.findtext("meta//source") or xml.root.findtext("meta/task/name") or xml.path.stem
    sides = [xml.root.find(f"meta//original_size/{side}") for side in ("width", "height")]
    width, height = (None if side is None else int(xml.number(side)) for side in sides)
    return LabelFile(
        xml.path, "cvat", [VideoTubes(name.strip(), tubes, _frames(xml, step), width, height)], notes=notes
    )


def _frames(xml: XmlFile, step: int) -> int | None:
    """A task's size is its video's length only if it starts with the video and skips nothing."""
    size, start = xml.root.find("meta/task/size"), xml.root.findtext("meta/task/start_frame") or "0"
    return int(xml.number(size)) or None if size is not None and step == 1 and start.strip() == "0" else None


def _refuse_other_exports(xml: XmlFile) -> None:
    if (image := xml.root.find("image")) is not None:
        remedy = 'In CVAT, draw boxes in Track mode and export as "CVAT for video 1.1".'
        raise xml.error(image, 'this is the "CVAT for images" export, which has no tracks', remedy)
    if len(tasks := xml.root.findall("meta/project/tasks/task")) > 1:
        remedy = 'Export each task on its own as "CVAT for video 1.1".'
        raise xml.error(tasks[1], f"this is a whole project of {len(tasks)} videos", remedy)


def _attribute_names(root: Element) -> set[str]:
    names = {element.get("name", "") for element in root.iterfind("track/box/attribute")}
    for declared in root.iterfind("meta//labels//attribute"):
        old_style = re.match(r"[~@]\w+=([^:]*)", declared.text or "")
        names.add(old_style[1] if old_style else declared.findtext("name") or "")
    return {name.strip().casefold() for name in names} - {""}


def _action_sources(path: Path, attribute: str | Sequence[str] | None, present: set[str]) -> list[str]:
    if not attribute:
        return [next((name for name in ACTION_ATTRIBUTES if name in present), TRACK_LABEL)]
    names = [
        name.strip().casefold()
        for name in (attribute.split(",") if isinstance(attribute, str) else attribute)
    ]
    for name in names:
        if name not in present | {TRACK_LABEL}:
            remedy = f"Choose among {', '.join([TRACK_LABEL, *sorted(present)])}."
            raise InputError(f"has no attribute {name!r}", file=path, remedy=remedy)
    return names


def _boxes(xml: XmlFile, track: Element) -> Iterator[_Box]:
    values = {TRACK_LABEL: track.get("label", "").strip()}
    for box in sorted(track.findall("box"), key=lambda box: xml.number(box, "frame")):
        # An attribute keeps its value until a later box changes it.
        values = values | {item.get("name", "").strip().casefold(): (item.text or "").strip() for item in box}
        corners = [xml.number(box, name) for name in ("xtl", "ytl", "xbr", "ybr")]
        if "rotation" in box.attrib:
            corners = _upright(corners, xml.number(box, "rotation"))
        outside = box.get("outside", "0").strip().casefold() in ("1", "true")
        place = f"{xml.place(box)}, track {track.get('id') or track.get('label')}, frame {box.get('frame')}"
        yield _Box(xml.number(box, "frame"), corners, outside, values, place)


def _upright(corners: list[float], degrees: float) -> list[float]:
    """The box around one that is turned about its centre."""
    low, high = np.reshape(corners, (2, 2))
    cos, sin = abs(np.cos(np.radians(degrees))), abs(np.sin(np.radians(degrees)))
    sides = np.array([[cos, sin], [sin, cos]]) @ (high - low)
    return [*(low + high - sides) / 2, *(low + high + sides) / 2]


def _tubes(boxes: list[_Box], source: str, step: int, builder: TubeBuilder) -> Iterator[Tube]:
    """A tube for each stretch of a track in which it is visible and its action stays the same."""
    passed = 0
    for action, group in groupby(boxes, lambda box: _action(box, source)):
        stretch = list(group)
        passed += len(stretch)
        if action is None:
            continue
        following = boxes[passed] if passed < len(boxes) else None
        # Between key frames, CVAT goes on showing a box until the next one.
        ends_later = following is not None and following.frame - step > stretch[-1].frame
        if following and ends_later:
            stretch.append(following)
        if following and ends_later and following.outside:
            stretch[-1] = replace(following, corners=stretch[-2].corners)
        frames, corners = [box.frame for box in stretch], np.array([box.corners for box in stretch])
        tube = builder.build(action, frames, corners, [box.place for box in stretch])
        tube.boxes = tube.boxes[:-step] if ends_later else tube.boxes
        tube.score = _score(stretch[0])
        yield tube


def _action(box: _Box, source: str) -> str | None:
    value = box.values.get(source, "")
    if box.outside or not value:
        return None
    if source == TRACK_LABEL:
        return value
    return None if value.casefold() in _NO_ACTION else source if value.casefold() == "true" else value


def _score(box: _Box) -> float:
    try:
        score = float(box.values.get("score") or 1)
    except ValueError:  # The attribute means something else in this project.
        return 1.0
    return score if np.isfinite(score) else 1.0


def write_cvat(path: Path, video: VideoTubes, classes: Sequence[str]) -> None:
    """A track for each tube, labelled with its action. Its score is an attribute."""
    tracks = (line for number, tube in enumerate(video.tubes) for line in _track(number, tube, video.frames))
    head = [
        "<annotations>",
        "  <version>1.1</version>",
        "  <meta><task>",
        *_task(video, classes),
        "  </task></meta>",
    ]
    write_xml(path, chain(head, tracks, ["</annotations>"]))


def _task(video: VideoTubes, classes: Sequence[str]) -> Iterator[str]:
    yield f"    <name>{escaped(video.video)}</name><mode>interpolation</mode>"
    if frames := video.frames:
        yield f"    <size>{frames}</size><start_frame>0</start_frame><stop_frame>{frames - 1}</stop_frame>"
    if (width := video.width) and (height := video.height):
        yield f"    <original_size><width>{width}</width><height>{height}</height></original_size>"
    yield "    <labels>"
    for name in classes:
        yield f"      <label><name>{escaped(name)}</name><attributes>{_SCORE}</attributes></label>"
    yield "    </labels>"


def _track(number: int, tube: Tube, frames: int | None) -> Iterator[str]:
    yield f'  <track id="{number}" label="{escaped(tube.label)}" source="auto">'
    boxes, score = tube.boxes.tolist(), f'<attribute name="score">{float(tube.score)}</attribute>'
    # Without a last box that is outside, CVAT would carry the track on to the video's end.
    for frame, (x1, y1, x2, y2) in enumerate(boxes if tube.end == frames else boxes + boxes[-1:], tube.start):
        yield (
            f'    <box frame="{frame}" outside="{frame == tube.end:d}" occluded="0" keyframe="1" '
            f'xtl="{x1:.2f}" ytl="{y1:.2f}" xbr="{x2:.2f}" ybr="{y2:.2f}" z_order="0">{score}</box>'
        )
    yield "  </track>"
