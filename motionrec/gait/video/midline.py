"""The paths of the head, withers and pelvis on every frame, each in two ways, with the camera steadied.

A keypoint network errs by centimetres, in a way that repeats with each stride and so looks like lameness.
Its points only say where to look.
"""

from dataclasses import replace
from functools import partial
from tempfile import TemporaryFile

import cv2
import numpy as np

from motionrec.core.errors import InputError
from motionrec.core.masks import Masks
from motionrec.core.points import Keypoints
from motionrec.gait import signals
from motionrec.gait.camera.side_view import TrotTiming, side_view
from motionrec.gait.recordings import MIDLINE, Recording, VideoChecks
from motionrec.gait.trajectories import trajectories_of
from motionrec.gait.video.agreement import END_ON, shows
from motionrec.gait.video.background import circle_round_camera, drift_of
from motionrec.gait.video.joining import SLOW, joined_path
from motionrec.gait.video.parts import places_of_back, places_of_poll
from motionrec.gait.video.reading import Reading, read_frames
from motionrec.gait.video.steps import SLOWEST_TROT, right_fore_swing, trot_period
from motionrec.io.video.reader import Video

_BACK_HEIGHT = 1.48  # metres from the hooves to the back, in a horse of the usual size
_ENOUGH_FPS, _FEWEST_IN_STRIDE = 24, 12  # frames that are measured; more cost time and add little
_UNDER_POLL = 0.08  # metres to a point that lies well inside the horse's mask


def measure_midline(video: Video, keypoints: Keypoints, masks: Masks | None = None) -> Recording:
    """Measure the poll, the withers and the croup on the frames themselves.

    Args:
        video: The frames.
        keypoints: A tracker's, with a row for each frame, under the landmarks' names.
        masks: What shows of the horse. Without them, no rider or handler is taken to hide its head.

    Returns:
        All the keypoints as a steady camera would have seen them, in square pixels, with those three points
        at their measured places.

    Raises:
        InputError: If the picture shows no foot, or neither the withers nor the croup.
    """
    keypoints = replace(keypoints, positions=keypoints.positions * [video.pixel_aspect, 1])
    paths = trajectories_of(keypoints)
    hooves = [point for point in paths.limbs if point is not None]
    back = [paths.landmarks.index(name) for name in ("withers", "croup") if name in paths.landmarks]
    if not (hooves and back):
        problem = f"the horse's {'back' if hooves else 'feet'} could not be tracked"
        raise InputError(problem, file=video.path, remedy="Keep the whole horse in the picture.")
    upright, view = side_view(paths, 1.6)
    period, positions = upright.period, signals.fill_gaps(keypoints.positions)
    frames, fps = np.arange(len(positions)), keypoints.fps or video.fps
    facing = view.facing(frames)
    columns = [keypoints.names.index(name) for name in MIDLINE.values()]
    span = np.linalg.norm(positions[:, back].mean(1) - positions[:, hooves].mean(1), axis=1)
    scale = 1 / signals.smooth_trend(_BACK_HEIGHT / span.clip(1), period).clip(1e-6)
    # A point that is never in the picture is not measured, but OpenCV would crash on its NaN.
    centres = np.nan_to_num(positions[:, columns])
    eyes = positions[:, [keypoints.names.index(name) for name in ("left_eye", "right_eye")]]
    eyes = np.nan_to_num(signals.mean_of_known(eyes, 1) - centres[:, 0]) / scale[:, None]
    seen = paths.known[:, columns]
    if masks is not None:  # Otherwise a handler's or a rider's height could be measured for the head's.
        under_poll = (centres[:, 0] + np.outer(scale, [0, _UNDER_POLL])) / [video.pixel_aspect, 1]
        seen[:, :1] &= signals.bridged(_inside(masks, under_poll)[:, None], period / 2)

    step = max(1, int(min(fps / _ENOUGH_FPS, period / _FEWEST_IN_STRIDE)))
    with TemporaryFile() as store:
        reading = read_frames(video, keypoints.positions, centres, scale, step, store)
        read, camera = reading.frames, reading.camera
        share = len(read) / len(frames)
        on_every_frame = partial(reading.on_every_frame, period=period)
        drift = drift_of(camera, positions[read], share * period)
        if view.mostly_end_on(view.frames):
            unmoved = replace(keypoints, positions=positions - on_every_frame(drift))
            period = trot_period(unmoved, scale, fps) or period
        shake = signals.without_trend(drift, SLOW * share * period)
        followed = np.isfinite(camera[:, :1]) | (read == 0)[:, None]
        seen = seen[read] & signals.bridged(followed, 0.1 * share * period)
        steadied = np.nan_to_num(centres[read] - shake[:, columns])
        joined = [
            joined_path(
                partial(_places, reading, index, facing, eyes),
                steadied[:, index],
                scale[read],
                seen[:, index],
                share * period,
            )
            for index in range(len(MIDLINE))
        ]
    ways, measured = (on_every_frame(np.stack(each, 1)) for each in zip(*joined, strict=True))

    steady = positions - on_every_frame(shake)
    steady[:, columns] = ways.mean(2)
    steady[np.isnan(keypoints.positions)] = np.nan
    keypoints, timing = replace(keypoints, positions=steady), None
    if fps / period > SLOWEST_TROT:
        timing = TrotTiming(period, right_fore_swing(keypoints, scale, facing, period))
    else:  # End on, the feet alone cannot time the steps well enough.
        measured[view.end_on(frames)] = False
    second = np.where(measured[..., None], ways[:, :, 1], np.nan)
    over_ground = positions[:, back, 0].mean(1) - on_every_frame(drift)[:, hooves, 0].mean(1)
    checks = VideoChecks(
        Keypoints(second, measured.astype(float), tuple(MIDLINE.values())),
        float(np.nan_to_num(signals.fill_gaps(camera[:, 3].real)).mean()),
        circle_round_camera(camera, read, round(video.width * video.pixel_aspect), view, period),
        timing,
        np.diff(over_ground, prepend=over_ground[0]),
    )
    return Recording(video.path, keypoints, video=checks)


def _inside(masks: Masks, points: np.ndarray) -> np.ndarray:
    """Whether each frame's point lies on what shows of the horse."""
    return np.array(
        [
            any(cv2.pointPolygonTest(chain, tuple(point), False) >= 0 for chain in chains)
            for chains, point in zip(masks.contours, points, strict=True)
        ]
    )


def _places(
    reading: Reading, index: int, facing: np.ndarray, eyes: np.ndarray, window: slice
) -> np.ndarray | None:
    """One part's place in each patch of a window, measured each way, or None if it cannot be seen."""
    part, frames = list(MIDLINE)[index], reading.frames[window]
    towards = float(facing[frames].mean())
    if not shows(part, towards):
        return None
    patches, end_on = reading.patches(index, window), abs(towards) > END_ON
    if part == "head":
        return places_of_poll(patches, eyes[frames].mean(0), end_on)
    return places_of_back(patches, part, end_on)
