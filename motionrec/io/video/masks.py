"""Masks, as a folder of pictures or as a video."""

import re
from collections.abc import Sequence
from functools import reduce
from pathlib import Path

import cv2
import numpy as np

from motionrec.core.errors import InputError
from motionrec.core.masks import Masks, trace
from motionrec.io.files.guards import check_exists
from motionrec.io.files.pictures import image_files, read_image
from motionrec.io.files.suffixes import IMAGE_SUFFIXES
from motionrec.io.files.writing import atomic
from motionrec.io.video.reader import open_video

LARGEST_LABEL = 16
"""Pictures no brighter than this hold object numbers, or if compressed with loss, only noise."""


def read_masks(path: Path | str) -> Masks:
    """One mask for every frame, in order."""
    path = Path(path)
    if not path.is_dir() and path.suffix.lower() not in IMAGE_SUFFIXES:
        video = open_video(path)
        contours = [trace(_foreground(frame, lossy=True)) for frame in video.frames()]
        return Masks(contours, (video.width, video.height), video.fps)
    files = _pictures(path)
    contours = []
    shape = read_mask(files[0]).shape
    for file in files:
        mask = read_mask(file)
        if mask.shape != shape:
            problem = f"is {mask.shape[1]}x{mask.shape[0]}, but the first mask is {shape[1]}x{shape[0]}"
            raise InputError(problem, file=file, remedy="Keep only one video's masks in the folder.")
        contours.append(trace(mask))
    return Masks(contours, (shape[1], shape[0]))


def annotated_frames(path: Path, frame_files: Sequence[Path] = ()) -> dict[int, Path]:
    """Masks of some frames, by frame. Each is named like one of `frame_files`, or numbered from 0."""
    stems = {file.stem: index for index, file in enumerate(frame_files)}
    files = _pictures(path)
    found = {}
    for file in files:
        numbers = re.findall(r"\d+", file.stem)
        if file.stem not in stems and not numbers and len(files) > 1:
            remedy = "Name each mask after its frame, counted from 0, such as 00012.png."
            raise InputError("has no frame number in its name", file=file, remedy=remedy)
        frame = stems.get(file.stem, int(numbers[-1]) if numbers else 0)
        if frame in found:
            raise InputError(f"is a second mask for frame {frame}", file=file, remedy="Remove one.")
        found[frame] = file
    return found


def read_mask(path: Path) -> np.ndarray:
    image = read_image(path, cv2.IMREAD_UNCHANGED)
    if image.ndim == 3 and image.shape[2] == 4 and image[..., 3].min() == 0:
        image = image[..., 3]
    return _foreground(image, lossy=path.suffix.lower() in (".jpg", ".jpeg"))


def write_mask(path: Path, mask: np.ndarray) -> None:
    encoded = cv2.imencode(".png", mask.astype(np.uint8) * np.uint8(255))[1]
    with atomic(path) as partial:
        partial.write_bytes(encoded.tobytes())


def _pictures(path: Path) -> list[Path]:
    check_exists(path)
    files = image_files(path) if path.is_dir() else [path]
    if not files:
        raise InputError("holds no pictures", file=path, remedy="Give a folder of masks, such as PNG files.")
    return files


def _foreground(image: np.ndarray, lossy: bool) -> np.ndarray:
    if image.ndim == 3:
        image = reduce(np.maximum, cv2.split(image)[:3])
    brightest = image.max()
    if brightest > LARGEST_LABEL:
        mask = image > brightest // 2
    else:
        mask = np.zeros(image.shape, bool) if lossy else image > 0
    border = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]])
    return ~mask if border.mean() > 0.8 else mask  # Black on white.
