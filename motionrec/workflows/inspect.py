"""What any supported file or folder is."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from motionrec.core.errors import InputError
from motionrec.io.files.arrays import array_names
from motionrec.io.files.guards import check_exists
from motionrec.io.files.pickles import read_pickle
from motionrec.io.files.suffixes import IMAGE_SUFFIXES, SCAN_SUFFIXES, VIDEO_SUFFIXES
from motionrec.io.files.tables import TABLE_SUFFIXES, EmptyTable, Table, read_table
from motionrec.io.files.text import key
from motionrec.io.files.writing import FORMAT_VERSION
from motionrec.io.horses.recording_labels import holds_recording_labels
from motionrec.io.points.columns import to_animals
from motionrec.io.points.reader import OTHER_KINDS, POINT_SUFFIXES, read_animals
from motionrec.io.points.tables import NoPoints, points_of_table
from motionrec.io.tubes.dataset_folder import DatasetFolder
from motionrec.io.tubes.formats.pickles import holds_tubes, tubes_of_pickle
from motionrec.io.tubes.formats.unread import refuse_other_format
from motionrec.io.tubes.reader import (
    PICKLE_SUFFIXES,
    XML_SUFFIXES,
    LabelOptions,
    is_tube_table,
    read_tube_file,
    tubes_of_table,
)
from motionrec.runtime.paths import takes_paths
from motionrec.workflows import describe
from motionrec.workflows.describe import Fields

_SUPPORTED = "Give a video, tube labels, points, a calibration, a body model, a scan, a fit or a run folder."


@takes_paths
def inspect(
    path: Path | str, *, first_frame: int = 1, attribute: str | Sequence[str] | None = None
) -> Fields:
    """Read a file or folder as the other commands would, and describe it.

    Args:
        path: Any supported file, a data set, a folder of recordings or a run folder.
        first_frame: The number of the first frame in LIRIS and MOT files.
        attribute: The CVAT attributes that hold the action, or `label` for the track's label.

    Returns:
        Its `kind`, the counts that belong to that kind, and a list of `warnings`.

    Raises:
        InputError: For whatever the other commands would refuse.
    """
    path = Path(path)
    options = LabelOptions(first_frame, attribute)
    check_exists(path)
    try:
        fields = _folder(path, options) if path.is_dir() else _file(path, options)
    except InputError:
        refuse_other_format(path)
        raise
    return {"format_version": FORMAT_VERSION, **fields, "warnings": list(fields.get("warnings", ()))}


def _file(path: Path, options: LabelOptions) -> Fields:
    suffix = path.suffix.lower()
    if path.name in ("metrics.json", "config.yaml") and (path.parent / "job.json").is_file():
        return describe.run(path.parent)
    if suffix in TABLE_SUFFIXES:
        return _table(read_table(path), options)
    if suffix == ".json" or suffix in XML_SUFFIXES:
        return describe.tubes(read_tube_file(path, options))
    if suffix in PICKLE_SUFFIXES:
        if holds_tubes(content := read_pickle(path)):
            return describe.tubes(tubes_of_pickle(path, content))
        return _arrays(path, set(map(str, content)) if isinstance(content, dict) else set())
    if suffix == ".npz":
        return _arrays(path, array_names(path))
    if suffix in (".toml", ".yaml", ".yml"):
        return describe.calibration(path)
    if suffix in SCAN_SUFFIXES:
        return describe.scan(path)
    if suffix in IMAGE_SUFFIXES:
        return describe.picture(path)
    if suffix in VIDEO_SUFFIXES:
        return describe.video(path)
    if suffix in POINT_SUFFIXES or suffix in OTHER_KINDS:
        return describe.points(read_animals(path))
    with suppress(InputError):
        return describe.video(path)
    raise InputError("is not a kind of file that can be read", file=path, remedy=_SUPPORTED)


def _table(table: Table, options: LabelOptions) -> Fields:
    if is_tube_table(table):
        return describe.tubes(tubes_of_table(table, options))
    if holds_recording_labels(table):
        return describe.recordings(table.path)
    with suppress(NoPoints):
        return describe.points(to_animals(points_of_table(table)))
    remedy = (
        "Give points under headings such as Time, HeadX, HeadY, HeadZ, "
        "or boxes as frame, id, left, top, width, height."
    )
    raise InputError("no columns of point coordinates or of boxes were found", file=table.path, remedy=remedy)


def _arrays(path: Path, names: set[str]) -> Fields:
    if {"poses", "joints", "marker_names"} <= names:
        return describe.fit(path)
    if names & {"v_template", "shapedirs", "J_regressor"}:
        return describe.model(path)
    if "mean_pose" in names:
        return describe.prior(path)
    if {"poses", "betas", "trans"} <= names:
        return describe.motion(path)
    if "kp2d" in names:
        return describe.points(read_animals(path))
    if set(map(key, names)) & {"k", "mtx", "matrix", "cameramatrix"}:
        return describe.calibration(path)
    if not names:
        raise InputError("is damaged or holds no named arrays", file=path, remedy=_SUPPORTED)
    problem = f"holds {', '.join(sorted(names)[:8])}, which is no known layout"
    raise InputError(problem, file=path, remedy=_SUPPORTED)


def _folder(path: Path, options: LabelOptions) -> Fields:
    from motionrec.io.files.pictures import image_files
    from motionrec.io.files.run_folder import is_run_folder, model_file

    if is_run_folder(path):
        return describe.run(path)
    if (path / "fit.npz").is_file():
        return describe.fit(path)
    folder = DatasetFolder(path)
    if image_files(path) and not folder.videos:
        return describe.video(path)
    if any(_is_tube_file(file) for file in folder.label_files):
        return describe.dataset(folder, options)
    return describe.run(path) if model_file(path) and not folder.videos else _contents(folder)


def _is_tube_file(path: Path) -> bool:
    if path.suffix.lower() in PICKLE_SUFFIXES:
        with suppress(InputError):
            return holds_tubes(read_pickle(path))
        return path.suffix.lower() == ".pkl"  # DeepLabCut leaves `.pickle` files beside its points.
    try:
        return path.suffix.lower() not in TABLE_SUFFIXES or is_tube_table(read_table(path))
    except EmptyTable:
        return True


def _contents(folder: DatasetFolder) -> Fields:
    """A folder of recordings: how many files of each kind, and what is wrong with any."""
    suffixes = {*POINT_SUFFIXES, *SCAN_SUFFIXES, *PICKLE_SUFFIXES, ".slp", ".qtm", ".xls", ".npz", ".toml"}
    files = [file for file in sorted(folder.root.rglob("[!.]*")) if file.suffix.lower() in suffixes]
    kinds = Counter[str]()
    warnings = []
    for path in (*folder.videos, *filter(Path.is_file, files)):
        try:
            fields = describe.video(path) if path.is_dir() else _file(path, LabelOptions())
            kinds[fields["kind"]] += 1
            warnings += [f"{path}: {warning}" for warning in fields.get("warnings", ())]
        except InputError as error:
            kinds["not read"] += 1
            warnings.append(str(error))
    if not set(kinds) - {"not read"}:
        nothing = f"{folder.root}: holds nothing that can be read. {_SUPPORTED}"
        raise InputError("\n".join(warnings[:10]) or nothing)
    if set(kinds) == {"video"}:
        warnings.append("no video has tube labels; give each a label file with its name to train on them")
        try:
            folder.refuse_other_formats()
        except InputError as error:
            warnings.append(str(error))
    return {"kind": "folder", "files": dict(kinds), "warnings": warnings}
