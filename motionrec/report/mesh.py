"""Shaded pictures of a mesh, on their own or over a video frame."""

import cv2
import numba
import numpy as np

from motionrec.body import surface

_TO_LIGHT = surface.unit(np.array([-0.35, -0.65, -0.68]))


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
    normals = surface.normals(camera_points, faces)
    shade = 0.22 + 0.66 * (normals @ _TO_LIGHT).clip(0) + 0.2 * np.abs(normals[:, 2])
    seen = (camera_points[:, 2] > 0) & np.isfinite(pixels).all(1)
    corners = np.column_stack([pixels, 1 / camera_points[:, 2].clip(1e-9), shade]).astype(np.float64)
    _paint(image, corners, faces if seen.all() else faces[seen[faces].all(1)], colour, float(opacity))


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


@numba.njit(cache=True, fastmath=True)
def _paint(
    image: np.ndarray, corners: np.ndarray, faces: np.ndarray, colour: tuple[int, int, int], opacity: float
) -> None:
    """Each corner holds x, y, inverse depth and shade. Faces that look away are left out."""
    height, width = image.shape[:2]
    nearest, shades = np.zeros((height, width), np.float32), np.empty((height, width), np.float32)
    for face in range(len(faces)):
        a, b, c = corners[faces[face, 0]], corners[faces[face, 1]], corners[faces[face, 2]]
        area = (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])
        left, right = max(min(a[0], b[0], c[0]), 0.0), min(max(a[0], b[0], c[0]), width - 1.0)
        top, bottom = max(min(a[1], b[1], c[1]), 0.0), min(max(a[1], b[1], c[1]), height - 1.0)
        if area >= 0 or left > right or top > bottom:
            continue
        for y in range(int(np.ceil(top)), int(bottom) + 1):
            for x in range(int(np.ceil(left)), int(right) + 1):
                u = ((b[0] - x) * (c[1] - y) - (b[1] - y) * (c[0] - x)) / area
                v = ((c[0] - x) * (a[1] - y) - (c[1] - y) * (a[0] - x)) / area
                w = 1 - u - v
                nearness = u * a[2] + v * b[2] + w * c[2]
                if min(u, v, w) >= -1e-9 and nearness > nearest[y, x]:
                    nearest[y, x], shades[y, x] = nearness, u * a[3] + v * b[3] + w * c[3]
    for y in range(height):
        for x in range(width):
            if nearest[y, x] > 0:
                for channel in range(3):
                    lit = min(colour[channel] * shades[y, x], 255.0)
                    image[y, x, channel] = opacity * lit + (1 - opacity) * image[y, x, channel]
