import contextlib
import pickle
import warnings

import c3d
import h5py
import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from motionrec.core.errors import InputError
from motionrec.io.points import read_animals, read_keypoints, read_markers, read_points

NAMES = ("Withers", "Left hoof")
MM = np.array([[[10.5, 20.25, 1500.5], [30.5, 40.5, 50.5]]]) + np.arange(4)[:, None, None]
MM[2, 1] = np.nan
METRES = MM / 1000


def rows(separator, lead=lambda i: [i + 1, i / 50], values=MM, missing=""):
    cells = [
        [*lead(i), *(missing if np.isnan(v) else v for v in frame.ravel())] for i, frame in enumerate(values)
    ]
    return "".join(separator.join(map(str, row)) + "\n" for row in cells)


def headings(form, separator=","):
    return separator.join(form.format(name, axis) for name in NAMES for axis in "XYZ") + "\n"


QUALISYS = (
    "NO_OF_FRAMES\t4\nNO_OF_MARKERS\t2\nFREQUENCY\t50\nDATA_INCLUDED\t3D\nMARKER_NAMES\tWithers\tLeft hoof\n"
)
TRC = (
    "PathFileType\t4\t(X/Y/Z)\ta.trc\nDataRate\tCameraRate\tNumFrames\tNumMarkers\tUnits\n50\t50\t4\t2\tmm\n"
    "Frame#\tTime\tWithers\t\t\tLeft hoof\t\t\n\t\tX1\tY1\tZ1\tX2\tY2\tZ2\n\n"
)
MARKER_TEXTS = {
    "wide.csv": "Frame#,Time," + headings("{}{}") + rows(","),
    "cm.csv": "time (s)," + headings("{} {} [cm]") + rows(",", lambda i: [i / 50], MM / 10),
    "y-up.csv": "Frame,Time," + headings("{}_{}") + rows(",", values=METRES[..., [1, 2, 0]]),
    "z-down.csv": "Frame,Time," + headings("{}.{}") + rows(",", values=MM * [1, -1, -1]),
    "german.csv": "Messung 1\n\nFrame;Time;" + headings("{} {}", ";") + rows(";").replace(".", ","),
    "units.csv": "Frame,Time,"
    + headings("{}{}")
    + ",s"
    + ",mm" * 6
    + "\n"
    + rows(",").replace("1,0.0,", "1,,"),
    "a.trc": TRC + rows("\t"),
    "commas.trc": (TRC + rows("\t")).replace("\t", ","),
    "bare.tsv": QUALISYS + rows("\t", lambda i: [], missing="0.000"),
    "timed.tsv": QUALISYS + "TRAJECTORY_TYPES\tMixed\tMixed\n" + rows("\t", missing="NULL"),
    "headed.tsv": QUALISYS + "Frame\tTime\t" + headings("{} {}", "\t") + rows("\t", missing="0"),
    "vicon.csv": "Trajectories\n50\n,,Withers,,,Left hoof,,\n"
    + "Frame,Sub Frame,X,Y,Z,X,Y,Z\n,,mm,mm,mm,mm,mm,mm\n"
    + rows(",", lambda i: [i + 1, 0]),
}
PIXELS = MM[..., :2]
SCORED = np.concatenate([PIXELS, np.full((4, 2, 1), 0.75)], -1)
DLC = (
    "scorer"
    + ",net" * 6
    + "\nbodyparts"
    + ",Withers" * 3
    + ",Left hoof" * 3
    + "\ncoords"
    + ",x,y,likelihood" * 2
    + "\n"
) + rows(",", lambda i: [i], SCORED)
LABELS = [("net", name, axis) for name in NAMES for axis in ("x", "y", "likelihood")]


def write_c3d(path):
    writer = c3d.Writer(point_rate=50)
    residual = np.where(np.isnan(MM[..., :1]), -1, 0)
    points = np.concatenate([np.nan_to_num(MM, nan=7), residual, residual], -1).astype(np.float32)
    writer.add_frames(np.array([(frame, np.empty((0, 0))) for frame in points], object))
    writer.set_point_labels(list(NAMES))
    with path.open("wb") as file, warnings.catch_warnings(action="ignore"):
        writer.write(file)


def write_pandas_table(path, labels=LABELS):
    with h5py.File(path, "w") as file:
        group = file.create_group("df")
        group.attrs["pandas_type"] = "frame_table"
        group["table"] = np.array(
            list(enumerate(SCORED.reshape(4, 6))), [("index", "i8"), ("values_block_0", "f8", 6)]
        )
        group["table"].attrs["values_block_0_kind"] = np.bytes_(pickle.dumps(labels, 0))


def write_pandas_fixed(path):
    with h5py.File(path, "w") as file:
        group = file.create_group("df")
        group.attrs.update(pandas_type="frame", nblocks=1, block0_items_nlevels=3)
        group["axis1"], group["block0_values"] = np.arange(4), SCORED.reshape(4, 6)
        for level, column in enumerate(np.array(LABELS, "S").T):
            group[f"block0_items_level{level}"], group[f"block0_items_label{level}"] = np.unique(
                column, return_inverse=True
            )


def write_sleap(path):
    with h5py.File(path, "w") as file:
        file["node_names"], file["tracks"] = np.array(NAMES, "S"), PIXELS.T[None]
        file["point_scores"] = SCORED[..., 2].T[None]


def write_workbook(path):
    """As pandas writes DeepLabCut's columns, with merged cells."""
    book = openpyxl.Workbook()
    header = [
        ["scorer", "net"],
        ["bodyparts", "Withers", None, None, "Left hoof"],
        ["coords", *["x", "y", "likelihood"] * 2],
        [],
    ]
    for row in header + [
        [i, *(None if np.isnan(v) else v for v in frame.ravel())] for i, frame in enumerate(SCORED)
    ]:
        book.active.append(row)
    book.save(path)


TEXTS = MARKER_TEXTS | {
    "dlc.csv": DLC,
    "flat.csv": "video,frame,"
    + ",".join(f"{n}_{a}" for _, n, a in LABELS)
    + "\n"
    + rows(",", lambda i: ["v", i], SCORED),
    "sleap.csv": "track,frame_idx,instance.score,"
    + ",".join(f"{name}.{axis}" for name in NAMES for axis in ("x", "y", "score"))
    + "\n"
    + rows(",", lambda i: ["a", i, 1], SCORED),
}
WRITERS = {
    "a.c3d": write_c3d,
    "table.h5": write_pandas_table,
    "fixed.h5": write_pandas_fixed,
    "sleap.h5": write_sleap,
    "dlc.xlsx": write_workbook,
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("points")
    for name, text in TEXTS.items():
        (folder / name).write_text(text)
    for name, write in WRITERS.items():
        write(folder / name)
    return folder


@pytest.mark.parametrize("name", [*MARKER_TEXTS, "a.c3d"])
def test_markers(files, name):
    markers = read_markers(files / name)
    assert (markers.names, markers.fps) == (NAMES, 50)
    np.testing.assert_allclose(markers.positions, METRES)


@pytest.mark.parametrize(
    "name", ["dlc.csv", "flat.csv", "sleap.csv", "table.h5", "fixed.h5", "sleap.h5", "dlc.xlsx"]
)
def test_keypoints(files, name):
    keypoints = read_keypoints(files / name)
    assert keypoints.names == NAMES
    np.testing.assert_array_equal(keypoints.positions, PIXELS)
    np.testing.assert_array_equal(keypoints.confidence, 0.75 * np.isfinite(PIXELS[..., 0]))


def read_text(folder, text, **options):
    (folder / "a.csv").write_text(text)
    return read_points(folder / "a.csv", **options)


def test_the_user_overrides_unit_and_up_axis(files):
    markers = read_markers(files / "wide.csv", unit="cm", up="y")
    np.testing.assert_allclose(markers.positions, 10 * METRES[..., [2, 0, 1]])


def test_skipped_frames_become_gaps_and_rounded_times_give_the_rate(tmp_path):
    text = "Time,ax,ay,az\n" + "".join(f"{i / 120:.3f},1,2,{i}\n" for i in range(200) if i not in (50, 51))
    markers = read_text(tmp_path, text, unit="m")
    assert (markers.fps, len(markers)) == (120, 200)
    assert np.flatnonzero(np.isnan(markers.positions[:, 0, 0])).tolist() == [50, 51]


def test_a_row_that_lost_a_point_is_not_read_shifted(tmp_path):
    markers = read_text(
        tmp_path, MARKER_TEXTS["wide.csv"].replace("11.5,21.25,1501.5,", "").replace(",,,", "")
    )
    assert np.isnan(markers.positions[1]).all() and "line 3" in markers.notes[0]
    np.testing.assert_allclose(markers.positions[2], METRES[2])


def test_the_vienna_layout_takes_its_rate_from_the_index(tmp_path):
    (tmp_path / "index.csv").write_text("file,horse,gait,fps\na.csv,1,trot,120\n")
    markers = read_text(tmp_path, ",".join(["0.5,0.1,1.5"] * 3 + ["0.4,0.1,0.1"] * 4) + "\n")
    assert (markers.fps, markers.names[3], markers.positions[0, 0, 2]) == (120, "HFL", 1.5)


def test_one_of_several_animals_must_be_chosen(tmp_path):
    text = DLC.replace("bodyparts", "individuals" + ",Ada" * 3 + ",Bo" * 3 + "\nbodyparts")
    assert read_text(tmp_path, text, individual="bo").names == ("Left hoof",)
    for individual in (None, "Cy"):
        with pytest.raises(InputError, match="--individual: Ada, Bo"):
            read_text(tmp_path, text, individual=individual)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("frame,ax,ay\n0,1,2\n999999999999,1,2\n", "over the limit"),
        ("frame,ax,ay\n0,1,2\n0,3,4\n", "same frame"),
        ("ax,ay,az,bx,by\n1,2,3,4,5\n", "'b' has no z"),
        ("ax,ay\n0,0\n", "every point is missing"),
        ("1,2,3,4,5,6\n", "under headings"),
        (DLC.replace("\n0,", "\nimg0.png,"), "separate labelled pictures"),
        (QUALISYS.replace("3D", "6D"), "no 3D positions"),
    ],
)
def test_refusals(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        read_text(tmp_path, text)


def test_a_pickle_in_hdf5_is_not_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    write_pandas_table(tmp_path / "a.h5", Touch())
    with pytest.raises(InputError, match="was not run"):
        read_points(tmp_path / "a.h5")
    assert not (tmp_path / "touched").exists()


def test_a_claimed_size_is_checked_before_memory_is_taken(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["node_names"] = np.array(NAMES, "S")
        file.create_dataset("tracks", (1, 2, 2, 10**11), "f8", chunks=(1, 2, 2, 10))
    with pytest.raises(InputError, match="over the limit"):
        read_points(tmp_path / "a.h5")


PIECES = st.sampled_from(
    [b"", b",", b"\t", b"\n", b'"', b"-", b"e999", b"9" * 20, b"x", b"\xff", b"\0", b" "]
)


@settings(max_examples=400)
@given(
    st.sampled_from([*TEXTS, "a.c3d", "dlc.xlsx"]),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 30), PIECES), max_size=4),
)
def test_a_damaged_file_is_read_or_refused(files, name, edits):
    content = bytearray((files / name).read_bytes())
    for place, length, piece in edits:
        start = int(place * min(len(content), 900))
        content[start : start + (length if name in TEXTS else len(piece))] = piece
    (damaged := files / f"damaged-{name}").write_bytes(content)
    with contextlib.suppress(InputError):
        for animal in read_animals(damaged):
            assert animal.positions.shape[1] == len(animal.names) and not np.isinf(animal.positions).any()


@pytest.mark.parametrize(
    ("name", "animals", "shape"),
    [
        ("deeplabcut/machinelabels.csv", 1, (192, 16, 2)),
        ("deeplabcut/testDLC_csv_table.csv", 1, (97, 14, 2)),
        ("deeplabcut/testDLC_csv_table_madlc.csv", 2, (97, 14, 2)),
        ("deeplabcut/testDLC_csv_table_multi.csv", 1, (98, 28, 2)),
        ("deeplabcut/testDLC_h5_table.h5", 1, (100, 14, 2)),
        ("deeplabcut/testDLC_h5_table_madlc.h5", 2, (100, 14, 2)),
        ("deeplabcut/testDLC_h5_table_multi.h5", 1, (100, 28, 2)),
        ("mocap/Dance.c3d", 1, (499, 40, 3)),
        ("mocap/sub_labels.c3d", 1, (333, 114, 3)),
        ("mocap/Gait.trc", 1, (487, 33, 3)),
        ("mocap/markers.trc", 1, (93, 51, 3)),
        ("sleap_anipose/minimal_mid_proofread.analysis.h5", 1, (120, 15, 2)),
    ],
)
def test_real_files(real_data, name, animals, shape):
    assert [one.positions.shape for one in read_animals(real_data / "pose_formats" / name)] == [
        shape
    ] * animals


@pytest.mark.parametrize("form", ["pi", "vr", "sr"])
def test_c3d_from_each_processor_agrees_with_the_c3d_package(real_data, form):
    with (
        (real_data / "pose_formats/mocap/Eb015pi.c3d").open("rb") as file,
        warnings.catch_warnings(action="ignore"),
    ):
        points = np.array([frame[1] for frame in c3d.Reader(file).read_frames()])
    expected = np.where(points[..., 3:4] < 0, np.nan, points[..., :3] / 1000)
    np.testing.assert_allclose(
        read_markers(real_data / f"pose_formats/mocap/Eb015{form}.c3d").positions, expected, atol=1e-6
    )
