"""Following one horse through a video, with its landmarks and its mask on every frame."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from jaxtyping import Float

from motionrec.core import boxes
from motionrec.core.masks import Contours, Masks
from motionrec.core.points import Keypoints
from motionrec.io.video.reader import Video
from motionrec.perception.following import DETECTION_SECONDS, Individual, Passage, working_size
from motionrec.pose.crops import SIDE, STILL_VIEWS, View
from motionrec.pose.landmarks import LANDMARKS, bounding_box, horse_size
from motionrec.pose.model import Pose, PoseEstimator
from motionrec.pose.smoothing import smooth_paths
from motionrec.runtime.threads import in_parallel

if TYPE_CHECKING:
    import pandas
    from matplotlib.axes import Axes

POSES_PER_SECOND = 15.0
_MIN_PRESENCE = 0.6
"""The least mean mass of a pose's surest third of landmarks. Below it, the crop holds no horse."""
_SAME_BOX = 0.6
_MAX_BRIDGED_POSES = 2
_MAX_RUN_BYTES = 100e6
_PAIRED = np.array([name.startswith(("left", "right")) for name in LANDMARKS])


class Candidate(NamedTuple):
    """A horse that could be tracked: where it was first seen, and until when."""

    first_frame: int
    last_frame: int
    box: Float[np.ndarray, "4"]


@dataclass(frozen=True, eq=False, repr=False)
class TrackedHorse:
    """One horse on every frame of a video, in the pixels of the upright picture.

    Attributes:
        keypoints: Its landmarks, hidden ones too. They are NaN, with confidence 0, while it is out of sight.
            Their `notes` and `warnings` say what was chosen and what may be wrong.
        masks: Its silhouette without the rider, closed where a saddle or a leg hides its trunk.
        heading: Radians for each frame: 0 faces the picture's right, pi / 2 away from the camera, and pi
            the picture's left. NaN while it is out of sight.
        cuts: The frames at which a new shot has begun.
        individuals: Every horse that was found, the most prominent first. Their numbers count from 1.
    """

    keypoints: Keypoints
    masks: Masks
    heading: Float[np.ndarray, " frames"]
    cuts: tuple[int, ...]
    individuals: tuple[Candidate, ...]

    @property
    def seen(self) -> np.ndarray:
        """For each frame, whether the horse was tracked in it."""
        return np.isfinite(self.heading)

    @property
    def boxes(self) -> Float[np.ndarray, "frames 4"]:
        """`x1 y1 x2 y2` around its mask on each frame, or NaN."""
        return np.array(
            [
                bounding_box(np.vstack([[np.nan, np.nan], *(chain[:, 0] for chain in chains)]))
                for chains in self.masks.contours
            ]
        )

    def __repr__(self) -> str:
        which = f"horse {self.keypoints.individual} of {len(self.individuals)}"
        return f"TrackedHorse({which}, seen in {self.seen.sum()} of {len(self.seen)} frames)"

    def to_dataframe(self) -> "pandas.DataFrame":
        """The keypoints' table, with a row for each frame, and `heading_deg`."""
        return self.keypoints.to_dataframe().assign(heading_deg=np.degrees(self.heading))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the heights of poll, withers, croup and hooves over time, and return the axes."""
        return self.keypoints[
            ["poll", "withers", "croup", *(name for name in LANDMARKS if "hoof" in name)]
        ].plot(ax)


class KeyPose(NamedTuple):
    """A pose on one of the frames that the network looked at, in the video's pixels."""

    frame: int
    passage: int
    pose: Pose


class Frames(NamedTuple):
    """What is known of the horse on every frame."""

    points: Float[np.ndarray, "frames landmarks 2"]
    mass: Float[np.ndarray, "frames landmarks"]
    heading: Float[np.ndarray, " frames"]
    contours: list[Contours]
    stride_seconds: list[float]  # of each stretch that has strides


def key_poses(
    video: Video,
    horse: Individual,
    cuts: Sequence[int],
    estimator: PoseEstimator,
    stride: int,
    advance: Callable[[], None] = lambda: None,
) -> list[KeyPose]:
    """The horse's pose on every `stride`-th frame in which it can be found. `advance` is called for each."""
    sides = np.concatenate(
        [(passage.boxes[:, 2:] - passage.boxes[:, :2]).max(1) for passage in horse.passages]
    )
    size = working_size(video, 1.3 * SIDE / sides.min())
    scale = np.divide(size, (video.width, video.height))
    shots = np.array([passage.shot for passage in horse.passages])
    spans = np.array([passage.frames[[0, -1]] for passage in horse.passages])
    detections = [passage.frames for passage in horse.passages]
    still = len(video.times) == 1

    def looks() -> Iterator[_Look]:
        for index, image in enumerate(video.frames(size, stride)):
            frame = index * stride
            away = np.maximum(spans[:, 0] - frame, frame - spans[:, 1]) / video.fps
            away[shots != np.searchsorted(cuts, frame, "right")] = np.inf
            nearest = int(away.argmin())
            if away[nearest] <= DETECTION_SECONDS:
                yield _Look(frame, nearest, int(np.searchsorted(detections[nearest], frame, "right")), image)
            advance()

    def follow(run: Iterable[_Look]) -> list[KeyPose]:
        found, follower = [], None
        for frame, passage, _, image in run:
            follower = follower or _Follower(horse.passages[passage], scale, still)
            # Alternate frames are mirrored, so that smoothing averages the two views at no cost.
            if pose := follower.step(estimator, image, frame, frame // stride % 2 == 1):
                outline = [((chain + 0.5) / scale - 0.5).astype(np.float32) for chain in pose.outline]
                points = (pose.points + 0.5) / scale - 0.5
                found.append(KeyPose(frame, passage, replace(pose, points=points, outline=outline)))
        return found

    # Following starts afresh at each detection, so two runs can go at once, if their frames can be held.
    runs = (run for _, run in groupby(looks(), lambda look: (look.passage, look.detections)))
    if 3 * size[0] * size[1] * DETECTION_SECONDS * video.fps / stride > _MAX_RUN_BYTES:
        return [key for run in runs for key in follow(run)]
    workers = min(torch.get_num_threads(), 2)
    return [key for keys in in_parallel(follow, map(list, runs), workers) for key in keys]


class _Look(NamedTuple):
    frame: int
    passage: int
    detections: int  # how many of its passage's there have been
    image: np.ndarray


class _Follower:
    """Keeps a crop on the horse: the detector's boxes lead it, and each pose corrects them for the next."""

    def __init__(self, passage: Passage, scale: np.ndarray, still: bool) -> None:
        self._still = still
        self._frames = passage.frames
        self._boxes = passage.boxes * np.tile(scale, 2)
        self._correction = np.zeros(4)

    def step(self, estimator: PoseEstimator, image: np.ndarray, frame: int, mirror: bool) -> Pose | None:
        guide = self._guide(frame)
        box = guide + self._correction
        self._correction = np.zeros(4)
        for _ in range(2):
            box = boxes.clip(box, image.shape[1], image.shape[0])
            if (box[2:] - box[:2]).min() < 4:
                return None
            pose = estimator(image, box, STILL_VIEWS if self._still else [View(mirror)])
            if not pose.outline:
                return None
            seen = bounding_box(np.vstack([*pose.outline, pose.points[pose.mass > 0.6]]))
            if boxes.iou(seen, box) > _SAME_BOX or frame in self._frames:
                break
            box = seen
        presence = np.sort(pose.mass + pose.twin_mass * _PAIRED)[-len(LANDMARKS) // 3 :].mean()
        if presence < _MIN_PRESENCE and not self._still:  # A portrait shows few landmarks.
            return None
        self._correction = 0.8 * (seen - guide)
        return pose

    def _guide(self, frame: int) -> np.ndarray:
        """Between detections, a blend of them. Before the first and after the last, it keeps its speed."""
        box = boxes.interpolate(self._frames, self._boxes, np.array(frame))
        beyond = frame - np.clip(frame, *self._frames[[0, -1]])
        if beyond and len(self._frames) > 1:
            pair = slice(0, 2) if beyond < 0 else slice(-2, None)
            speed = np.diff(self._boxes[pair], axis=0).reshape(2, 2).mean(0) / np.diff(self._frames[pair])
            box = box + np.tile(speed * beyond, 2)
        return box


def fill_frames(keys: Sequence[KeyPose], times: Float[np.ndarray, " frames"], stride: int) -> Frames:
    """Every frame between key poses. Nothing is made up across a cut, or while the horse is out of sight."""
    shape = (len(times), len(LANDMARKS))
    frames = Frames(
        np.full((*shape, 2), np.nan), np.zeros(shape), np.full(len(times), np.nan), [()] * len(times), []
    )
    for stretch in _stretches(keys, stride):
        known = np.array([key.frame for key in stretch])
        poses = [key.pose for key in stretch]
        wanted = np.arange(known[0], len(times) if known[-1] + stride >= len(times) else known[-1] + 1)
        fields = (
            np.array([getattr(pose, name) for pose in poses]) for name in ("points", "mass", "twin_mass")
        )
        points, mass, twin_mass = fields
        paths = smooth_paths(times[known], points, mass, twin_mass, times[wanted])
        frames.points[wanted] = paths.points
        frames.mass[wanted] = paths.mass
        cosine, sine = (
            np.interp(wanted, known, part) for part in np.array([pose.heading for pose in poses]).T
        )
        frames.heading[wanted] = np.arctan2(sine, cosine)
        frames.stride_seconds.extend([paths.stride_seconds] if paths.stride_seconds else [])
        nearest = np.interp(wanted, known, np.arange(len(known))).round().astype(int)
        for frame, key in zip(wanted, nearest, strict=True):
            frames.contours[frame] = _carried(
                poses[key].outline, frames.points[known[key]], frames.points[frame]
            )
    return frames


def _stretches(keys: Sequence[KeyPose], stride: int) -> Iterator[list[KeyPose]]:
    for _, passage in groupby(keys, lambda key: key.passage):
        poses = list(passage)
        gaps = np.diff([key.frame for key in poses]) > (_MAX_BRIDGED_POSES + 1) * stride
        starts = [0, *(np.flatnonzero(gaps) + 1), len(poses)]
        yield from (poses[start:stop] for start, stop in pairwise(starts))


def _carried(outline: Sequence[np.ndarray], start: np.ndarray, end: np.ndarray) -> Contours:
    """An outline moved along with the landmarks nearest to each of its corners."""
    softness = (0.04 * horse_size(start)) ** 2 + 1e-6
    chains = []
    for chain in outline:
        weights = (np.square(chain[:, None] - start).sum(-1) + softness) ** -2
        moved = chain + weights @ (end - start) / weights.sum(1, keepdims=True)
        chains.append(moved.round().astype(np.int32)[:, None])
    return tuple(chains)
