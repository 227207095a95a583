"""The steps of a trot that is filmed from the front or from behind, timed by the bounce of the trunk.

End on, a tracker sees too little of the feet to time them, and a mistimed step turns the bounce itself into
an asymmetry. But the trunk is lowest at each mid-stance, so the legs need only say which is lifted then.
"""

import numpy as np

from motionrec.core.points import Keypoints
from motionrec.gait import signals

SLOWEST_TROT = 1.15  # strides a second

_TRUNK = ("withers", "back", "croup", "tail_base", "shoulder", "tuber_coxae", "hip")
_FORE, _HIND = ("carpus", "fore_fetlock", "fore_hoof"), ("hock", "hind_fetlock", "hind_hoof")
_MIN_BOUNCE = 0.008  # metres of amplitude, which is a third of the usual
_MIN_LIFT = 0.015  # metres by which the lifted legs' points lie above their partners, on average
_MIN_AGREEMENT = 0.8  # the share of strides in which the same leg must be the lifted one
_PERSPECTIVE = np.radians(40)  # of the stride's phase
_MIN_STRIDES = 3


def trot_period(steady: Keypoints, scale: np.ndarray, fps: float) -> float | None:
    """The frames in two bounces of the trunk, if they are as quick as a trot's."""
    period = 2 * signals.dominant_period(_trunk_height(steady, scale))
    return period if fps / period > SLOWEST_TROT else None


def _trunk_height(keypoints: Keypoints, scale: np.ndarray) -> np.ndarray:
    """In metres, where `scale` pixels make one on each frame. It holds the drift of the picture too."""
    columns = [index for index, name in enumerate(keypoints.names) if name.endswith(_TRUNK)]
    rises = -np.diff(signals.fill_gaps(keypoints.positions[:, columns, 1]), axis=0) / scale[1:, None]
    return np.append(0, np.nan_to_num(signals.mean_of_known(rises, 1)).cumsum())


def right_fore_swing(steady: Keypoints, scale: np.ndarray, facing: np.ndarray, period: float) -> np.ndarray:
    """A wave from -1 to 1 that is in step with the right forefoot's swing, and NaN where that is not clear.

    Args:
        steady: The landmarks as a steady camera would have seen them.
        scale: The pixels in a metre, on each frame.
        facing: 1 where the horse comes towards the camera, and -1 where it goes away.
        period: The frames in a stride.
    """
    carrier = np.exp(4j * np.pi * np.arange(len(scale)) / period)
    depth = -signals.without_trend(_trunk_height(steady, scale), period)
    bounce = 2 * signals.smooth_trend(depth / carrier, period) * carrier
    phase = np.unwrap(np.angle(bounce)) / 2  # a whole number of half turns at each mid-stance
    # The right forefoot stands while the left fore and the right hind are lifted.
    lift = np.column_stack([_left_above_right(steady, _FORE), -_left_above_right(steady, _HIND)])
    clear = (np.abs(bounce) > _MIN_BOUNCE) & np.isfinite(lift).all(1)
    # From above, the farther foot also looks higher. So a lifted foot is highest late in its swing when the
    # horse goes away, and early when it comes.
    highest = np.cos(phase + _PERSPECTIVE * facing)
    swing = np.full(len(scale), np.nan)
    for run in signals.runs(signals.bridged(clear[:, None], 0.2 * period)[:, 0]):
        if run.stop - run.start < _MIN_STRIDES * period:
            continue
        waves = signals.without_trend(signals.fill_gaps(lift[run]) / scale[run, None], period)
        lifts = signals.trend(2 * waves * highest[run, None], round(period))
        side = np.sign(lifts.mean())
        agree = (side * lifts.mean(0) > 0).all() and np.mean(side * lifts.sum(1) > 0) > _MIN_AGREEMENT
        if agree and side * lifts.mean() > _MIN_LIFT:
            swing[run] = -side * np.sin(phase[run])
    return swing


def _left_above_right(keypoints: Keypoints, joints: tuple[str, ...]) -> np.ndarray:
    apart = [keypoints[f"right_{joint}"][:, 1] - keypoints[f"left_{joint}"][:, 1] for joint in joints]
    return signals.mean_of_known(np.array(apart), 0)
