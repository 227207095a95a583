"""Shaded pictures of a mesh, on their own or over a video frame."""

import math

import cv2
import numpy as np

from motionrec.body import surface
from motionrec.runtime.kernels import kernel

_TO_LIGHT = surface.unit(np.array([-0.35, -0.65, -0.68], np.float32))
_LEVELS = 230
"""Of 255 for a full shade, which leaves room for highlights."""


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
    corners = np.column_stack([pixels, 1 / depths.clip(1e-9), _LEVELS * shades]).astype(np.float64)
    shown = corners.T[:2].compress(seen, 1)
    (left, top), (right, bottom) = np.clip([shown.min(1), shown.max(1)], 0, image.shape[1::-1]).astype(int)
    window = image[top : bottom + 1, left : right + 1]
    if not window.size:
        return
    corners[:, 0] -= left
    corners[:, 1] -= top
    faces = faces if seen.all() else faces[seen[faces].all(1)]
    levels = np.zeros(window.shape[:2], np.uint8)
    _shade_nearest(corners, faces.astype(np.uint32), np.zeros(levels.shape, np.float32), levels)
    lit = cv2.merge([cv2.convertScaleAbs(levels, alpha=part / _LEVELS) for part in colour])
    window[:] = cv2.copyTo(cv2.addWeighted(lit, opacity, window, 1 - opacity, 0), levels, window.copy())


@kernel
def _shade_nearest(corners: np.ndarray, faces: np.ndarray, nearest: np.ndarray, levels: np.ndarray) -> None:
    """Each corner holds x, y, inverse depth and a level of shade."""
    height, width = levels.shape
    for face in range(len(faces)):
        a, b, c = corners[faces[face, 0]], corners[faces[face, 1]], corners[faces[face, 2]]
        if not (b[0] - a[0]) * (c[1] - a[1]) < (b[1] - a[1]) * (c[0] - a[0]):
            continue
        a, b = (a, b) if a[1] < b[1] else (b, a)
        b, c = (b, c) if b[1] < c[1] else (c, b)
        a, b = (a, b) if a[1] < b[1] else (b, a)
        bx, by, cx, cy = b[0] - a[0], b[1] - a[1], c[0] - a[0], c[1] - a[1]
        area = bx * cy - by * cx
        nearer, lighter = (
            ((b[2] - a[2]) * cy - (c[2] - a[2]) * by) / area,
            ((b[3] - a[3]) * cy - (c[3] - a[3]) * by) / area,
        )
        y = math.ceil(a[1]) if 0 < a[1] < height else 0 if a[1] <= 0 else height
        while y < height and y < c[1]:
            # A row runs between the face's long side and one of its two others.
            down = (y - a[1]) / cy
            long = a[0] + cx * down
            short = a[0] + bx * (y - a[1]) / by if y < b[1] else b[0] + (cx - bx) * (y - b[1]) / (cy - by)
            left, right = (long, short) if long < short else (short, long)
            nearness, level = a[2] + (c[2] - a[2]) * down, a[3] + (c[3] - a[3]) * down
            x = math.ceil(left) if 0 < left < width else 0 if left <= 0 else width
            while x < width and x < right:
                own = nearness + nearer * (x - long)
                if own > nearest[y, x]:
                    nearest[y, x], levels[y, x] = own, level + lighter * (x - long)
                x += 1
            y += 1
