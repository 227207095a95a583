"""Our forward passes against those of transformers, with the real weights."""

import cv2
import numpy as np
import pytest
import torch

from motionrec import InputError
from motionrec.perception import detr, dinov2, sam2, sam2_crops, xclip
from motionrec.perception.hub import normalised


@pytest.fixture
def picture(monkeypatch):
    monkeypatch.setenv("MOTIONREC_FLOAT32", "1")
    monkeypatch.setenv("MOTIONREC_INT8", "0")
    return cv2.resize(np.random.default_rng(0).integers(0, 256, (6, 6, 3), np.uint8), (112, 112))


@torch.no_grad()
def test_dinov2_equals_transformers(picture):
    reference = pytest.importorskip("transformers").Dinov2Model.from_pretrained(dinov2.REPOSITORY)
    states = reference(normalised(picture[None], torch.zeros(1)), output_hidden_states=True).hidden_states
    expected = torch.cat([torch.layer_norm(states[block][:, 1:], [384]) for block in (3, 11)], -1)
    torch.testing.assert_close(
        dinov2.Dinov2(112, (3, 11))(picture[None]).flatten(1, 2), expected, atol=2e-3, rtol=0
    )


@torch.no_grad()
def test_detr_equals_transformers(picture):
    reference = pytest.importorskip("transformers").DetrForObjectDetection.from_pretrained(detr.REPOSITORY)
    expected = reference(normalised(picture[None, :80], torch.zeros(1)))
    probabilities, boxes, _ = detr.ObjectDetector().queries(picture[:80])
    np.testing.assert_allclose(probabilities, expected.logits[0].softmax(1), atol=2e-3)
    np.testing.assert_allclose(boxes, expected.pred_boxes[0], atol=2e-3)
    assert all(reference.config.id2label[number] == name for name, number in detr.CLASSES.items())


@torch.no_grad()
def test_xclip_equals_transformers(picture):
    transformers = pytest.importorskip("transformers")
    frames = np.stack([np.roll(cv2.resize(picture, (224, 224)), 9 * step, 1) for step in range(8)])
    phrases = ["Riding a bike!", "waving", "an old café"]
    words = transformers.AutoTokenizer.from_pretrained(xclip.REPOSITORY)(
        phrases, padding=True, return_tensors="pt"
    )
    reference = transformers.XCLIPModel.from_pretrained(xclip.REPOSITORY)
    expected = reference(**words, pixel_values=normalised(frames, torch.zeros(1))[None])
    network = xclip.XClip()
    encoded = network.encode_frames(frames)
    torch.testing.assert_close(unit(encoded.video), expected.video_embeds[0], atol=1e-4, rtol=0)
    texts = reference.text_projection(expected.text_model_output.pooler_output)
    torch.testing.assert_close(unit(network.encode_phrases(phrases)), unit(texts), atol=1e-4, rtol=0)


@torch.no_grad()
def test_sam2_on_a_crop_that_fills_the_view_equals_transformers(picture, monkeypatch):
    transformers = pytest.importorskip("transformers")
    monkeypatch.setattr(sam2_crops, "_TRAINED_SIDE", 224)
    config = sam2.sized_config(transformers.Sam2Config, sam2_crops.REPOSITORY, 224)
    reference = transformers.Sam2Model.from_pretrained(sam2_crops.REPOSITORY, config=config)
    crop, box = cv2.resize(picture, (224, 224)), np.array([30.0, 50, 150, 200])
    expected = reference(
        normalised(crop[None], torch.zeros(1)), input_boxes=torch.tensor(box).float()[None, None]
    )
    found = sam2_crops.CropSegmenter(all_stages=True)(crop, box)
    np.testing.assert_allclose(found[1:], expected.pred_masks[0, 0], atol=5e-3)


def test_a_folder_without_the_weights_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("MOTIONREC_DETR", str(tmp_path))
    with pytest.raises(InputError, match=r"cannot be loaded.*MOTIONREC_DETR"):
        detr.ObjectDetector()


def unit(values):
    return torch.nn.functional.normalize(torch.as_tensor(values).cpu().flatten(), dim=0)


def results(picture, device):
    frames = np.stack([cv2.resize(picture, (224, 224))] * 8)
    return [
        unit(dinov2.Dinov2(112, (3, 11), device)(picture[None])),
        unit(detr.ObjectDetector(device).queries(picture)[1]),
        unit(xclip.XClip(device).encode_frames(frames).video),
    ]


def test_integers_and_cuda_give_nearly_the_same(picture, gpu, monkeypatch):
    exact = results(picture, "cpu")
    monkeypatch.delenv("MOTIONREC_INT8")
    for device in ("cpu", "cuda"):
        for found, expected in zip(results(picture, device), exact, strict=True):
            assert found @ expected > 0.98
