"""Model files in the layout of hSMAL and SMAL, and their pose priors: pickles or `.npz`."""

import math
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from motionrec.core.errors import InputError
from motionrec.io.files import FORMAT_VERSION, atomic
from motionrec.io.pickles import MAX_BYTES, load_pickle, read_pickle

MAX_JOINTS = 256
_REMEDY = "Give a model in the layout of hSMAL or SMAL, or one from `motionrec model learn`."


@dataclass(frozen=True)
class PriorFile:
    """The residual is `(pose - mean) @ whiten`. SMAL's include the root."""

    mean: np.ndarray
    whiten: np.ndarray


@dataclass(frozen=True)
class Landmarks:
    names: tuple[str, ...]
    vertices: np.ndarray  # (landmarks, 3)
    weights: np.ndarray  # barycentric


@dataclass(frozen=True)
class ModelFile:
    template: np.ndarray  # (vertices, 3)
    faces: np.ndarray
    shape_dirs: np.ndarray  # (vertices, 3, betas)
    pose_dirs: np.ndarray | None  # (vertices, 3, 9 (joints - 1))
    regressor: np.ndarray  # (joints, vertices)
    weights: np.ndarray  # (vertices, joints)
    parents: tuple[int, ...]
    landmarks: Landmarks | None = None
    prior: PriorFile | None = None


def read_model(path: Path) -> ModelFile:
    fields = Fields(path, _REMEDY)
    template = fields.array("v_template", None, 3)
    vertices = len(template)
    parents = _parents(fields)
    joints = len(parents)
    weights = fields.array("weights", vertices, joints)
    if not np.allclose(weights.sum(1), 1, atol=0.02):
        raise fields.error("weights", "each vertex's weights must add up to 1")
    corrected = "posedirs" in fields
    pose_dirs = fields.array("posedirs", vertices, 3, 9 * (joints - 1)) if corrected else None
    if not corrected and "format_version" not in fields:
        raise fields.error("posedirs", "is missing")
    return ModelFile(
        template=template,
        faces=fields.indices("f", vertices, None, 3),
        shape_dirs=fields.array("shapedirs", vertices, 3, None),
        pose_dirs=pose_dirs if pose_dirs is not None and pose_dirs.any() else None,
        regressor=fields.array("J_regressor", joints, vertices),
        weights=weights,
        parents=parents,
        landmarks=_landmarks(fields, vertices) if "landmark_names" in fields else None,
        prior=_prior(fields, 3 * joints - 3) if "pic" in fields else None,
    )


def read_prior(path: Path) -> PriorFile:
    return _prior(Fields(path, "Give a pose prior of hSMAL or SMAL, or one from `motionrec model prior`."))


def write_model(path: Path, model: ModelFile) -> None:
    arrays = {
        "v_template": model.template,
        "f": model.faces,
        "shapedirs": model.shape_dirs,
        "J_regressor": model.regressor,
        "weights": model.weights,
        "kintree_table": np.array([model.parents, range(len(model.parents))]),
    }
    if model.pose_dirs is not None:
        arrays["posedirs"] = model.pose_dirs
    if model.landmarks:
        arrays["landmark_names"] = np.array(model.landmarks.names)
        arrays["landmark_vertices"] = model.landmarks.vertices
        arrays["landmark_weights"] = model.landmarks.weights
    if model.prior:
        arrays |= {"mean_pose": model.prior.mean, "pic": model.prior.whiten}
    _write(path, arrays)


def write_prior(path: Path, prior: PriorFile) -> None:
    _write(path, {"mean_pose": prior.mean, "pic": prior.whiten})


def _write(path: Path, arrays: dict[str, np.ndarray]) -> None:
    narrow: dict[str, Any] = {
        key: array.astype(np.float32) if array.dtype.kind == "f" else array for key, array in arrays.items()
    }
    with atomic(path) as partial, partial.open("wb") as file:
        np.savez_compressed(file, format_version=FORMAT_VERSION, **narrow)


class Fields:
    """The named arrays of a pickle or an `.npz`, checked as they are asked for."""

    def __init__(self, path: Path, remedy: str) -> None:
        self.path, self.remedy = path, remedy
        self.zipped = zipfile.is_zipfile(path)
        self.content = self._members() if self.zipped else read_pickle(path)
        if not isinstance(self.content, dict):
            raise self.error("", f"holds a {type(self.content).__name__}, not named arrays")
        if "format_version" in self and self.array("format_version") > FORMAT_VERSION:
            raise InputError("was written by a newer motionrec", file=path, remedy="Upgrade motionrec.")

    def __contains__(self, key: str) -> bool:
        return key in self.content

    def error(self, key: str, problem: str) -> InputError:
        return InputError(problem, file=self.path, place=key and f"key {key!r}", remedy=self.remedy)

    def raw(self, key: str) -> Any:
        if key not in self:
            raise self.error(key, "is missing")
        return self._unzip(key) if self.zipped else self.content[key]

    def array(self, key: str, *shape: int | None, finite: bool = True) -> np.ndarray:
        """`None` in `shape` stands for any size but zero."""
        value = self.raw(key)
        if not isinstance(value, np.ndarray | int | float | list) or (array := _numbers(value)) is None:
            raise self.error(key, "does not hold an array of numbers")
        sizes = zip(array.shape, shape, strict=False)
        if array.ndim != len(shape) or not all(size == (want or max(size, 1)) for size, want in sizes):
            expected = " x ".join(str(size or "N") for size in shape) or "one number"
            raise self.error(
                key, f"has shape {' x '.join(map(str, array.shape)) or '()'}, expected {expected}"
            )
        if finite and not np.isfinite(array).all():
            raise self.error(key, "holds NaN or infinity")
        return array

    def indices(self, key: str, limit: int, *shape: int | None) -> np.ndarray:
        array = self.array(key, *shape)
        if array.min() < 0 or array.max() >= limit:
            raise self.error(key, f"holds vertex numbers outside 0 to {limit - 1}")
        return array.astype(np.int64)

    def _members(self) -> dict[str, zipfile.ZipInfo]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                members = archive.infolist()
        except zipfile.BadZipFile as error:
            raise self.error("", f"is damaged ({error})") from None
        if sum(member.file_size for member in members) > MAX_BYTES:
            raise self.error("", f"unpacks to more than {MAX_BYTES >> 30} GiB")
        return {member.filename.removesuffix(".npy"): member for member in members}

    def _unzip(self, key: str) -> Any:
        """Converters leave the sparse regressor pickled inside the `.npz`, which `np.load` would run."""
        formats = np.lib.format
        try:
            with zipfile.ZipFile(self.path) as archive, archive.open(self.content[key]) as member:
                old = formats.read_magic(member) == (1, 0)
                header = formats.read_array_header_1_0 if old else formats.read_array_header_2_0
                shape, _, dtype = header(member)
                if dtype.hasobject:
                    held = load_pickle(member.read(), file=self.path, place=f"key {key!r}")
                    return held.item() if isinstance(held, np.ndarray) and held.ndim == 0 else held
                if math.prod(shape) * dtype.itemsize > self.content[key].file_size:
                    raise ValueError(f"it claims shape {shape}, which is more than it holds")
                member.seek(0)
                return formats.read_array(member, allow_pickle=False)
        except InputError:
            raise
        except (ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
            raise self.error(key, f"is damaged ({error})") from None


def _numbers(value: Any) -> np.ndarray | None:
    # Nested lists are refused: a small pickle can share one list many times over and stand for a huge array.
    if isinstance(value, list) and not all(isinstance(item, int | float) for item in value):
        return None
    array = np.asarray(value)
    return array if array.dtype.kind in "biuf" else None


def _parents(fields: Fields) -> tuple[int, ...]:
    row = fields.array("kintree_table", 2, None)[0]
    if not 2 <= len(row) <= MAX_JOINTS:
        raise fields.error("kintree_table", f"has {len(row)} joints, expected 2 to {MAX_JOINTS}")
    parents = (-1, *map(int, row[1:]))
    if not all(0 <= parent < joint for joint, parent in enumerate(parents) if joint):
        raise fields.error("kintree_table", "each joint must come after its parent")
    return parents


def _landmarks(fields: Fields, vertices: int) -> Landmarks:
    names = tuple(map(str, np.ravel(fields.raw("landmark_names"))))
    corners = fields.indices("landmark_vertices", vertices, len(names), 3)
    return Landmarks(names, corners, fields.array("landmark_weights", len(names), 3))


def _prior(fields: Fields, size: int | None = None) -> PriorFile:
    mean = fields.array("mean_pose", size)
    return PriorFile(mean, fields.array("pic", len(mean), len(mean)))
