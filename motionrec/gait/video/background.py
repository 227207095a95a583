"""What the background's motion means for a gait: how far it carried each point, and whether it went round.

`camera` holds what `BackgroundFlow.step` gave for each frame that was read.
"""

import numpy as np

from motionrec.gait import signals
from motionrec.gait.camera.side_view import View
from motionrec.gait.video.agreement import END_ON
from motionrec.perception.camera_motion import panned

_ZOOM_NOISE = 0.003  # by which the background seems to swell and shrink when it does not
_ROUND_THE_CAMERA = np.radians(60)  # by which a horse must turn while it keeps its side to the camera
_SLOWEST_TURN = np.radians(11)  # in a stride, as on a circle 28 m across; the pan is known only roughly
_FASTEST_TURN = np.radians(60)  # in a stride; more is a mistake in the view


def drift_of(camera: np.ndarray, positions: np.ndarray, period: float) -> np.ndarray:
    """How far the camera's motion has carried each point since the first frame: frames x points x 2."""
    shift, turn = np.nan_to_num(signals.fill_gaps(camera[:, :2])).T[..., None]
    # The ground shows the camera best, so an error in the zoom grows with the height above it. A quick zoom
    # therefore counts only as far as it stands out from the noise.
    quick = signals.without_trend(turn.real.cumsum(0), period)
    noise = quick * _ZOOM_NOISE**2 / signals.smooth_trend(quick**2, period).clip(_ZOOM_NOISE**2)
    places = positions @ [1, 1j]
    ground = np.fmax.reduce(places.imag, 1, keepdims=True)
    moves = shift + turn * places - 1j * np.diff(noise, axis=0, prepend=noise[:1]) * (places.imag - ground)
    return np.stack([moves.real, moves.imag], -1).cumsum(0)


def circle_round_camera(
    camera: np.ndarray, frames: np.ndarray, width: int, view: View, period: float
) -> str | None:
    """The circle, if the camera turned after a horse that kept its side to it. The `frames` were read."""
    turns = np.diff(np.unwrap(view.viewpoints.azimuth))
    # Neither a turn out of the picture nor a cut is part of a circle. The view lags a stride about a cut.
    breaks = frames[1:][np.isnan(camera[1:, 0])]
    before, after = np.searchsorted(breaks, [view.frames[:-1] - period, view.frames[1:] + period])
    watched = (before == after) & (np.diff(view.frames) < 1.5 * period) & (np.abs(turns) < _FASTEST_TURN)
    during = np.pad(watched, 1)[np.searchsorted(view.frames, frames)]
    pan = panned(camera[during], width)
    # A horse that passes by shows ever more of its other end. The view wavers, so its largest swing counts.
    passes = [np.append(0, np.sign(pan) * turns[run]).cumsum() for run in signals.runs(watched)]
    turned = abs(pan) - sum((seen - np.minimum.accumulate(seen)).max() for seen in passes)
    sideways = np.abs(np.cos(view.viewpoints.azimuth)).max() < END_ON
    if not (sideways and watched.any()) or turned < max(
        _ROUND_THE_CAMERA * watched.mean(), _SLOWEST_TURN * watched.sum()
    ):
        return None
    return f"{'left' if pan > 0 else 'right'} circle"
