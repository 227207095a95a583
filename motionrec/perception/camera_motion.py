"""How the camera moved from one frame to the next, from the background."""

import cv2
import numpy as np

_WORKING_WIDTH = 640  # pixels
_MAX_FEATURES = 200
_MIN_TRUST = 4  # the summed weights of the corners
_WELL_SEEN = 8  # the same, on the ground beside the box
_WINDOW = 15  # working pixels
_FAINT = 1  # mean square of grey levels a pixel
_LONGEST_LENS = 3  # the focal length over the picture's width
_OUTLIER = 0.2  # working pixels
# The share of the corners that must rise and fall with the rest, within some working pixels. Less is a cut.
_MIN_AGREEMENT, _AGREEING = 0.3, 1.5


class BackgroundFlow:
    """Follows the background of successive frames, around something that stands on the ground."""

    def __init__(self) -> None:
        self._previous: np.ndarray | None = None

    def step(self, frame: np.ndarray, box: np.ndarray) -> np.ndarray:
        """How a still, upright plane through the foot of `box` moved since the previous frame.

        A camera that is carried moves near things more than far ones, so the ground by the box counts most.

        Args:
            frame: RGB.
            box: `x1 y1 x2 y2` around what moves by itself.

        Returns:
            Four numbers, which are NaN on the first frame, at a cut, and where the background shows too
            little. A point `z = x + iy` moved by `shift + turn * z`, and by `bend` times the square of x
            more. The last says, from 0 to 1, how well the ground was seen. Without it, a camera's rise and
            fall is missed.
        """
        reduction = max(1, round(max(frame.shape[:2]) / _WORKING_WIDTH))
        grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
        grey = cv2.resize(grey, None, fx=1 / reduction, fy=1 / reduction, interpolation=cv2.INTER_AREA)
        previous, self._previous = self._previous, grey
        if previous is None or not np.isfinite(box).all():
            return np.full(4, np.nan, complex)
        left, top, right, bottom = box / reduction
        starts, moves, trust = _matches(previous, grey, (left, top, right, bottom))
        if trust.sum() < _MIN_TRUST:
            return np.full(4, np.nan, complex)
        foot, size = complex((left + right) / 2, bottom), max(bottom - top, 1)
        shift, turn, bend, ground = _plane_motion((starts - foot) / size, moves, trust)
        return np.array(
            [reduction * (shift - turn * foot / size), turn / size, bend / size**2 / reduction, ground]
        )


def panned(steps: np.ndarray, width: int) -> float:
    """The radians by which the camera turned to the left in these steps; 0 if its lens is too long to tell.

    A turning camera sweeps the sides of the picture faster than its middle, and a travelling one does not.
    """
    shift, turn, bend, _ = np.nan_to_num(steps).real.T
    sweep = shift + turn * width / 2
    inverse_focal = np.sqrt(max(sweep @ bend, 0) / (sweep @ sweep + 1e-9))
    return float(sweep.sum() * inverse_focal) if inverse_focal * width > 1 / _LONGEST_LENS else 0.0


def _matches(first: np.ndarray, second: np.ndarray, box: tuple[float, ...]) -> tuple[np.ndarray, ...]:
    """The best corner of each cell of a grid outside the box, its move, and a weight from 0 to 1."""
    strength = cv2.cornerMinEigenVal(cv2.pyrDown(first), 3)
    margin = 0.12 * (box[3] - box[1]) + _WINDOW / 2
    left, top, right, bottom = ((np.array(box) + margin * np.array([-1, -1, 1, 0.6])) / 2).clip(0).astype(int)
    strength[top:bottom, left:right] = 0
    cell = max(4, round((strength.size / _MAX_FEATURES) ** 0.5))
    rows, columns = (np.array(strength.shape) - 8) // cell
    cells = strength[4 : 4 + rows * cell, 4 : 4 + columns * cell].reshape(rows, cell, columns, cell)
    cells = cells.swapaxes(1, 2).reshape(rows, columns, -1)
    row, column = np.nonzero(cells.max(-1) > 1e-6)
    down, across = np.divmod(cells.argmax(-1)[row, column], cell)
    starts = 2 * (4 + np.stack([column * cell + across, row * cell + down], -1)).astype(np.float32)
    if not len(starts):
        return np.empty(0), np.empty(0), np.empty(0)
    ends, found, _ = cv2.calcOpticalFlowPyrLK(
        first, second, starts, None, winSize=(_WINDOW, _WINDOW), maxLevel=3
    )
    kept = found.ravel() > 0
    # Compression holds faint texture still, so a corner counts by how sharply it changes from row to row.
    contrast = cv2.boxFilter(cv2.Sobel(first, cv2.CV_32F, 0, 1, scale=1 / 8) ** 2, -1, (_WINDOW, _WINDOW))
    contrast = contrast[starts[kept, 1].astype(int), starts[kept, 0].astype(int)]
    return starts[kept] @ [1, 1j], (ends - starts)[kept] @ [1, 1j], contrast / (contrast + _FAINT)


def _plane_motion(places: np.ndarray, moves: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """A robust fit. Rows differ in depth, so only its change along a row holds for the plane."""
    design = np.column_stack([np.ones(len(places)), places.real, places.real**2, places.imag])
    errors = np.abs(moves - (np.median(moves.real) + 1j * np.median(moves.imag)))
    # The whole background decides first, or the horse's sharp shadow would pass for the ground.
    for looseness, band in ((27, 9), (9, 9), (3, 1), (1, 0.5), (1, 0.5)):
        nearness = trust * (0.02 + np.exp(-0.5 * (places.imag / band) ** 2))
        weighted = design.T * (nearness / (1 + (errors / (looseness * _OUTLIER)) ** 2) ** 2)
        fitted = np.linalg.solve(weighted @ design + np.diag([1e-12, 1e-5, 1e-5, 1e-5]), weighted @ moves)
        errors = np.abs(design @ fitted - moves)
    if trust @ (np.abs((design @ fitted - moves).imag) < _AGREEING) < _MIN_AGREEMENT * trust.sum():
        return np.full(4, np.nan, complex)
    on_ground = (np.abs(places.imag) < 0.35) & (errors < 2 * _OUTLIER)
    return np.append(fitted[:3], min(1, trust @ on_ground / _WELL_SEEN))
