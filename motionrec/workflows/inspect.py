"""What any supported file or folder holds, and what is wrong with it. Each reader is imported when needed."""

from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from motionrec.core.errors import InputError
from motionrec.io.arrays import array_names
from motionrec.io.files import FORMAT_VERSION
from motionrec.io.tube_files import MOT_SUFFIXES, PICKLE_SUFFIXES, XML_SUFFIXES, LabelOptions

Fields = dict[str, Any]
_SUPPORTED = "Give a video, tube labels, points, a calibration, a body model, a scan, a fit or a run folder."
_POINT_SUFFIXES = {".c3d", ".trc", ".h5", ".hdf5", ".hdf", ".slp", ".qtm", ".xls", ".ods"}
_SCAN_SUFFIXES = {".obj", ".ply", ".stl", ".glb", ".gltf"}


def inspect(
    path: Path | str, *, first_frame: int = 1, attribute: str | Sequence[str] | None = None
) -> Fields:
    """Read `path` as the other commands would, and describe it: its `kind`, counts and `warnings`.

    Raises `InputError` for whatever they would refuse.
    """
    path, options = Path(path), LabelOptions(first_frame, attribute)
    if not path.exists():
        raise InputError("no such file or folder", file=path, remedy="Check the path.")
    fields = _folder(path, options) if path.is_dir() else _file(path, options)
    return {"format_version": FORMAT_VERSION, **fields, "warnings": list(fields.get("warnings", ()))}


def _file(path: Path, options: LabelOptions) -> Fields:
    suffix = path.suffix.lower()
    if path.name in ("metrics.json", "config.yaml") and (path.parent / "job.json").is_file():
        return _run(path.parent)
    if suffix in MOT_SUFFIXES:
        from motionrec.io.mot import holds_boxes

        return _labels(path, options) if holds_boxes(path) else _points(path)
    if suffix == ".json" or suffix in XML_SUFFIXES:
        return _labels(path, options)
    if suffix in PICKLE_SUFFIXES:
        return _pickle(path)
    if suffix == ".npz":
        return _arrays(path, array_names(path))
    if suffix in (".toml", ".yaml", ".yml"):
        return _calibration(path)
    if suffix in _POINT_SUFFIXES:
        return _points(path)
    return _scan(path) if suffix in _SCAN_SUFFIXES else _video(path)


def _folder(path: Path, options: LabelOptions) -> Fields:
    from motionrec.io.dataset_folder import DatasetFolder
    from motionrec.io.run_folder import is_run_folder
    from motionrec.io.video import image_files
    from motionrec.workflows.inspect_tubes import describe_folder

    if is_run_folder(path):
        return _run(path)
    if (path / "fit.npz").is_file():
        return _fit(path)
    folder = DatasetFolder(path)
    if image_files(path) and not folder.videos:
        return _video(path)
    if any(_is_tube_file(file) for file in folder.label_files()):
        return describe_folder(folder, options)
    return _contents(path, folder.videos)


def _is_tube_file(path: Path) -> bool:
    from motionrec.io.mot import holds_boxes
    from motionrec.io.pickles import read_pickle
    from motionrec.io.tube_pickles import holds_tubes

    if path.suffix.lower() in PICKLE_SUFFIXES:
        return holds_tubes(read_pickle(path))
    return path.suffix.lower() not in MOT_SUFFIXES or not path.stat().st_size or holds_boxes(path)


def _contents(root: Path, videos: Collection[Path]) -> Fields:
    """A folder of recordings: how many files of each kind, and what is wrong with any."""
    suffixes = {*MOT_SUFFIXES, *_POINT_SUFFIXES, *_SCAN_SUFFIXES, *PICKLE_SUFFIXES, ".npz", ".toml"}
    files = [
        file for file in sorted(root.rglob("[!.]*")) if file.suffix.lower() in suffixes and file.is_file()
    ]
    kinds, warnings = Counter[str](), []
    for path in (*videos, *files):
        try:
            fields = _video(path) if path.is_dir() else _file(path, LabelOptions())
            kinds[fields["kind"]] += 1
            warnings += [f"{path}: {warning}" for warning in fields.get("warnings", ())]
        except InputError as error:
            kinds["not read"] += 1
            warnings.append(str(error))
    if not set(kinds) - {"not read"}:
        raise InputError("\n".join(warnings[:10]) or f"{root}: holds nothing that can be read. {_SUPPORTED}")
    if set(kinds) == {"video"}:
        warnings.append("no video has tube labels; give each a label file with its name to train on them")
    return {"kind": "folder", "files": dict(kinds), "warnings": warnings}


def _pickle(path: Path) -> Fields:
    from motionrec.io.pickles import read_pickle
    from motionrec.io.tube_pickles import holds_tubes, tubes_of_pickle
    from motionrec.workflows.inspect_tubes import describe_labels

    content = read_pickle(path)
    if holds_tubes(content):
        return describe_labels(tubes_of_pickle(path, content))
    return _arrays(path, set(content) if isinstance(content, dict) else set())


def _arrays(path: Path, names: set[str]) -> Fields:
    from motionrec.io import body_models

    if {"poses", "joints", "marker_names"} <= names:
        return _fit(path)
    if names & {"v_template", "shapedirs", "J_regressor"}:
        model = body_models.read_model(path)
        counts = {"vertices": len(model.template), "faces": len(model.faces), "joints": len(model.parents)}
        return {"kind": "model", **counts, "shapes": model.shape_dirs.shape[2]}
    if "mean_pose" in names:
        return {"kind": "prior", "pose_size": len(body_models.read_prior(path).mean)}
    if {"poses", "betas", "trans"} <= names:
        poses = body_models.Fields(path, "Give one of PFERD's fits.").array("poses", None, None, finite=False)
        return {"kind": "motion", "frames": len(poses), "joints": poses.shape[1] // 3}
    if "kp2d" in names:
        return _points(path)
    if {name.casefold() for name in map(str, names)} & {"k", "mtx", "matrix", "camera_matrix"}:
        return _calibration(path)
    held = f"holds {', '.join(sorted(map(str, names))[:8])}" if names else "holds no named arrays"
    raise InputError(f"{held}, which is no known layout", file=path, remedy=_SUPPORTED)


def _video(path: Path) -> Fields:
    from motionrec.io.video import IMAGE_SUFFIXES, VIDEO_SUFFIXES, open_video, read_image

    if path.is_file() and path.suffix.lower() in IMAGE_SUFFIXES:
        height, width = read_image(path).shape[:2]
        return {"kind": "picture", "width": width, "height": height}
    try:
        video = open_video(path)
    except InputError:
        if path.is_dir() or path.suffix.lower() in VIDEO_SUFFIXES:
            raise
        raise InputError("is not a kind of file that can be read", file=path, remedy=_SUPPORTED) from None
    # A folder's pictures are each opened too; a video is decoded by counting it.
    frames = sum(1 for _ in video.frames((16, 16))) if path.is_dir() else video.count()
    warnings = (
        [f"a folder of frames has no rate, so {video.fps:g} a second is assumed"] if path.is_dir() else []
    )
    gaps = np.diff(video.times)
    if len(gaps) and gaps.max() > 1.5 * np.median(gaps):
        warnings.append(
            f"the rate varies, with up to {gaps.max():.3f} s between frames; times follow its clock"
        )
    sizes = {"frames": frames, "fps": video.fps, "width": video.width, "height": video.height}
    return {
        "kind": "video",
        **sizes,
        "seconds": round(video.times[-1] + 1 / video.fps, 3),
        "warnings": warnings,
    }


def _labels(path: Path, options: LabelOptions) -> Fields:
    from motionrec.io.tube_files import read_tube_file
    from motionrec.workflows.inspect_tubes import describe_labels

    return describe_labels(read_tube_file(path, options))


def _points(path: Path) -> Fields:
    from motionrec.io.points import read_animals

    animals = read_animals(path)
    missing = np.concatenate([np.isnan(animal.positions).any(axis=2).ravel() for animal in animals])
    return {
        "kind": "points",
        "dimensions": animals[0].positions.shape[2],
        "frames": len(animals[0]),
        "fps": animals[0].fps,
        "names": list(dict.fromkeys(name for animal in animals for name in animal.names)),
        "individuals": [animal.individual for animal in animals if animal.individual],
        "missing_share": round(float(missing.mean()), 4),
        "warnings": list(dict.fromkeys(note for animal in animals for note in animal.notes)),
    }


def _calibration(path: Path) -> Fields:
    from motionrec.io.calibration import read_calibration

    cameras = read_calibration(path)
    return {
        "kind": "calibration",
        "cameras": len(cameras),
        "names": [camera.name for camera in cameras],
        "sizes": [camera.size and f"{camera.size[0]}x{camera.size[1]}" for camera in cameras],
        "focal_lengths": [round(camera.focal, 1) for camera in cameras],
        "warnings": [f"nothing says where {camera.name} stands" for camera in cameras if not camera.placed],
    }


def _scan(path: Path) -> Fields:
    from motionrec.io.scans import read_scan

    scan = read_scan(path)
    return {
        "kind": "scan",
        "vertices": len(scan.vertices),
        "faces": len(scan.faces),
        "names": list(scan.landmarks),
    }


def _fit(path: Path) -> Fields:
    from motionrec.io.fits import read_fit

    fit = read_fit(path)
    flagged = np.count_nonzero(fit.flags)
    return {
        "kind": "fit",
        "frames": fit.frames,
        "fps": fit.fps,
        "joints": len(fit.joint_names),
        "vertices": len(fit.vertex_offsets),
        "names": [*fit.marker_names, *fit.keypoint_names],
        "cameras": len(fit.camera_names),
        "scale": fit.scale,
        "warnings": [f"{flagged} frames are flagged as doubtful"] if flagged else [],
    }


def _run(folder: Path) -> Fields:
    from motionrec.io.run_folder import METRICS, read_config, read_record

    config, metrics = read_config(folder), read_record(folder / METRICS)
    warnings = [] if metrics else ["the run has not finished; the same command resumes it"]
    warnings += ["it ran on a generated sample"] if metrics.get("generated_sample") else []
    figures = {name: value for name, value in metrics.items() if type(value) is float}
    return {"kind": "run", "experiment": config.get("name"), "metrics": figures, "warnings": warnings}
