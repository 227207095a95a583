"""`motionrec segment`: a mask of the animal on every frame of a video."""

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import cv2
import numpy as np

from motionrec.core.errors import InputError
from motionrec.core.points import Keypoints
from motionrec.fitting.segmenting import Follower, Hints, best_start
from motionrec.io.files.fingerprints import file_states, fingerprint
from motionrec.io.files.guards import check_exists
from motionrec.io.files.outputs import Input, writing_results
from motionrec.io.files.pictures import read_image
from motionrec.io.files.run_folder import read_record
from motionrec.io.files.suffixes import IMAGE_SUFFIXES
from motionrec.io.files.writing import write_json
from motionrec.io.points.reader import read_keypoints
from motionrec.io.video.masks import annotated_frames, read_mask, write_mask
from motionrec.io.video.reader import FrameFolder, Video, open_video
from motionrec.runtime.memory import reuse_freed_memory
from motionrec.runtime.paths import takes_paths
from motionrec.runtime.progress import progress

RECORD = "segment.json"


@dataclass
class _Prompts:
    masks: dict[int, Path]
    keypoints: Keypoints | None
    start: int

    def hints(self, frame: int) -> Hints:
        return Hints.of(self.keypoints, frame) if self.keypoints else Hints()


@takes_paths
def segment(
    video: Path | str,
    *,
    out: Path | str,
    keypoints: Path | str | None = None,
    masks: Path | str | None = None,
    individual: str | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Find one animal's mask on every frame, with SAM 2. A run that was killed goes on where it stopped.

    Args:
        video: A video, or a folder of frames.
        out: The folder for `00000.png`, `00001.png`, ...
        keypoints: This video's keypoints, which point the animal out.
        masks: Masks of a few frames, which do so too. With neither, the horse is found by `track`.
        individual: Which animal, where the keypoints or the video hold several.
        overwrite: Replace another video's masks in `out`.

    Returns:
        The masks' files, in order.
    """
    reuse_freed_memory()
    source = open_video(video)
    out = Path(out)
    count = source.count()
    for given in filter(None, (keypoints, masks)):
        check_exists(Path(given))
    if any(Path(given).resolve() == out.resolve() for given in (video, masks) if given):
        raise InputError("already holds pictures that are an input", file=out, remedy="Give another --out.")
    key = fingerprint(file_states(video, keypoints, masks), individual)
    names = [f"{frame:05d}.png" for frame in range(count)]
    # Every picture in the folder would later be read as a mask, so none may be there that is not one.
    written = [RECORD, *(f"*{suffix}" for suffix in IMAGE_SUFFIXES)]
    with writing_results(
        out,
        "segment",
        inputs=[
            video,
            Input.in_memory(f"individual {individual}", individual.encode()) if individual else None,
        ],
        also_reads=[keypoints, masks],
        files=written,
        overwrite=overwrite,
        resume=key,
    ) as output:
        prompts = _read_prompts(source, count, keypoints, masks, individual)
        if read_record(out / RECORD).get("fingerprint") == key:
            for name in (name for name in names if (out / name).is_file()):
                shutil.copyfile(out / name, output.folder / name)
        _write_masks(source, prompts, [output.folder / name for name in names])
        write_json(output.folder / RECORD, {"inputs": output.inputs, "fingerprint": key})
    return [out / name for name in names]


def _write_masks(source: Video, prompts: _Prompts, files: list[Path]) -> None:
    """Track backwards from the first prompt, and then forwards."""
    with progress("Segmenting", len(files), sum(file.exists() for file in files)) as advance:
        frames = source.frames()
        backwards = _reversed(islice(frames, prompts.start + 1))
        first = next(backwards)
        passes = [
            zip(range(prompts.start, -1, -1), chain([first], backwards), strict=True),
            enumerate(chain([first], frames), prompts.start),
        ]
        for one_way in passes:
            for index, mask in _track(one_way, prompts, files):
                write_mask(files[index], mask)
                advance(1)


def _track(
    frames: Iterator[tuple[int, np.ndarray]], prompts: _Prompts, files: list[Path]
) -> Iterator[tuple[int, np.ndarray]]:
    """The masks that are not yet on disk. Tracking picks up from the last one that is."""
    follower = Follower()
    done = None
    for index, frame in frames:
        if files[index].exists():
            done = frame, files[index]
            continue
        if done:
            follower.from_mask(done[0], read_mask(done[1]))
            done = None
        if index in prompts.masks:
            yield index, follower.from_mask(frame, read_mask(prompts.masks[index]))
        elif index == prompts.start:
            yield index, follower.from_points(frame, prompts.hints(index))
        else:
            yield index, follower.follow(frame, prompts.hints(index))


def _reversed(frames: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """Last first, by way of the disk. The last is kept exact, since JPEG can change what a prompt selects."""
    with tempfile.TemporaryDirectory() as folder:
        files = []
        last = next(frames)
        for index, frame in enumerate(frames):
            files.append(Path(folder) / f"{index}.jpg")
            files[-1].write_bytes(cv2.imencode(".jpg", last[..., ::-1])[1].tobytes())
            last = frame
        yield last
        for file in reversed(files):
            yield read_image(file)


def _read_prompts(
    video: Video, count: int, keypoints: Path | str | None, masks: Path | str | None, individual: str | None
) -> _Prompts:
    points = None if keypoints is None else read_keypoints(keypoints, individual)
    if points and points.start + len(points) != count:
        problem = f"has {points.start + len(points)} frames, but {video.path} has {count}"
        raise InputError(problem, file=keypoints, remedy="Give the keypoints of this video.")
    if masks is not None:
        annotated = annotated_frames(Path(masks), video.files if isinstance(video, FrameFolder) else ())
        shown = [frame for frame, file in annotated.items() if _shows_animal(file, frame, video, count)]
        if not shown:
            raise InputError("every mask is empty", file=masks, remedy="Paint the animal white on black.")
        return _Prompts(annotated, points, min(shown))
    if points is None:
        from motionrec.workflows.track import track

        points = track(video, individual=individual).keypoints
    if (start := best_start(points, (video.width, video.height))) is None:
        raise InputError(
            "no frame has four confident points", file=keypoints or video.path, remedy="Give --masks instead."
        )
    return _Prompts({}, points, start)


def _shows_animal(file: Path, frame: int, video: Video, count: int) -> bool:
    mask = read_mask(file)
    if frame >= count:
        remedy = "Name each mask after its frame, counted from 0."
        raise InputError(f"is for frame {frame}, but {video.path} has {count}", file=file, remedy=remedy)
    if mask.shape != (video.height, video.width):
        problem = f"is {mask.shape[1]}x{mask.shape[0]}, but {video.path} is {video.width}x{video.height}"
        raise InputError(problem, file=file, remedy="Draw masks at the video's size.")
    return bool(mask.any())
