"""Small files of every format. Those of points all hold the same two points in four frames."""

import json
import pickle
import warnings
from types import SimpleNamespace

import c3d
import h5py
import numpy as np
import openpyxl
import pytest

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
    "nexus.csv": "Devices\n1000\n,,Plate - Force,,\nFrame,Sub Frame,Fx,Fy,Fz\n,,N,N,N\n"
    + "".join(f"1,{sub},5,6,7\n" for sub in range(150))
    + "\nModel Outputs\n50\n,,Knee angle,,,Hip angle,,\nFrame,Sub Frame,X,Y,Z,X,Y,Z\n1,0,1,2,3,4,5,6\n"
    + "\nTrajectories\n50\n,,Withers,,,Left hoof,,\nFrame,Sub Frame,X,Y,Z,X,Y,Z\n,,mm,mm,mm,mm,mm,mm\n"
    + rows(",", lambda i: [i + 1, 0])
    + "\nSegments\n50\n,,Back,,\nFrame,Sub Frame,RX,RY,RZ\n1,0,1,2,3\n",
    "motive.csv": "Format Version,1.23,Take Name,a,Export Frame Rate,50.000000,Length Units,Meters\n\n"
    + ",Type"
    + ",Rigid Body" * 3
    + ",Marker" * 6
    + "\n,Name"
    + ",Saddle" * 3
    + ",Withers" * 3
    + ",Left hoof" * 3
    + "\n,ID"
    + ",1" * 3
    + ",A7" * 3
    + ",A8" * 3
    + "\n,"
    + ",Position" * 9
    + "\nFrame,Time (Seconds)"
    + ",X,Y,Z" * 3
    + "\n"
    + rows(",", lambda i: [i, i / 50, 9, 9, 9], METRES[..., [1, 2, 0]]),
    "unaligned.trc": TRC.replace("\t\t\tLeft", "\tLeft").replace("\n\t\tX1", "\nX1") + rows("\t"),
    "thinned.trc": TRC.replace("50\t50", "100\t100") + rows("\t", lambda i: [2 * i + 1, i / 50]),
    "numpy.csv": "# time," + headings("{}_{}") + rows(",", lambda i: [i / 50], missing="nan"),
    "titled.csv": "Trot, left rein\nFrame rate: 50 Hz\n"
    + headings("{} {} (millimetres)")
    + rows(",", lambda i: []),
    "ms.csv": "Time," + headings("{}{}") + "ms" + ",mm" * 6 + "\n" + rows(",", lambda i: [20 * i]),
    "clock.csv": "Time," + headings("{}{}") + rows(",", lambda i: [f"00:01:{i / 50:06.3f}"]),
    "long.csv": "Time,Marker,X,Y,Z\n"
    + "".join(rows(",", lambda i, n=n: [i / 50, n], MM[:, k]) for k, n in enumerate(NAMES)),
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


def write_pandas_table(path):
    with h5py.File(path, "w") as file:
        group = file.create_group("df")
        group.attrs["pandas_type"] = "frame_table"
        group["table"] = np.array(
            list(enumerate(SCORED.reshape(4, 6))), [("index", "i8"), ("values_block_0", "f8", 6)]
        )
        group["table"].attrs["values_block_0_kind"] = np.bytes_(pickle.dumps(LABELS, 0))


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


def write_sleap_by_frame(path):
    with h5py.File(path, "w") as file:
        file["node_names"], file["tracks"] = np.array(NAMES, h5py.string_dtype()), PIXELS[:, None]
        file["point_scores"] = SCORED[:, None, :, 2]
        file["tracks"].attrs["dims"] = json.dumps(["frame", "track", "node", "xy"])


def write_triangulated(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("tracks", data=MM[:, None], compression="gzip")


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
    "tidy.csv": "frame_idx,node,x,y,score\n"
    + "".join(rows(",", lambda i, n=n: [i, n], SCORED[:, k]) for k, n in enumerate(NAMES)),
    "lightning.csv": "".join(
        f"{line},{cell}\n"
        for line, cell in zip(DLC.splitlines(), ["set", "", "", *["train"] * 4], strict=True)
    ),
    "sleap.csv": "track,frame_idx,instance.score,"
    + ",".join(f"{name}.{axis}" for name in NAMES for axis in ("x", "y", "score"))
    + "\n"
    + rows(",", lambda i: ["a", i, 1], SCORED),
}
WRITERS = {
    "a.c3d": write_c3d,
    "table.h5": write_pandas_table,
    "fixed.h5": write_pandas_fixed,
    "side.analysis.h5": write_sleap,
    "standard.h5": write_sleap_by_frame,
    "points3d.h5": write_triangulated,
    "dlc.xlsx": write_workbook,
}


@pytest.fixture(scope="session")
def point_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("points")
    for name, text in TEXTS.items():
        (folder / name).write_text(text, encoding="utf-8")
    for name, write in WRITERS.items():
        write(folder / name)
    return folder


@pytest.fixture(scope="session")
def truth():
    return SimpleNamespace(names=NAMES, metres=METRES, pixels=PIXELS)
