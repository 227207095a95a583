import json

import hydra
import numpy as np
import pytest
import torch
from omegaconf import OmegaConf

import motionrec
from motionrec.gait.recordings import read_recording
from motionrec.pose.crops import SIDE
from motionrec.pose.features import GRID, Features
from motionrec.pose.model import Calibration, PoseModel
from motionrec.pose.network import PoseHead
from motionrec.runtime.settings import checked
from motionrec.tubes.decoding.decoder import ActionClass
from motionrec.tubes.frames.steps import Analysis, Step
from motionrec.tubes.model import Design, Network, TubeModel
from motionrec.tubes.networks.detector import Pruning
from motionrec.tubes.networks.region_detector import Proposals
from motionrec.tubes.networks.streams import Backbones
from motionrec.tubes.pretrained.design import PretrainedDesign, PretrainedNetwork

onnxruntime = pytest.importorskip("onnxruntime")


def test_onnx_runtime_gives_the_detectors_regions_at_any_size(tmp_path):
    torch.manual_seed(0)
    network = Network("dense", False, Pruning(0, 0.5, 1), Backbones("small_flow", "small_flow", [0, 1], 8), 1)
    design = Design(Analysis(), network)
    detector = design.build(2, pretrained=False).eval()
    detector.classifier.linear.weight.normal_(std=0.1)
    detector.network.predict.weight.data *= 100
    classes = [ActionClass("wave"), ActionClass("hüpfen")]
    TubeModel(design, detector, classes, classes).save(tmp_path)

    file = motionrec.export_onnx(tmp_path, tmp_path / "out")
    session = onnxruntime.InferenceSession(file)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == ["wave", "hüpfen"]
    assert motionrec.__path__[0].encode() not in file.read_bytes()
    for height, width in ((64, 96), (224, 128)):
        image = torch.randint(256, (1, height, width, 3), dtype=torch.uint8)
        motion = torch.randint(-99, 99, (1, height // 2, width // 2, 6), dtype=torch.int8)
        with torch.no_grad():
            [(boxes, scores)] = detector.score([], image, motion)
        theirs = session.run(["boxes", "scores"], {"image": image.numpy(), "motion": motion.numpy()})
        np.testing.assert_allclose(theirs[0][0], boxes, atol=0.01)
        np.testing.assert_allclose(theirs[1][0], scores, atol=1e-4)


def test_a_region_model_refines_and_scores_any_number_of_proposals(tmp_path):
    torch.manual_seed(0)
    with hydra.initialize_config_module("motionrec.conf", version_base="1.3"):
        config = hydra.compose("config", ["experiment=liris_ss"])
    network = Network("pooled", False, Pruning(0, 0.5, 1), Backbones(None, "small_flow", [0], 8))
    design = Design(Analysis(), network, checked(Proposals, OmegaConf.to_container(config.proposals)))
    detector = design.build(2, pretrained=False).eval()
    classes = [ActionClass("wave"), ActionClass("walk")]
    TubeModel(design, detector, classes, classes).save(tmp_path)

    session = onnxruntime.InferenceSession(motionrec.export_onnx(tmp_path, tmp_path / "out"))
    image, motion = torch.zeros(1, 64, 96, 3).byte(), torch.randint(-99, 99, (1, 32, 48, 3)).char()
    for proposals in (np.float32([[4, 8, 40, 60]]), np.float32([[4, 8, 40, 60], [30, 2, 90, 50]])):
        with torch.no_grad():
            [expected] = detector.score([Step(None, None, None, proposals)], image, motion)
        inputs = {"image": image.numpy(), "motion": motion.numpy(), "proposals": proposals}
        for theirs, ours in zip(session.run(["boxes", "scores"], inputs), expected, strict=True):
            np.testing.assert_allclose(theirs, ours, atol=1e-3)
        assert not np.allclose(expected[0], proposals, atol=0.1)


def test_a_pose_model_is_exported_with_its_backbone(tmp_path, monkeypatch):
    monkeypatch.setenv("MOTIONREC_INT8", "0")
    torch.manual_seed(0)
    model = PoseModel(PoseHead(384, GRID, 16, 1).eval(), (1,), Calibration())
    model.save(tmp_path / "pose.pt")
    session = onnxruntime.InferenceSession(motionrec.export_onnx(tmp_path, tmp_path / "pose.onnx"))
    crop = np.random.default_rng(0).integers(0, 256, (1, SIDE, SIDE, 3), np.uint8)
    with torch.no_grad():
        expected = PoseModel.load(tmp_path).head(Features(model.blocks)(crop))
    heat, _, mask = session.run(None, {"crop": crop})
    np.testing.assert_allclose(heat, expected.heat_maps(expected.heading)[0].exp(), rtol=1e-2)
    np.testing.assert_allclose(mask, expected.mask, atol=1e-3)


def test_a_lameness_network_gives_the_same_logits(real_data, tmp_path):
    run = real_data / "released/0b5783f/lameness"
    classifier = motionrec.load_classifier(run)
    windows = classifier.encoding.cut(read_recording(real_data / "released/0b5783f/fit.npz")).values
    session = onnxruntime.InferenceSession(motionrec.export_onnx(run, tmp_path))
    with torch.no_grad():
        expected = classifier(torch.from_numpy(windows))
    np.testing.assert_allclose(session.run(None, {"windows": windows})[0], expected, atol=1e-3)


def test_other_runs_are_refused_with_the_reason(tmp_path):
    with pytest.raises(motionrec.InputError, match=r"no trained network.*horse_pose"):
        motionrec.export_onnx(tmp_path, tmp_path / "out")
    design, classes = PretrainedDesign(PretrainedNetwork()), [ActionClass("wave")]
    TubeModel(design, design.build(1), classes, classes).save(tmp_path)
    with pytest.raises(motionrec.InputError, match=r"X-CLIP.*load_detector"):
        motionrec.export_onnx(tmp_path, tmp_path / "out")
    assert not (tmp_path / "out").exists()
