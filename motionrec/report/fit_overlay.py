"""The fitted mesh drawn over each camera's video, with the observations."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import chain, repeat
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from motionrec.body.skinning import Body, Motion
from motionrec.core.camera import Camera, Size
from motionrec.core.fit import Fit
from motionrec.fitting.scene import View
from motionrec.io.video.reader import Video, write_video
from motionrec.report.mesh import paint, picture, shading

LONGEST_SIDE = 960
BATCH = 32
_MESH, _OUTLINE, _OBSERVED, _FITTED = (120, 190, 255), (255, 220, 0), (255, 70, 70), (255, 255, 255)


def overlay_name(camera: str) -> str:
    return "overlay_" + re.sub(r"[^\w-]+", "_", camera) + ".mp4"


def meshes(model: Body, fit: Fit, frames: np.ndarray | None = None) -> Iterator[np.ndarray]:
    """The vertices of all frames or some, a batch at a time. `model` has the fit's offsets."""
    model = Body.of(model)
    frames = np.arange(fit.frames) if frames is None else frames
    for first in range(0, len(frames), BATCH):
        batch = frames[first : first + BATCH]
        yield model.animate(Motion(fit.betas, fit.poses[batch], fit.trans[batch], fit.fps))


def side_pictures(model: Body, fit: Fit, frames: Collection[int]) -> dict[int, np.ndarray]:
    """The mesh alone, from the animal's left."""
    pictures = {}
    faces = model.faces
    for frame, vertices in zip(frames, chain(*meshes(model, fit, np.array([*frames]))), strict=True):
        forward = Rotation.from_rotvec(fit.poses[frame, :3]).apply([1, 0, 0])
        pictures[frame] = picture(
            vertices, faces, (np.degrees(np.arctan2(*forward[1::-1])) + 90, 5), (480, 360)
        )
    return pictures


@dataclass
class Overlay:
    """`camera` is the view's as the fit used it."""

    view: View
    camera: Camera
    video: Video | None
    min_confidence: float

    def write(self, path: Path, model: Body, fit: Fit, stills: Collection[int]) -> dict[int, np.ndarray]:
        """Write the video, and return the frames `stills`."""
        assert self.camera.size
        shown = np.multiply(self.camera.size, [round(self.camera.pixel_aspect, 2), 1])
        width, height = shown * min(LONGEST_SIDE / shown.max(), 1)
        size = (2 * round(width / 2), 2 * round(height / 2))
        camera = self.camera.resized(size)
        kept = {}
        projected = _projected(model, fit, camera)
        with write_video(path, size, fit.fps) as writer:
            for frame, (mesh, image) in enumerate(zip(projected, self._backgrounds(size), strict=False)):
                paint(image, *mesh, model.faces, _MESH, opacity=0.7)
                self._draw_observations(image, fit, frame, size)
                writer.write(image)
                if frame in stills:
                    kept[frame] = image
        return kept

    def _backgrounds(self, size: Size) -> Iterator[np.ndarray]:
        """Pictures that may be drawn on."""
        if not self.video:
            return map(np.copy, repeat(np.full((*size[::-1], 3), 60, np.uint8)))
        if self.video.width > 2 * size[0]:
            return map(np.copy, self.video.frames(size))
        # Down to half of the size, interpolating looks as good as the decoder's averaging, and is faster.
        return (cv2.resize(frame, size) for frame in self.video.frames())

    def _draw_observations(self, image: np.ndarray, fit: Fit, frame: int, size: Size) -> None:
        if masks := self.view.masks:
            chains = [
                np.rint(c * np.divide(size, masks.size)).astype(np.int32) for c in masks.contours[frame]
            ]
            cv2.polylines(image, chains, True, _OUTLINE, 1, cv2.LINE_AA)
        if not (keypoints := self.view.keypoints) or not self.camera.size:
            return
        fitted = fit.keypoints_2d[fit.camera_names.index(self.camera.name), frame]
        columns = [column for column, name in enumerate(keypoints.names) if name in fit.keypoint_names]
        own = [fit.keypoint_names.index(keypoints.names[column]) for column in columns]
        pairs = np.stack([keypoints.positions[frame, columns], fitted[own]], 1) * size / self.camera.size
        shown = (keypoints.confidence[frame, columns] >= self.min_confidence) & np.isfinite(pairs).all((1, 2))
        lines = np.rint(pairs[shown].clip(-1e4, 1e4)).astype(np.int32)
        cv2.polylines(image, list(lines), False, _FITTED, 1, cv2.LINE_AA)
        for seen in lines[:, 0].tolist():
            cv2.circle(image, seen, 3, _OBSERVED, -1, cv2.LINE_AA)


def _projected(model: Body, fit: Fit, camera: Camera) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Each frame's vertices: their pixels, depths and shades."""
    if fit.camera_path is not None:
        fit = replace(fit, trans=fit.trans - fit.camera_path)
    for batch in meshes(model, fit):
        local = camera.local(batch)
        yield from zip(camera.project(batch), local[..., 2], shading(local, model.faces), strict=True)
