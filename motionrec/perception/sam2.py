"""SAM 2 (Ravi et al. 2024): one object tracked through frames."""

import os
from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float, UInt8

from motionrec.core.errors import InputError
from motionrec.perception.sam2_crops import REPOSITORY
from motionrec.runtime.devices import find_device
from motionrec.runtime.layers import Linear
from motionrec.runtime.precision import frozen_type

SIDE = 512
"""The network's input. It was trained at 1024, which costs five times as much; callers crop instead."""

_MEAN, _STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
_BOX_CORNER_LABELS = [2, 3]
_LARGE_PARTS = ("vision_encoder", "memory_attention", "memory_encoder")

Image = UInt8[np.ndarray, "height width 3"]


@dataclass
class Clicks:
    """A box `x1 y1 x2 y2` around the object, and pixels on it."""

    box: Float[np.ndarray, "4"]
    points: Float[np.ndarray, "points 2"]


class Tracker:
    """Follows one object through RGB frames, in constant memory. The first frame needs a prompt."""

    def __init__(self, side: int = SIDE) -> None:
        self._model = _load(side)
        from transformers import Sam2VideoInferenceSession

        device = self._model.device
        self._session = Sam2VideoInferenceSession(
            inference_device=device, inference_state_device=device, dtype=self._model.dtype
        )
        self._object = self._session.obj_id_to_idx(0)
        self._frame = 0

    @torch.inference_mode()
    def step(
        self, frame: Image, prompt: Clicks | Bool[np.ndarray, "height width"] | None = None
    ) -> Bool[np.ndarray, "height width"]:
        if prompt is not None:
            self._prompt(frame, prompt)
        found = self._model(self._session, frame_idx=self._frame, frame=_pixels(frame, self._model))
        self._forget()
        self._frame += 1
        return _logits(found.pred_masks[0, 0], frame) > 0

    def _prompt(self, frame: Image, prompt: Clicks | np.ndarray) -> None:
        model, session = self._model, self._session
        if isinstance(prompt, Clicks):
            points = _scaled(np.vstack([prompt.box.reshape(2, 2), prompt.points]), frame, model)
            labels = torch.tensor(_BOX_CORNER_LABELS + [1] * len(prompt.points), device=model.device)
            clicks = {"point_coords": points[None, None], "point_labels": labels[None, None]}
            session.add_point_inputs(self._object, self._frame, clicks)
        else:
            mask = torch.from_numpy(_resized(prompt.astype(np.float32), _side(model)) > 0.5)
            session.add_mask_inputs(self._object, self._frame, mask[None, None])
        session.obj_with_new_inputs = [0]

    def _forget(self) -> None:
        """The session keeps everything; the model looks only at recent frames and prompts."""
        session = self._session
        index = self._object
        session.processed_frames.clear()
        session.remove_point_inputs(index, self._frame)
        session.remove_mask_inputs(index, self._frame)
        outputs = session.output_dict_per_obj[index]
        stale = self._frame - self._model.config.max_object_pointers_in_encoder
        outputs["non_cond_frame_outputs"].pop(stale, None)
        session.frames_tracked_per_obj[index].pop(stale, None)
        for frame in list(outputs["cond_frame_outputs"])[:-2]:
            del outputs["cond_frame_outputs"][frame]


@cache
def _load(side: int) -> Any:
    try:
        import transformers
    except ImportError:
        raise InputError("masks need SAM 2", remedy='Run: pip install "motionrec[sam]"') from None
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    device = find_device(None)
    source = os.environ.get("MOTIONREC_SAM2", REPOSITORY)
    model_class = transformers.Sam2VideoModel
    try:
        config = sized_config(model_class.config_class, source, side)
        model = model_class.from_pretrained(source, config=config, use_safetensors=True)
    except OSError:
        remedy = f"Download {REPOSITORY} from huggingface.co and set MOTIONREC_SAM2 to its folder."
        raise InputError("SAM 2's weights cannot be loaded", file=source, remedy=remedy) from None
    model = model.to(device, frozen_type(device)).eval().requires_grad_(False)
    for name, layer in model.named_modules():
        if isinstance(layer, torch.nn.Linear) and name.startswith(_LARGE_PARTS):
            layer.forward = Linear(layer.weight, layer.bias, device, int8=True)  # type: ignore[assignment, method-assign]
    return model


def sized_config(config_class: Any, source: str, side: int) -> Any:
    """transformers' settings of SAM 2, for square pictures of `side` pixels."""
    config = config_class.from_pretrained(source)
    config.image_size = config.prompt_encoder_config.image_size = side
    config.vision_config.backbone_feature_sizes = [[side // stride] * 2 for stride in (4, 8, 16)]
    config.memory_attention_rope_feat_sizes = [side // 16] * 2
    return config


def _side(model: Any) -> int:
    return model.config.prompt_encoder_config.image_size


def _resized(image: np.ndarray, side: int) -> np.ndarray:
    shrinks = min(image.shape[:2]) > side
    return cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def _pixels(frame: Image, model: Any) -> torch.Tensor:
    image = torch.from_numpy(_resized(frame, _side(model))) / 255
    return ((image - _MEAN) / _STD).permute(2, 0, 1)[None].to(model.device, model.dtype)


def _scaled(points: np.ndarray, frame: Image, model: Any) -> torch.Tensor:
    scaled = points * _side(model) / np.array(frame.shape[1::-1])
    return torch.tensor(scaled, dtype=torch.float32, device=model.device)


def _logits(low: torch.Tensor, frame: Image) -> np.ndarray:
    return cv2.resize(low.float().cpu().numpy(), frame.shape[1::-1], interpolation=cv2.INTER_LINEAR)
