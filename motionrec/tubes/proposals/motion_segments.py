"""Human motion segmentation proposals: every combination of a binary map's components (section 3.2)."""

from dataclasses import dataclass
from typing import Annotated

import cv2
import numpy as np
from annotated_types import MinLen
from jaxtyping import Bool, Float, Int, UInt8

from motionrec.core.boxes import Boxes, from_xywh, iou
from motionrec.runtime.settings import Amount, Share
from motionrec.tubes.frames.steps import Step
from motionrec.tubes.masks.colours import sharpened
from motionrec.tubes.masks.shapes import SHAPE_SIDE, Shapes, stretched

_MARGIN = 14
_ACTORS_SHARE = 0.35  # of a region's pixels, because the person prior is learned from boxes


@dataclass(eq=False)
class Components:
    """A binary map's numbered components, the `kept` ones with their boxes, and the boxes of combinations."""

    labels: Int[np.ndarray, "height width"]
    kept: Int[np.ndarray, " parts"]
    parts: Boxes
    proposals: Boxes

    def pixels(self, proposal: np.ndarray) -> Bool[np.ndarray, "height width"]:
        """Of the combinations that share this box, the one with the most components."""
        inside = (self.parts[:, :2] >= proposal[:2]) & (self.parts[:, 2:] <= proposal[2:])
        return np.isin(self.labels, self.kept[inside.all(axis=1)], kind="sort")


@dataclass(eq=False)
class Segments:
    """One step's binary maps, which are `scale` times smaller than its picture.

    Given that picture as `colours`, a region sheds the pixels that have the colours of its surroundings.
    """

    maps: list[Components]
    scale: int
    colours: UInt8[np.ndarray, "height width 3"] | None = None

    @property
    def boxes(self) -> Boxes:
        return np.unique(np.concatenate([own.proposals for own in self.maps]), axis=0) * self.scale

    def shapes(self, boxes: Boxes) -> Shapes:
        """Each box's mask is the pixels of its proposal; after regression, of the one that fits it best."""
        owners = [own for own in self.maps for _ in own.proposals]
        proposals = np.concatenate([own.proposals for own in self.maps])
        squares = np.empty((len(boxes), SHAPE_SIDE, SHAPE_SIDE), bool)
        for square, box in zip(squares, boxes / self.scale, strict=True):
            best = int(iou(box, proposals).argmax())
            region = stretched(owners[best].pixels(proposals[best]).view(np.uint8), box, _MARGIN) > 0
            if self.colours is not None:
                picture = stretched(self.colours, self.scale * box, _MARGIN)
                region &= sharpened(picture, _ACTORS_SHARE * region) >= 0
            square[:] = region[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
        return np.packbits(squares, axis=-1)


@dataclass(frozen=True)
class Segmentation:
    """conf/proposals explains each setting."""

    prior_weight: Amount
    motion_weight: Amount
    levels: Annotated[list[float], MinLen(1)]
    min_share: Share
    sharpen: bool = True

    def segments(
        self,
        step: Step,
        person: Float[np.ndarray, "rows columns"],
        power_set: int | None,
        max_components: int | None,
    ) -> Segments:
        """Foreground is a supplied map, or where motion and the `person` prior together pass a level."""

        def components(foreground: Bool[np.ndarray, "height width"]) -> Components:
            _, labels, stats, _ = cv2.connectedComponentsWithStats(foreground.view(np.uint8))
            kept = 1 + np.argsort(-stats[1:, 4], kind="stable")[:max_components]
            kept = kept[stats[kept, 4] >= self.min_share * foreground.size]
            parts = from_xywh(stats[kept, :4])
            return Components(labels, kept, parts, combined(parts, power_set))

        if step.foreground is not None:
            return Segments([components(step.foreground)], scale=1)
        assert step.moving is not None
        prior = cv2.resize(person, step.moving.shape[::-1])
        evidence = self.prior_weight * prior + self.motion_weight / 255 * cv2.blur(step.moving, (5, 5))
        maps = [components(evidence > level) for level in self.levels]
        return Segments(maps, scale=2, colours=step.image if self.sharpen else None)


def combined(parts: Boxes, power_set: int | None) -> Boxes:
    """The boxes around every subset of the first `power_set` parts; the others come alone and in pairs.

    Four parts at most decide a box's sides, so the distinct boxes grow as N^4 and not as 2^N.
    """
    boxes = _around(parts[:, None], parts).reshape(-1, 4)
    subsets = parts[:0]
    for part in parts[:power_set]:
        subsets = np.unique(np.vstack([subsets, part, _around(subsets, part)]), axis=0)
    return np.unique(np.vstack([boxes, subsets]), axis=0).astype(np.float32)


def _around(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.concatenate([np.minimum(some, others)[..., :2], np.maximum(some, others)[..., 2:]], axis=-1)
