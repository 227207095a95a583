"""What version 0.1 stored."""

import json
import shutil

import pytest
import torch
import yaml

import motionrec
from motionrec.io.files.fingerprints import fingerprint
from motionrec.io.files.weights import load_weights, save_weights
from motionrec.tubes.model import TubeModel
from motionrec.tubes.networks.folding import fold_norms


@pytest.mark.parametrize("name", ["tubes", "liris_hms"])
def test_a_released_model_finds_its_tubes(real_data, name, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)  # they were found in float32
    folder = real_data / "released/0b5783f"
    found = motionrec.load_detector(folder / name, "cpu")(folder / "room.mp4")
    expected = motionrec.read_tubes(folder / f"expected/{name}.tubes.json")
    for tube, wanted in zip(found.in_order(), expected.in_order(), strict=True):
        assert (tube.label, tube.start) == (wanted.label, wanted.start)
        assert tube.score == pytest.approx(wanted.score, abs=1e-4)
        assert tube.boxes == pytest.approx(wanted.boxes, abs=0.02)


def test_folded_layers_and_motion_templates_are_read(tiny_run, tmp_path):
    detector = TubeModel.load(tiny_run).detector
    folded = TubeModel.load(tiny_run).detector
    state = load_weights(tiny_run / "model.pt")
    weights = {name.replace("box_head", "second_look"): value for name, value in state["weights"].items()}
    weights = {name: value for name, value in weights.items() if ".backbone." not in name}
    fold_norms(folded)
    for stream in ("appearance", "flow"):
        layers = [
            one for one in getattr(folded.network, stream).backbone.modules() if type(one) is torch.nn.Conv2d
        ]
        for number, layer in enumerate(layers):
            weights |= layer.state_dict(prefix=f"network.{stream}.trunk.layers.{2 * number + 1}.")
    classes = len(state["classes"])
    weights |= {
        "templates.weight": torch.zeros(classes, 441),
        "templates.bias": torch.tensor([1 / 3] * classes).log(),
    }
    network = state["design"]["network"]
    network["trunks"] = network.pop("backbones") | {"plans": "unused"}
    network["pruning"]["most"] = network["pruning"].pop("max_regions")
    save_weights(tmp_path / "model.pt", state | {"weights": weights})

    inputs = (
        torch.randint(255, (1, 64, 96, 3), dtype=torch.uint8),
        torch.randint(50, (1, 32, 48, 9), dtype=torch.int8),
    )
    with torch.no_grad():
        [(boxes, scores)] = TubeModel.load(tmp_path).detector.score([], *inputs)
        [(expected_boxes, expected_scores)] = detector.score([], *inputs)
    assert boxes == pytest.approx(expected_boxes, abs=0.01)
    assert scores == pytest.approx(expected_scores / 2, rel=1e-3)


def test_a_run_folder_of_that_version_resumes_but_not_with_other_settings(tiny_run, rooms, tmp_path, capsys):
    folder = shutil.copytree(tiny_run, tmp_path / "run")
    config = yaml.safe_load((folder / "config.yaml").read_text())
    config["schedule"] |= {"optimizer": "adamw", "learning_rate": config["optimizer"]["lr"]}
    config["network"]["backbones"]["frozen_stride"] = 16
    config["network"]["trunks"] = config["network"].pop("backbones")
    config = {name: config[name] for name in config if name not in ("model", "optimizer", "callbacks")}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    files = [top / name for top, names in sorted_walk(rooms) for name in names]
    states = "".join(ascii((file.name, file.stat().st_size, file.stat().st_mtime_ns)) for file in files)
    overrides = json.loads((folder / "job.json").read_text())["overrides"]
    (folder / "job.json").write_text(
        json.dumps({"overrides": overrides, "data_fingerprint": fingerprint(states)})
    )
    for path in folder.glob("checkpoints/*.ckpt"):
        weights = {
            name.removeprefix("detector.")
            .replace("backbone", "trunk")
            .replace("box_head", "second_look"): value
            for name, value in load_weights(path)["state_dict"].items()
            if ".classifier." not in name
        }
        save_weights(
            path, {"finished": True, "state_dict": weights, "callbacks": [], "metrics": {}, "average": []}
        )

    for other in ("optimizer.lr=0.1", "+model.loss.box_weight=1"):
        with pytest.raises(motionrec.InputError, match="holds a run with"):
            motionrec.train(*overrides, other, out=folder)
    metrics = motionrec.train(*overrides, out=folder)
    assert "refit: already trained" in capsys.readouterr().out
    assert {"format_version": 1, **metrics} == json.loads((tiny_run / "metrics.json").read_text())


def sorted_walk(folder):
    entries = sorted(folder.glob("[!.]*"))
    yield folder, [entry.name for entry in entries if entry.is_file()]
    for entry in filter(lambda entry: entry.is_dir(), entries):
        yield from sorted_walk(entry)


@pytest.mark.parametrize("name", ["tubes", "liris_hms", "lameness"])
def test_a_released_run_can_be_inspected(real_data, name):
    fields = motionrec.inspect(real_data / "released/0b5783f" / name)
    assert fields["kind"] == "run" and fields["model"] and len(fields["classes"]) > 1 and fields["metrics"]
