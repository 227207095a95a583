"""The reference silhouette term: a soft rasteriser, compared with the mask pixel by pixel."""

import math

import cv2
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import logsigmoid

from motionrec.body.model import BodyModel
from motionrec.fitting.energy.total import OUTLINE_SPAN, Energy
from motionrec.fitting.scene import MatchedView
from motionrec.fitting.state import State

SOFTNESS = 1e-5
"""The square of the edge's width, with the crop two units across."""
BLUR = math.log(1 / 0.01 - 1) * SOFTNESS
"""The squared distance beyond which a face covers under 1% of a pixel, and is left out."""
CROP = 1.2


def soft_silhouette(
    points: Float[Tensor, "vertices 2"], faces: Tensor, size: int
) -> Float[Tensor, "size size"]:
    """Soft Rasterizer's silhouette (Liu et al. 2019). `points` run from -1 to 1, with x left and y up.

    Each face covers a pixel with the sigmoid of its signed squared distance. Only pixels near it are visited.
    """
    triangles = ((1 - points) * size / 2 - 0.5)[faces]
    unit = (2 / size) ** 2
    with torch.no_grad():
        reach = math.sqrt(BLUR / unit)
        low = (triangles.amin(1) - reach).ceil().clamp(0, size).long()
        spans = ((triangles.amax(1) + reach).floor().clamp(-1, size - 1).long() + 1 - low).clamp(min=0)
        counts = spans.prod(1)
        face = torch.repeat_interleave(counts)
        cell = torch.arange(len(face), device=face.device) - (counts.cumsum(0) - counts)[face]
        pixels = low[face] + torch.stack([cell % spans[face, 0], cell // spans[face, 0]], 1)
        near = unit * _signed_squares(triangles[face], pixels) < BLUR
        face, pixels = face[near], pixels[near]
    uncovered = logsigmoid(unit * _signed_squares(triangles[face], pixels) / SOFTNESS)
    logs = points.new_zeros(size * size).index_add(0, pixels[:, 1] * size + pixels[:, 0], uncovered)
    return 1 - logs.exp().view(size, size)


def _signed_squares(triangles: Float[Tensor, "pairs 3 2"], pixels: Tensor) -> Float[Tensor, " pairs"]:
    """Each pixel's squared distance from the border of its triangle, negative inside it."""
    dx, dy = (triangles.roll(-1, 1) - triangles).unbind(-1)
    x, y = (pixels[:, None] - triangles).unbind(-1)
    along = ((x * dx + y * dy) / (dx * dx + dy * dy + 1e-12)).clamp(0, 1)
    squares = ((x - along * dx) ** 2 + (y - along * dy) ** 2).amin(1)
    return torch.where((dx * y - dy * x).sign().sum(1).abs() == 3, -squares, squares)


def pytorch3d_silhouettes(
    points: Float[Tensor, "frames vertices 3"], faces: Tensor, size: int, faces_per_pixel: int
) -> Float[Tensor, "frames size size"]:
    """The same from pytorch3d, which also takes the points' depth."""
    from pytorch3d import renderer, structures

    meshes = structures.Meshes(points, faces.expand(len(points), -1, -1))
    rasterised = renderer.rasterize_meshes(meshes, size, BLUR, faces_per_pixel, cull_backfaces=False)
    shader = renderer.SoftSilhouetteShader(renderer.BlendParams(sigma=SOFTNESS))
    return shader(renderer.mesh.rasterizer.Fragments(*rasterised), meshes)[..., 3]


class SoftSilhouettes:
    """Each mask is cropped to a square once. What lies outside the picture does not count."""

    def __init__(self, energy: Energy) -> None:
        self.energy = energy
        self.model = BodyModel.of(energy.model).to(energy.settings.device)
        self.size = energy.settings.raster_size
        self.crops = [(view, *self._crop(view)) for view in energy.scene.views if view.masks]

    def gradients(self, state: State) -> list[np.ndarray]:
        """Of the cost of all frames, by the poses, the translations and the shape."""
        like = self.model.template.new_tensor
        with torch.enable_grad():
            poses, trans, shape = (like(a).requires_grad_() for a in (state.poses, state.trans, state.shape))
            cost = self._cost(self.model(shape[..., : self.model.num_betas], poses, trans), state)
            return [slopes.cpu().numpy() for slopes in torch.autograd.grad(cost.sum(), [poses, trans, shape])]

    def _cost(self, vertices: Tensor, state: State) -> Float[Tensor, " frames"]:
        model = self.model
        settings = self.energy.settings
        skeleton = self.energy.skeleton(state)
        total = torch.zeros_like(vertices[:, 0, 0])
        for view, squares, images in self.crops:
            flat = (squares[:, None, :2] - view.camera.project(vertices)) / squares[:, None, 2:]
            if settings.silhouette == "pytorch3d":
                points = torch.cat([flat, view.camera.local(vertices)[..., 2:]], -1)
                drawn = pytorch3d_silhouettes(points, model.faces, self.size, settings.faces_per_pixel)
            else:
                drawn = torch.stack([soft_silhouette(frame, model.faces, self.size) for frame in flat])
            wrong = ((drawn - images[..., 0]).square() * images[..., 1]).sum((1, 2))
            cell = (
                2 * squares[:, 2] / self.size / total.new_tensor(self.energy.pixels_per_metre(view, skeleton))
            )
            # An outline that is off by one sigma costs what it does in the outline term.
            total = total + wrong * cell**2 / (settings.outline_sigma * OUTLINE_SPAN)
        return settings.silhouette_weight * total

    def _crop(
        self, view: MatchedView
    ) -> tuple[Float[Tensor, "frames 3"], Float[Tensor, "frames size size 2"]]:
        """Centres and half sides in the camera's pixels; and the mask, with where it is known."""
        assert view.masks and view.camera.size
        scale = view.camera.size[0] / view.masks.size[0]
        squares = []
        images = []
        for frame in range(len(view.masks)):
            mask = view.masks.image(frame).astype(np.uint8)
            x, y, width, height = cv2.boundingRect(mask)
            half = round(CROP * max(width, height, 2) / 2)
            left, top = x + width // 2 - half, y + height // 2 - half
            layers = np.dstack([mask, np.full_like(mask, width > 0)]).astype(np.float32)
            crop = cv2.warpAffine(layers, np.array([[1.0, 0, -left], [0, 1, -top]]), (2 * half, 2 * half))
            images.append(cv2.resize(crop, (self.size, self.size), interpolation=cv2.INTER_AREA))
            squares.append([(left + half) * scale - 0.5, (top + half) * scale - 0.5, half * scale])
        like = self.model.template
        return like.new_tensor(squares), like.new_tensor(np.stack(images))
