"""Keypoints in HDF5: SLEAP's layout, and DeepLabCut's, read without pandas, which unpickles freely."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from motionrec.core.errors import InputError
from motionrec.io.pickles import load_pickle
from motionrec.io.point_columns import CONFIDENCE, Column, PointColumns, check_count
from motionrec.io.point_tables import AXES

_REMEDY = "Give the H5 that DeepLabCut writes for a video, or SLEAP's Export Analysis HDF5."


def read_point_hdf5(path: Path) -> PointColumns:
    try:
        with h5py.File(path) as file:
            return _Reader(path).read(file)
    except InputError:
        raise
    except (OSError, LookupError, ValueError, TypeError, AttributeError, RuntimeError) as error:
        raise InputError(
            f"the HDF5 file is damaged or of another kind ({error})", file=path, remedy=_REMEDY
        ) from None


class _Reader:
    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self, file: h5py.File) -> PointColumns:
        if "node_names" in file:
            return self._sleap(file)
        for name in file:
            group = self._member(file, name)
            if isinstance(group, h5py.Group) and "pandas_type" in group.attrs:
                return self._table(group) if "table" in group else self._fixed(group)
        if "tracks" in file:
            remedy = "Give each camera's analysis H5, or export the points as CSV with their names."
            raise InputError("it holds tracks but no names for their points", file=self.path, remedy=remedy)
        raise InputError("it holds no keypoints", file=self.path, remedy=_REMEDY)

    def _member(self, group: h5py.Group, name: str) -> Any:
        if not isinstance(group.get(name, getlink=True), h5py.HardLink):
            raise KeyError(f"{name} is missing or is a link")
        return group[name]

    def _array(self, group: h5py.Group, name: str) -> np.ndarray:
        dataset = self._member(group, name)
        if dataset.external or dataset.is_virtual:
            raise ValueError(f"{name} is stored in another file")
        check_count(self.path, math.prod(dataset.shape) * max(1, dataset.dtype.itemsize / 8))
        return np.asarray(dataset[()])

    def _sleap(self, file: h5py.File) -> PointColumns:
        nodes = _texts(self._array(file, "node_names"))
        stored = self._array(file, "tracks")
        # SLEAP writes tracks x xy x nodes x frames for MATLAB, or on request the reverse of that order.
        reverse = stored.shape[1:3] == (2, len(nodes))
        tracks = stored.T if reverse else stored
        if tracks.ndim != 4 or tracks.shape[1:3] != (len(nodes), 2):
            raise ValueError(f"tracks of shape {stored.shape} do not fit {len(nodes)} nodes")
        scores = np.ones_like(tracks[:, :, 0])
        if "point_scores" in file:
            scores = self._array(file, "point_scores").transpose((2, 1, 0) if reverse else (0, 1, 2))
        names = _texts(self._array(file, "track_names")) if "track_names" in file else []
        if len(names) != tracks.shape[-1]:
            names = [f"track_{index}" for index in range(tracks.shape[-1])]
        values = np.concatenate([tracks, scores[:, :, None]], 2).transpose(0, 3, 1, 2).astype(float)
        columns = [
            Column(name, node, axis) for name in names for node in nodes for axis in ("x", "y", CONFIDENCE)
        ]
        return PointColumns(self.path, columns, values.reshape(len(values), len(columns)))

    def _table(self, group: h5py.Group) -> PointColumns:
        table, attributes = self._array(group, "table"), group["table"].attrs
        blocks = [name for name in table.dtype.names or () if name.startswith("values_block")]
        labels = [
            label
            for block in blocks
            for label in load_pickle(bytes(attributes[f"{block}_kind"]), file=self.path, place="column names")
        ]
        return self._frame(labels, np.hstack([table[block] for block in blocks]), table["index"])

    def _fixed(self, group: h5py.Group) -> PointColumns:
        blocks = range(int(group.attrs["nblocks"]))
        labels = [label for block in blocks for label in self._labels(group, f"block{block}_items")]
        values = np.hstack([self._array(group, f"block{block}_values") for block in blocks])
        if "axis1" in group:
            return self._frame(labels, values, self._array(group, "axis1"))
        return self._frame(labels, values, np.array(["/".join(row) for row in self._labels(group, "axis1")]))

    def _labels(self, group: h5py.Group, axis: str) -> list[tuple[str, ...]]:
        levels = [
            np.array(_texts(self._array(group, f"{axis}_level{level}")))[
                self._array(group, f"{axis}_label{level}")
            ]
            for level in range(int(group.attrs[f"{axis}_nlevels"]))
        ]
        return [tuple(map(str, label)) for label in zip(*levels, strict=True)]

    def _frame(self, labels: Sequence[Sequence[str]], values: np.ndarray, index: np.ndarray) -> PointColumns:
        """Labels are (scorer, [individual,] body part, coordinate)."""
        if values.shape != (len(index), len(labels)) or any(len(label) not in (3, 4) for label in labels):
            raise ValueError("its columns are not scorer, body part and coordinate")
        columns = [
            Column(str(rest[0]) if rest else "", str(part), AXES[axis]) for _, *rest, part, axis in labels
        ]
        if index.dtype.kind in "iuf":
            return PointColumns(self.path, columns, values.astype(float), frames=index)
        return PointColumns(self.path, columns, values.astype(float), stills=tuple(_texts(index)))


def _texts(array: np.ndarray) -> list[str]:
    return [item.decode(errors="replace") if isinstance(item, bytes) else str(item) for item in array]
