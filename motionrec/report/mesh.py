"""Shaded pictures of a mesh, on their own or over a video frame."""

import cv2
import numpy as np

from motionrec.body import surface

_TO_LIGHT = surface.unit(np.array([-0.35, -0.65, -0.68]))
_FULL_SHADE = 230
"""Of 255, which leaves room for highlights."""
_FIELD = 2**30
"""Nearness and shade are each stored as a share of this, in the high and the low half of one integer."""


def draw_mesh(
    image: np.ndarray,
    pixels: np.ndarray,
    camera_points: np.ndarray,
    faces: np.ndarray,
    *,
    colour: tuple[int, int, int] = (196, 142, 98),
    opacity: float = 1.0,
) -> None:
    """Paint on an RGB picture, in place. `camera_points` are the vertices in the OpenCV camera's frame."""
    paint(image, pixels, camera_points[:, 2], shading(camera_points, faces), faces, colour, opacity)


def shading(camera_points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """How brightly each vertex is lit, for one mesh or several."""
    normals = surface.normals(camera_points, faces)
    return 0.22 + 0.66 * (normals @ _TO_LIGHT).clip(0) + 0.2 * np.abs(normals[..., 2])


def picture(
    vertices: np.ndarray,
    faces: np.ndarray,
    view: tuple[float, float] = (-90, 0),
    size: tuple[int, int] = (640, 480),
    frame: tuple[np.ndarray, float] | None = None,
) -> np.ndarray:
    """The mesh on white, without perspective.

    `view` is azimuth and elevation in degrees: 0 is from the front, 90 from the left. `frame` is the
    point at the picture's centre and the metres across it; by default the mesh fills the picture.
    """
    azimuth, elevation = np.radians(view)
    forward = -np.array([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)]) * np.cos(elevation)
    right = np.array([-np.sin(azimuth), np.cos(azimuth), 0])
    axes = np.stack([right, np.cross(forward, right), forward])
    seen = vertices @ axes.T
    if frame is None:
        centre, scale = (seen.min(0) + seen.max(0)) / 2, 0.94 * (size / np.ptp(seen, axis=0)[:2]).min()
    else:
        centre, scale = axes @ frame[0], size[0] / frame[1]
    seen -= centre
    doubled = np.full((2 * size[1], 2 * size[0], 3), 255, np.uint8)
    draw_mesh(doubled, 2 * scale * seen[:, :2] + size, seen + np.array([0, 0, 100 * np.ptp(seen)]), faces)
    return cv2.resize(doubled, size, interpolation=cv2.INTER_AREA)


def paint(
    image: np.ndarray,
    pixels: np.ndarray,
    depths: np.ndarray,
    shades: np.ndarray,
    faces: np.ndarray,
    colour: tuple[int, int, int],
    opacity: float,
) -> None:
    """`draw_mesh` for vertices that are already shaded. Faces that look away are left out."""
    seen = (depths > 0) & np.isfinite(pixels[:, 0] + pixels[:, 1] + shades)
    if not seen.any():
        return
    nearness = 1 / depths.clip(1e-9)
    farthest, span = nearness[seen].min(), np.ptp(nearness[seen]) + 1e-30
    values = np.stack([*pixels.T, 0.1 + (nearness - farthest) / span, shades * _FULL_SHADE / 256])
    corners = (faces if seen.all() else faces[seen[faces].all(1)]).T
    rows, firsts, lengths, starts, slopes = _spans(values.astype(np.float32), corners, image.shape[1::-1])
    if not len(rows):
        return
    top, left = rows.min(), firsts.min()
    window = image[top : rows.max() + 1, left : (firsts + lengths).max()]
    before = lengths.cumsum() - lengths
    counted = np.arange(lengths.sum())
    places = np.repeat((rows - top) * window.shape[1] + firsts - left - before, lengths) + counted
    # With nearness in its high half, the largest integer on a pixel is that of the nearest face.
    start, slope = ((own[0] << 32) + own[1] for own in (starts, slopes))
    counted *= np.repeat(slope, lengths)
    counted += np.repeat(start - before * slope, lengths)
    nearest = np.zeros(window.shape[:2], np.int64)
    np.maximum.at(nearest.ravel(), places, counted)
    shade = (nearest.astype(np.uint32) // (_FIELD // 256)).astype(np.uint8)
    lit = cv2.merge([cv2.convertScaleAbs(shade, alpha=part / _FULL_SHADE) for part in colour])
    window[:] = cv2.copyTo(cv2.addWeighted(lit, opacity, window, 1 - opacity, 0), shade, window.copy())


def _spans(values: np.ndarray, corners: np.ndarray, size: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    """The runs of pixels that the faces cover. `values` are rows of x, y, nearness and shade.

    Returns each run's row, first column and length; then its first nearness and shade, and their steps.
    """
    (ax, bx, cx), (ay, by, cy) = values[:2].take(corners, 1)
    corners = corners[:, (bx - ax) * (cy - ay) < (by - ay) * (cx - ax)]
    high, middle, low = values.take(
        np.take_along_axis(corners, values[1, corners].argsort(0), 0), 1
    ).swapaxes(0, 1)
    tops = np.ceil(high[1].clip(0, size[1])).astype(int)
    heights = np.ceil(low[1].clip(0, size[1])).astype(int) - tops
    sides = ((high, low), (high, middle), (middle, low))
    long, upper, lower = ((end - begin) / (end[1] - begin[1]).clip(1e-6) for begin, end in sides)
    rows = np.repeat(tops - heights.cumsum() + heights, heights) + np.arange(heights.sum())
    # Each run goes from the face's long side to one of its two others, which meet at the middle corner.
    across = middle - high - long * (middle[1] - high[1])
    across = across[2:] / np.copysign(np.abs(across[0]).clip(1e-3), across[0])
    by_face = np.vstack([high, middle[:2], long[[0, 2, 3]], upper[0], lower[0], across])
    high, middle, long, (upper, lower), across = np.split(np.repeat(by_face, heights, 1), [4, 6, 9, 11])
    down, past = rows.astype(np.float32) - high[1], rows.astype(np.float32) - middle[1]
    one, other = high[0] + long[0] * down, middle[0] + np.where(past < 0, upper, lower) * past
    firsts, ends = (np.ceil(end(one, other).clip(0, size[0])) for end in (np.minimum, np.maximum))
    starts = high[2:] + long[1:] * down + across * (firsts - one)
    filled = np.flatnonzero(ends > firsts)
    starts, slopes = ((_FIELD * own.take(filled, 1)).astype(np.int64) for own in (starts, across))
    return rows[filled], firsts[filled].astype(int), (ends - firsts)[filled].astype(int), starts, slopes
