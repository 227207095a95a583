"""The ways to make masks that users choose among."""

import logging
from functools import cache

import numpy as np
import torch

from motionrec.core.errors import InputError
from motionrec.perception.sam2_crops import CropSegmenter
from motionrec.tubes.masks.carrying import Method
from motionrec.tubes.masks.colours import colour_logits

MASKS = ("auto", "learned", "sam2", "motion", "none")
COLOURS = Method(colour_logits, crop_side=64, carry_side=64, max_drift=0.3, max_key_rate=8)


def check_masks(name: str) -> None:
    if name not in MASKS:
        raise InputError(f"masks is {name!r}", remedy=f"Choose {', '.join(MASKS[:-1])} or {MASKS[-1]}.")


@cache
def mask_method(name: str, may_download: bool = True, device: torch.device | str = "cpu") -> Method | None:
    """The method of one of `MASKS`. `auto` is `learned`, unless its weights may not or cannot be had."""
    check_masks(name)
    if name == "none":
        return None
    if name == "motion" or (name == "auto" and not may_download):
        return COLOURS
    try:
        network = CropSegmenter(all_stages=name == "sam2", device=device)
    except InputError as error:
        if name != "auto":
            raise
        logging.getLogger(__name__).warning("Masks will be rough, because they are cut by colour. %s", error)
        return COLOURS

    def whole_actor(crop: np.ndarray, box: np.ndarray) -> np.ndarray:
        """SAM's own choice flips among the actor and their parts, but the union of them all is steady."""
        return network(crop, box).max(axis=0)

    if name == "sam2":
        return Method(whole_actor, crop_side=256, carry_side=128, max_drift=0.2, max_key_rate=8)
    return Method(whole_actor, crop_side=128, carry_side=64, max_drift=1.1, max_key_rate=1.25, threshold=-0.5)
