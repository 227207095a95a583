"""What `inspect` says of each kind of file. Heavy readers are imported when needed."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from motionrec.core.points import Points
from motionrec.core.tubes import VideoTubes
from motionrec.io.tubes.dataset_folder import DatasetFolder
from motionrec.io.tubes.datasets import check_against_video_beside, dataset_of, read_label_set
from motionrec.io.tubes.formats.ava import is_on_key_frames
from motionrec.io.tubes.labels import LabelFile, check_against_video, labelled_spans, unify_class_names
from motionrec.io.tubes.reader import LabelOptions
from motionrec.io.tubes.splits import untrained_classes

Fields = dict[str, Any]


def tubes(labels: LabelFile) -> Fields:
    """A file for one video is checked against that video if it lies beside it, and else against itself."""
    fields: Fields = {}
    videos = labels.videos
    unify_class_names(videos)
    if len(videos) == 1 and not is_on_key_frames(videos[0]):
        beside = check_against_video_beside(labels)
        video = videos[0]
        fields = {name: getattr(video, name) for name in ("video", "frames", "fps", "width", "height")}
        fields["labelled"] = videos[0].labelled
        fields["checked_against"] = beside and str(beside)
    else:
        videos = [check_against_video(video, video, labels) for video in videos]
    return {
        "kind": "tubes",
        "format": labels.format,
        **_tube_counts(videos),
        **fields,
        "warnings": labels.notes,
    }


def dataset(folder: DatasetFolder, options: LabelOptions) -> Fields:
    """A data set as training would read it; or, if the labels have no videos, the labels alone."""
    if all(video.name.endswith(".overlay.mp4") for video in folder.videos):
        return tubes(read_label_set(folder.root, options))
    found = dataset_of(folder, options)
    return {
        "kind": "dataset",
        "format": found.layout,
        **_tube_counts([clip.truth for clip in found.clips]),
        "frames": sum(clip.truth.frames or 0 for clip in found.clips),
        "labelled_frames": sum(
            end - start for clip in found.clips for start, end in labelled_spans(clip.truth) or ()
        ),
        "splits": {split: len(clips) for split, clips in found.splits.items() if clips},
        "warnings": found.notes + untrained_classes(found),
    }


def _tube_counts(videos: Sequence[VideoTubes]) -> Fields:
    every = [tube for video in videos for tube in video.tubes]
    return {
        "videos": len(videos),
        "tubes": len(every),
        "boxes": sum(len(tube.boxes) for tube in every),
        "masks": sum(len(tube.masks or ()) for tube in every),
        "classes": dict(sorted(Counter(tube.label for tube in every).items())),
    }


def video(path: Path) -> Fields:
    from motionrec.io.video.reader import FrameFolder, open_video

    source = open_video(path)
    # A folder's pictures are each opened too; a video is decoded by counting it.
    frames = sum(1 for _ in source.frames((16, 16))) if path.is_dir() else source.count()
    damaged = source.damaged if isinstance(source, FrameFolder) else []
    warnings = [f"{file.name} is damaged, so the picture before it stands in" for file in damaged]
    if not source.fps_is_known:
        warnings.append(f"it states no frame rate, so {source.fps:g} a second is assumed")
    gaps = np.diff(source.times)
    if len(gaps) and gaps.max() > 1.5 * np.median(gaps):
        warnings.append(
            f"the rate varies, with up to {gaps.max():.3f} s between frames; times follow its clock"
        )
    sizes = {"frames": frames, "fps": source.fps, "width": source.width, "height": source.height}
    seconds = round(source.times[-1] + 1 / source.fps, 3)
    return {
        "kind": "video",
        **sizes,
        "pixel_aspect": source.pixel_aspect,
        "seconds": seconds,
        "warnings": warnings,
    }


def picture(path: Path) -> Fields:
    from motionrec.io.files.pictures import read_image

    height, width = read_image(path).shape[:2]
    return {"kind": "picture", "width": width, "height": height}


def points(animals: Sequence[Points]) -> Fields:
    missing = np.concatenate([np.isnan(animal.positions[..., 0]).ravel() for animal in animals])
    warnings = list(dict.fromkeys(note for animal in animals for note in (*animal.warnings, *animal.notes)))
    if getattr(animals[0], "stills", ()):
        warnings.append("Its rows are separate labelled pictures, so it cannot be fitted or analysed.")
    if missing.all():
        warnings.append("Every point is missing in every frame.")
    return {
        "kind": "points",
        "dimensions": animals[0].positions.shape[2],
        "frames": len(animals[0]),
        "first_frame": animals[0].start,
        "fps": animals[0].fps,
        "names": list(dict.fromkeys(name for animal in animals for name in animal.names)),
        "individuals": [animal.individual for animal in animals if animal.individual],
        "missing_share": round(float(missing.mean()), 4),
        "warnings": warnings,
    }


def calibration(path: Path) -> Fields:
    from motionrec.io.horses.calibration import read_calibration

    cameras = read_calibration(path)
    warnings = [f"nothing says where {camera.name} stands" for camera in cameras if not camera.placed]
    poses: dict[bytes, str] = {}
    for camera in (camera for camera in cameras if camera.placed):
        first = poses.setdefault(np.r_[camera.rotation.ravel(), camera.translation].tobytes(), camera.name)
        if first != camera.name:
            warnings.append(f"{first} and {camera.name} have the very same pose, so one of them is wrong")
    return {
        "kind": "calibration",
        "cameras": len(cameras),
        "names": [camera.name for camera in cameras],
        "sizes": [camera.size and f"{camera.size[0]}x{camera.size[1]}" for camera in cameras],
        "focal_lengths": [round(camera.focal, 1) for camera in cameras],
        "warnings": warnings,
    }


def model(path: Path) -> Fields:
    from motionrec.io.horses.body_models import read_model

    stored = read_model(path)
    counts = {"vertices": len(stored.template), "faces": len(stored.faces), "joints": len(stored.parents)}
    return {"kind": "model", **counts, "shapes": stored.shape_dirs.shape[2]}


def prior(path: Path) -> Fields:
    from motionrec.io.horses.body_models import read_prior

    return {"kind": "prior", "pose_size": len(read_prior(path).mean)}


def motion(path: Path) -> Fields:
    from motionrec.io.horses import body_models

    poses = body_models.Fields(path, "Give one of PFERD's fits.").array("poses", None, None, finite=False)
    return {"kind": "motion", "frames": len(poses), "joints": poses.shape[1] // 3}


def scan(path: Path) -> Fields:
    from motionrec.io.horses.scans import read_scan

    scan = read_scan(path)
    return {
        "kind": "scan",
        "vertices": len(scan.vertices),
        "faces": len(scan.faces),
        "names": list(scan.landmarks),
    }


def fit(path: Path) -> Fields:
    from motionrec.io.horses.fits import read_fit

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
        "warnings": fit.warnings + ([f"{flagged} frames are flagged as doubtful"] if flagged else []),
    }


def run(folder: Path) -> Fields:
    """A run that was handed on may hold only its model."""
    from motionrec.io.files.run_folder import CONFIG, METRICS, read_config, read_record

    metrics = read_record(folder / METRICS)
    if (folder / CONFIG).is_file():
        fields = {"experiment": read_config(folder).get("name")}
        warnings = [] if metrics else ["the run has not finished; the same command resumes it"]
    else:
        fields = {"experiment": None} | _stored_model(folder)
        warnings = []
    warnings += ["it ran on a generated sample"] if metrics.get("generated_sample") else []
    figures = {name: value for name, value in metrics.items() if type(value) is float}
    return {"kind": "run", **fields, "metrics": figures, "warnings": warnings}


def _stored_model(folder: Path) -> Fields:
    from motionrec.io.files.run_folder import MODEL_KINDS, model_file
    from motionrec.io.files.weights import load_weights

    file = model_file(folder)
    assert file
    stored = load_weights(file).get("classes", [])
    classes = list(stored["names"]) if isinstance(stored, dict) else [action["label"] for action in stored]
    return {"model": MODEL_KINDS[file.name], "classes": classes}


def recordings(table: Path) -> Fields:
    from motionrec.io.horses.recording_labels import read_recording_labels

    listed = read_recording_labels(table.parent, table.name)
    subjects = {one.subject for one in listed}
    classes = Counter(one.label for one in listed)
    return {"kind": "labels", "recordings": len(listed), "subjects": len(subjects), "classes": dict(classes)}
