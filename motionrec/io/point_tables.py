"""Points in text or a spreadsheet: DeepLabCut, TRC, Qualisys TSV, and CSV with a column for each axis."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from motionrec.core.errors import InputError
from motionrec.io.point_columns import CONFIDENCE, Column, PointColumns, check_count, unit_named, xyz_columns
from motionrec.io.tables import HEADER_SEARCH_ROWS, Row, Table, key, read_table

VIENNA_MARKERS = ("Head", "Withers", "Sacrum", "HFL", "HFR", "HHL", "HHR")
AXES = {"x": "x", "y": "y", "z": "z"} | dict.fromkeys(
    ("likelihood", "score", "confidence", "conf"), CONFIDENCE
)

_UNIT = r"(?:[\s_]*[(\[]?(?P<unit>mm|cm|m|px)[)\]]?)?"
_AXIS = "|".join(AXES)
_HEADINGS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?P<point>.+?)[\s_.:-]*(?P<axis>{_AXIS}){_UNIT}",
        rf"(?P<axis>{_AXIS})[\s_.:-]+(?P<point>.+?)(?P<unit>)",
    )
]
_BARE_AXIS = re.compile(rf"({_AXIS})\.?\d*{_UNIT}", re.IGNORECASE)
_FRAME_KEYS = {"frame", "frames", "frameno", "framenr", "framenumber", "frameidx", "frameindex", "fnum"}
_SECONDS = dict.fromkeys(("time", "times", "timesec", "timeseconds", "t", "seconds"), 1.0) | {"timems": 0.001}
_RATE_KEYS = ("datarate", "frequency", "exportframerate", "framerate", "fps", "trajectories")
_UNIT_KEYS = ("units", "unit", "lengthunits")


def read_point_table(path: Path) -> PointColumns:
    table = read_table(path)
    top = table.rows[:HEADER_SEARCH_ROWS]
    labelled = {key(row.filled[0]): row for row in reversed(top) if row.filled}
    if "bodyparts" in labelled and "coords" in labelled:
        return _deeplabcut(table, labelled)
    if "markernames" in labelled:
        return _qualisys(table, labelled)
    for index, row in enumerate(top):
        if row.is_numeric:
            continue
        if index and (columns := _names_above_axes(top[:index], row)):
            return _below(table, index, columns)
        if columns := _name_and_axis(row):
            return _below(table, index, columns)
    return _headerless(table)


def _deeplabcut(table: Table, labelled: dict[str, Row]) -> PointColumns:
    coords, parts, individuals = labelled["coords"], labelled["bodyparts"], labelled.get("individuals")
    used = [index for index, cell in enumerate(coords.cells) if key(cell) in AXES]
    if not used:
        raise table.error(coords, "the coords row names no x and y", "Export the file from DeepLabCut again.")
    owners = _filled_across(individuals, used) if individuals else [""] * len(used)
    columns = map(Column, owners, _filled_across(parts, used), (AXES[key(coords[index])] for index in used))
    rows = _data_rows(table, table.rows.index(coords), used)
    data = _point_columns(table, rows, dict(zip(used, columns, strict=True)))
    index = range(coords.cells.index(coords.filled[0]), used[0])
    if len(index) == 1 and not any(re.search(r"[^\W\d]", row[index[0]]) for row in rows[:5]):
        data.frames = table.numbers(rows, index)[:, 0]
    elif index:
        data.stills = tuple("/".join(row[column] for column in index) for row in rows)
    return data


def _qualisys(table: Table, labelled: dict[str, Row]) -> PointColumns:
    if "dataincluded" in labelled and key("".join(labelled["dataincluded"].filled[1:])) != "3d":
        raise table.error(labelled["dataincluded"], "this export holds no 3D positions", "Export 3D data.")
    names = labelled["markernames"].filled[1:]
    top = table.rows[:HEADER_SEARCH_ROWS]
    start = max(
        top.index(row) for name, row in labelled.items() if name in ("markernames", "trajectorytypes")
    )
    first = next((row for row in table.rows[start + 1 :] if row.is_numeric), None)
    if first is None:
        raise table.error(top[start], "no frames follow the header", "Export the file again.")
    heading = table.rows[table.rows.index(first) - 1]
    if columns := _name_and_axis(heading):
        return replace(_below(table, table.rows.index(heading), columns), unit="mm")
    # Without headings only the width shows whether frame and time columns were exported.
    width = len(first.cells) - (first.cells[-1] == "" and len(first.cells) % 3 != 2)
    lead = width - 3 * len(names)
    if lead not in (0, 2):
        remedy = "Export it again with column headers."
        raise table.error(first, f"{width} columns do not fit {len(names)} marker names", remedy)
    rows = _data_rows(table, table.rows.index(first) - 1, range(width))
    values = table.numbers(rows, range(width))
    data = PointColumns(table.path, xyz_columns(names), values[:, lead:], unit="mm")
    data.frames = values[:, 0] if lead else None
    _apply_settings(table, top[:start], data)
    return data


def _names_above_axes(above: Sequence[Row], row: Row) -> dict[int, Column]:
    """TRC, Vicon and Motive put a row of X, Y, Z somewhere under a row of names."""
    axes = {i: match[1].lower() for i, cell in enumerate(row.cells) if (match := _BARE_AXIS.fullmatch(cell))}
    if len(axes) < 4:
        return {}
    labelled = {key(cell): other for other in above[-4:] for cell in other.cells[:2]}
    names = labelled.get("name", above[-1])
    if row.separator == " ":  # splitting on spaces loses the empty cells that align the rows
        points = [name for name in names.cells if key(name) not in _FRAME_KEYS | set(_SECONDS)]
        return dict(enumerate(xyz_columns(points), len(names.cells) - len(points)))
    if kinds := labelled.get("type"):  # Motive lists rigid bodies and bones among the markers
        axes = {index: axis for index, axis in axes.items() if key(kinds[index]) == "marker"}
    return {
        index: Column("", name or f"Marker{index}", AXES[axis])
        for (index, axis), name in zip(axes.items(), _filled_across(names, list(axes)), strict=True)
    }


def _name_and_axis(row: Row) -> dict[int, Column]:
    """Headings such as HeadX, nose_x, `Poll Z (mm)` or x_nose."""
    for pattern in _HEADINGS:
        matches = {index: match for index, cell in enumerate(row.cells) if (match := pattern.fullmatch(cell))}
        spelling = {key(match["point"]): match["point"] for match in reversed(matches.values())}
        found = {
            i: Column("", spelling[key(m["point"])], AXES[m["axis"].lower()]) for i, m in matches.items()
        }
        # `index` and `instance.score` look like a point's column, but have no others beside them.
        points = [column.point for column in found.values() if column.axis != CONFIDENCE]
        paired = {point for point in set(points) if points.count(point) > 1}
        if paired:
            return {index: column for index, column in found.items() if column.point in paired}
    return {}


def _below(table: Table, header: int, columns: dict[int, Column]) -> PointColumns:
    """Read the rows under a header, with the frame, time and track columns that it names."""
    above = table.rows[max(0, header - 1) : header + 1]
    headings = {key(cell): i for row in above for i, cell in enumerate(row.cells) if i not in columns}
    frame = next((headings[name] for name in headings if name in _FRAME_KEYS), None)
    time = next((name for name in headings if name in _SECONDS), None)
    rows = _data_rows(table, header, list(columns))
    data = _point_columns(table, rows, columns)
    if frame is not None:
        data.frames = table.numbers(rows, [frame])[:, 0]
    if time is not None and rows and ":" not in rows[0][headings[time]]:
        data.times = table.numbers(rows, [headings[time]])[:, 0] * _SECONDS[time]
    first = min(columns)
    stated = [re.search(rf"(?<=[xyz]){_UNIT}$", table.rows[header][first], re.IGNORECASE)]
    data.unit = unit_named(stated[0]["unit"] or "") if stated[0] else None
    if header + 1 < len(table.rows):
        data.unit = data.unit or unit_named(table.rows[header + 1][first])
    _apply_settings(table, table.rows[:header], data)
    if "track" in headings and data.frames is not None:
        return _by_track(data, [row[headings["track"]] for row in rows])
    return data


def _by_track(data: PointColumns, tracks: list[str]) -> PointColumns:
    """SLEAP's CSV has a row for each animal in each frame."""
    names, track = np.unique(tracks, return_inverse=True)
    frames, slot = np.unique(np.asarray(data.frames), return_inverse=True)
    if len(set(zip(track, slot, strict=True))) < len(tracks):
        remedy = "Assign each animal a track, then export again."
        raise InputError("a frame has several animals on one track", file=data.path, remedy=remedy)
    check_count(data.path, len(frames) * len(names) * len(data.columns))
    values = np.full((len(frames), len(names), len(data.columns)), np.nan)
    values[slot, track] = data.values
    columns = [column._replace(individual=str(name)) for name in names for column in data.columns]
    return replace(data, columns=columns, values=values.reshape(len(frames), -1), frames=frames, times=None)


def _apply_settings(table: Table, rows: Sequence[Row], data: PointColumns) -> None:
    """Take the rate, unit and frame count from a preamble, whose values stand beside or under their names."""
    settings: dict[str, tuple[Row, int]] = {}
    for index, row in enumerate(rows):
        below = rows[index + 1] if index + 1 < len(rows) else None
        under = below is not None and below.is_numeric
        for column, cell in enumerate(row.cells):
            settings[key(cell)] = (below, column) if below and under else (row, column + 1)
    if rate := next((settings[name] for name in _RATE_KEYS if name in settings), None):
        data.fps = table.number(*rate)
    if unit := next((settings[name] for name in _UNIT_KEYS if name in settings), None):
        data.unit = data.unit or unit_named(unit[0][unit[1]])
    markers = settings.get("nummarkers")
    if markers and 3 * table.number(*markers) > len(data.columns):
        data.notes.append(
            f"The header counts {markers[0][markers[1]]} markers; only the named ones were read."
        )
    count = settings.get("numframes") or settings.get("noofframes")
    if count and table.number(*count) != len(data.values):
        data.notes.append(
            f"The header counts {count[0][count[1]]} frames, but the file has {len(data.values)}."
        )


def _headerless(table: Table) -> PointColumns:
    """The Vienna Horse Data Collection's plain files: seven markers, with their rate in `index.csv`."""
    width = 3 * len(VIENNA_MARKERS)
    top = table.rows[:HEADER_SEARCH_ROWS]
    first = next((row for row in top if len(row.filled) > 3 and row.is_numeric), None)
    if first is None or max(len(row.filled) for row in top) != width:
        remedy = "Give markers or keypoints, under headings such as Time, HeadX, HeadY, HeadZ."
        raise InputError("no columns of point coordinates were found", file=table.path, remedy=remedy)
    columns = dict(
        enumerate(
            xyz_columns(VIENNA_MARKERS), min(row.cells.index(row.filled[0]) for row in top if row.is_numeric)
        )
    )
    data = _point_columns(table, _data_rows(table, table.rows.index(first) - 1, list(columns)), columns)
    data.notes.append(f"There is no header, so the markers were taken as {', '.join(VIENNA_MARKERS)}.")
    return replace(data, fps=_listed_rate(table.path))


def _listed_rate(path: Path) -> float | None:
    try:
        index = read_table(path.with_name("index.csv"))
        columns, rows = index.under({"file": ["file"], "fps": ["fps"]})
    except InputError:
        return None
    return next(
        (index.number(row, columns["fps"]) for row in rows if row[columns["file"]] == path.name), None
    )


def _data_rows(table: Table, header: int, columns: Sequence[int]) -> list[Row]:
    """The rows under a header, less a row of units, repeated headers, and notes or totals at the end."""
    headers = {row.text for row in table.rows[: header + 1] if not row.is_numeric}
    rows = [row for row in table.rows[header + 1 :] if row.text not in headers]
    while rows and not re.search(r"\d|nan|null", rows[0].text, re.IGNORECASE):
        del rows[0]
    while rows and (rows[-1].is_total or (len(rows[-1].filled) < 3 and not rows[-1].is_numeric)):
        rows.pop()
    return rows


def _point_columns(table: Table, rows: Sequence[Row], columns: dict[int, Column]) -> PointColumns:
    """Read the rows, blanking short ones that were cut off or that lost a point from their middle."""
    data = PointColumns(table.path, list(columns.values()), table.numbers(rows, list(columns)))
    short = np.array([row.text.count(row.separator) < max(columns) for row in rows], bool)
    whole, doubtful = np.flatnonzero(~short), []
    for index in np.flatnonzero(short).tolist() if len(whole) else ():
        count = sum(column < len(rows[index].cells) for column in columns)
        near = data.values[whole[max(0, int(np.searchsorted(whole, index)) - 1)]]
        last = slice(max(0, count - 3), count)
        in_place, shifted = (np.abs(data.values[index, last] - v[last]).sum() for v in (near, near[-count:]))
        if shifted < in_place or (index == len(rows) - 1 and rows[index].separator != "\t"):
            doubtful.append(index)
    if doubtful:
        data.values[doubtful] = np.nan
        data.notes.append(
            f"Rows that lack cells were left out: {len(doubtful)}, from line {rows[doubtful[0]].line}."
        )
    return data


def _filled_across(row: Row, columns: Sequence[int]) -> list[str]:
    """The cells at `columns`, where an empty one continues the last, as in merged cells."""
    names = [""]
    for column in columns:
        names.append(row[column] or names[-1])
    return names[1:]
