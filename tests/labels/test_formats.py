import json
import pickle
import zipfile
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from motionrec import InputError, inspect
from motionrec.core import rle
from motionrec.core.tubes import VideoTubes
from motionrec.io.tube_files import LabelOptions, read_tube_file
from motionrec.io.tubes_json import read_tubes, write_tubes

MOT = "1,1,11,21,10.5,20,1,1,1\n2,1,12,21,10.5,20,1,1,1\n5,1,13,21,10.5,20,1,1,1\n1,2,1,1,5,5,0,1,1\n"
LIRIS = """<tagset><video><videoName>vid0001</videoName>
<action nr="1" class="8">
<bbox x="10" y="20" width="5" height="6" framenr="1"/>
<bbox x="14" y="20" width="5" height="6" framenr="3"/>
</action></video></tagset>"""
JSON = {"tubes": [{"label": "a", "start": 0, "boxes": [[0, 0, 2, 2]], "masks": [rle.encode(np.eye(3) > 0)]}]}


def cvat(*boxes):
    rows = [
        f'<box frame="{frame}" outside="{outside}" xtl="{frame}" ytl="0" xbr="50" ybr="9">'
        f'<attribute name="Action">{action}</attribute><attribute name="waving">true</attribute></box>\n'
        for frame, outside, action in boxes
    ]
    return f'<annotations><track label="person">\n{"".join(rows)}</track></annotations>'


@pytest.fixture
def read(tmp_path):
    def tubes(name, text, **options):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return read_tube_file(tmp_path / name, LabelOptions(**options)).videos[0].tubes

    return tubes


def spans(tubes):
    return [(tube.label, tube.start, tube.end) for tube in tubes]


def test_liris_counts_from_one_and_fills_skipped_frames(read):
    (tube,) = read("a.xml", LIRIS)
    assert spans([tube]) == [("handshake", 0, 3)]
    assert tube.boxes[1].tolist() == [12, 20, 17, 26]
    from_zero = LIRIS.replace('framenr="1"', 'framenr="0"')
    assert read("a.xml", from_zero, first_frame=0)[0].end == 4
    with pytest.raises(InputError, match=r"line 3.*first_frame=0"):
        read("a.xml", from_zero)


def test_cvat_actions_come_from_an_attribute_or_the_label(read):
    text = cvat(
        (0, 0, "walk"), (1, 0, "walk"), (2, 0, "__undefined__"), (3, 0, "sit"), (4, 1, "sit"), (7, 0, "sit")
    )
    assert spans(read("a.xml", text)) == [("walk", 0, 2), ("sit", 3, 4), ("sit", 7, 8)]
    assert spans(read("a.xml", text, attribute="label")) == [("person", 0, 4), ("person", 7, 8)]
    assert spans(read("a.xml", text, attribute="waving")) == [("waving", 0, 4), ("waving", 7, 8)]
    with pytest.raises(InputError, match="Choose among label, action, waving"):
        read("a.xml", text, attribute="pose")


def test_cvat_key_frames_are_interpolated_and_held_until_outside(read, tmp_path):
    text = cvat((0, 0, "walk"), (4, 0, "sit"), (8, 1, "sit"))
    walk, sit = read("a.xml", text)
    assert (walk.boxes[:, 0].tolist(), sit.boxes[:, 0].tolist()) == ([0, 1, 2, 3], [4, 4, 4, 4])
    with zipfile.ZipFile(tmp_path / "task.zip", "w") as archive:
        archive.writestr("annotations.xml", text)
    assert inspect(tmp_path / "task.zip")["boxes"] == 8


@pytest.mark.parametrize(
    "text",
    [
        MOT,
        "\ufeffMy tracks\r\n\r\n" + MOT.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        "Frame, ID, Left, Top, Width, Height, Conf, Class, Visibility\n" + MOT.replace(",", ", "),
        MOT.replace(",", " "),
        "".join(reversed(MOT.splitlines(keepends=True))),
    ],
)
def test_mot_as_people_save_it(read, text):
    tubes = read("a.txt", text)
    assert spans(tubes) == [("person", 0, 2), ("person", 4, 5)]
    assert tubes[0].boxes[0].tolist() == [10, 20, 20.5, 40]


def test_mot_classes_are_named_by_the_file_beside_it(read, tmp_path):
    (tmp_path / "labels.txt").write_text("\ufeffwalk\r\nsit\r\n", encoding="utf-8")
    assert spans(read("gt.txt", "1,1,1,1,5,5,1,1,1\n2,1,1,1,5,5,1,2,1\n")) == [("walk", 0, 1), ("sit", 1, 2)]


def test_tubes_json_keeps_everything(tmp_path, tube):
    masked = replace(tube("é", 3, 2, score=np.float32(0.5)), masks=[rle.encode(np.eye(48, 64) > 0)] * 2)
    write_tubes(tmp_path / "a.tubes.json", VideoTubes("a.mp4", [masked], np.int64(9), 64, 48, 29.97))
    video = read_tubes(tmp_path / "a.tubes.json")
    assert (video.video, video.frames, video.width, video.height, video.fps) == ("a.mp4", 9, 64, 48, 29.97)
    assert (spans(video.tubes), video.tubes[0].score, video.tubes[0].masks) == (
        [("é", 3, 5)],
        0.5,
        masked.masks,
    )


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.xml", LIRIS[:-30], r"a\.xml: line 4, column \d+: is not well-formed"),
        ("a.xml", LIRIS.replace('"14"', '"x"'), "line 4: the x of <bbox> is 'x'"),
        ("a.xml", LIRIS.replace('"8"', '"11"'), "line 2: class 11"),
        ("a.xml", LIRIS.replace('"3"', '"1"'), "line 4.*second box"),
        ("a.xml", LIRIS.replace('"3"', '"9999999999"'), "line 4.*over 10,000,000"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><tagset>&b;</tagset>', "entities are not read"),
        ("a.xml", "<a>" * 300 + "</a>" * 300, "depth"),
        ("a.xml", "<annotations><image/></annotations>", "CVAT for video 1.1"),
        ("a.txt", MOT + "6,1,1,1,-5,5,1,1,1\n", "line 5: the box has a negative"),
        ("a.txt", MOT + "6,1,1\n", "line 5: a value is missing"),
        ("a.json", json.dumps(JSON).replace("[3, 3]", "[3, 4]"), "tube 1: the masks are damaged"),
        ("a.json", "[" * 10**5, "depth"),
        ("a.pkl", pickle.dumps({"gttubes": {"v": {0: [np.ones(3)]}}, "labels": ["a"]}), "v, class 0, tube 1"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_faults_name_file_and_place(read, name, text, message):
    with pytest.raises(InputError, match=message):
        read(name, text)


ACT = pickle.dumps({"labels": ["a"], "gttubes": {"v": {0: [np.array([[1.0, 0, 0, 5, 5]])]}}}, protocol=2)
SEEDS = {
    "l.xml": LIRIS,
    "c.xml": cvat((0, 0, "a"), (3, 1, "a")),
    "m.txt": MOT,
    "t.json": json.dumps(JSON),
    "a.pkl": ACT,
}
PIECES = [
    b"",
    b"-",
    b"9999",
    b"1e99",
    b"nan",
    b".5",
    b'"',
    b",",
    b"\n",
    b"<",
    b"[]",
    b"null",
    b"\xff",
    b"\0",
    b"0",
]


@pytest.mark.parametrize("name", SEEDS)
@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        st.tuples(st.integers(0, 999), st.integers(0, 3), st.sampled_from(PIECES)), min_size=1, max_size=3
    )
)
def test_a_damaged_file_is_read_soundly_or_refused(read, name, edits):
    content = bytearray(SEEDS[name] if name == "a.pkl" else SEEDS[name].encode())
    for place, length, piece in edits:
        content[place % len(content) : place % len(content) + length] = piece
    with suppress(InputError):
        for tube in read(name, bytes(content)):
            assert tube.start >= 0
            assert len(tube.boxes)
            assert np.isfinite(tube.boxes).all()


@pytest.mark.parametrize(
    ("name", "tubes", "boxes"),
    [
        ("cvat/jaad_video_0003.xml", 2, 175),
        ("cvat/datumaro_for_video.xml", 1, 1),
        ("mot/gt.txt", 8, 359),
        ("mot/det.txt", 321, 321),
        ("act/gt.pkl", 8, 224),
    ],
)
def test_real_label_files(real_data, name, tubes, boxes):
    fields = inspect(real_data / "tube_formats" / name)
    assert (fields["kind"], fields["tubes"], fields["boxes"]) == ("tubes", tubes, boxes)
