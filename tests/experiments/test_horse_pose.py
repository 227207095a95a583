import json

import cv2
import numpy as np
import pytest
import torch

import motionrec
from motionrec import InputError
from motionrec.io.files.tables import write_csv
from motionrec.io.files.weights import load_weights, save_weights
from motionrec.pose.landmarks import LANDMARKS
from motionrec.pose.model import SHIPPED, PoseModel
from motionrec.pose.render.training_pictures import training_pictures
from motionrec.training.pose.labels import in_pixels, labelled_examples, read_labels

NAMES = ["Nose", "Withers", "LF hoof", "RH_hoof", "saddle"]
ROWS = [LANDMARKS.index(name) for name in ("nose", "withers", "left_fore_hoof", "right_hind_hoof", "back")]


@pytest.fixture(scope="module")
def frames():
    """Pictures with their points, of which one is not labelled."""
    pictures = [picture for seed in (1, 2) for picture in training_pictures(seed)][:5]
    points = np.array([picture.landmarks[ROWS] for picture in pictures]).clip(1, 250).round(1)
    points[0, 1] = np.nan
    return [picture.image for picture in pictures], points


def write_labels(root, form, frames):
    images, points = frames
    folder = root / {"deeplabcut": "labeled-data/clip", "coco": "pictures", "yolo": "images/train"}[form]
    folder.mkdir(parents=True)
    for index, image in enumerate(images):
        cv2.imwrite(str(folder / f"{index}.png"), image[..., ::-1])
    flagged = np.dstack([np.nan_to_num(points), 2 * np.isfinite(points[..., 0])])
    if form == "deeplabcut":
        rows = [["bodyparts", *np.repeat(NAMES, 2)], ["coords", *"xy" * 5]]
        rows += [
            [f"labeled-data\\clip\\{index}.png", *row.ravel().tolist()] for index, row in enumerate(points)
        ]
        write_csv(folder / "CollectedData_me.csv", ["scorer", *["me"] * 10], rows)
    elif form == "coco":
        annotations = [
            {
                "image_id": index,
                "category_id": kind,
                "bbox": [10, 10, 232, 232],
                "keypoints": row.ravel().tolist(),
            }
            for index, row in enumerate(flagged)
            for kind in (1, 2)
        ]
        content = {
            "images": [{"id": index, "file_name": f"{index}.png"} for index in range(len(images))],
            "categories": [
                {"id": 1, "name": "dog", "keypoints": NAMES},
                {"id": 2, "name": "Horse", "keypoints": NAMES},
            ],
            "annotations": annotations,
        }
        (root / "labels.json").write_text(json.dumps(content))
    else:
        (root / "data.yaml").write_text(f"kpt_shape: [5, 3]\nnames: [horse]\nkpt_names: {{0: {NAMES}}}")
        (root / "labels/train").mkdir(parents=True)
        for index, row in enumerate(flagged / [252, 252, 1]):
            (root / f"labels/train/{index}.txt").write_text(
                " ".join(map(str, [0, 0.5, 0.5, 0.9, 0.9, *row.ravel()]))
            )
    return root


@pytest.mark.parametrize("form", ["deeplabcut", "coco", "yolo"])
def test_every_format_gives_the_same_landmarks(form, frames, tmp_path):
    labels = read_labels(write_labels(tmp_path, form, frames))
    animals = labels.splits["train"] + labels.splits["val"]
    assert [animal.picture.name for animal in animals] == [f"{index}.png" for index in range(5)]
    assert len(labels.splits["val"]) == 1
    points = np.array([animal.points * (252 if animal.normalised else 1) for animal in animals])
    np.testing.assert_allclose(points[:, ROWS[:4]], frames[1][:, :4], atol=1e-3)
    assert np.isnan(np.delete(points, ROWS[:4], 1)).all()
    assert "saddle" in labels.notes[0]


def test_a_mirrored_crop_calls_the_left_hoof_right(frames, tmp_path):
    animals = read_labels(write_labels(tmp_path, "coco", frames)).splits["train"][1:2]
    plain, mirrored = (next(labelled_examples(animals, variant, (0,))) for variant in (0, 1))
    x, y = plain.landmarks[LANDMARKS.index("left_fore_hoof")]
    np.testing.assert_allclose(mirrored.landmarks[LANDMARKS.index("right_fore_hoof")], [1 - x, y], atol=0.12)
    assert np.isnan(mirrored.landmarks[LANDMARKS.index("left_fore_hoof")]).all()
    np.testing.assert_allclose(in_pixels(animals[0], frames[0][1])[1], [10, 10, 242, 242])


def test_faults_in_the_labels_are_named(frames, tmp_path):
    with pytest.raises(InputError, match="holds no labelled keypoints"):
        read_labels(tmp_path)
    root = write_labels(tmp_path, "yolo", frames)
    (root / "data.yaml").write_text("kpt_shape: [5, 3]")
    with pytest.raises(InputError, match=r"no names.*data\.names"):
        read_labels(root)
    with pytest.raises(InputError, match="none of its points"):
        read_labels(root, list("vwxyz"))
    (root / "labels/train/2.txt").write_text("\n0 0.5 0.5 1 1")
    with pytest.raises(InputError, match=r"2\.txt: line 2"):
        read_labels(root, NAMES)


def test_adapting_starts_from_the_shipped_model_and_stores_a_changed_one(frames, tmp_path):
    root = write_labels(tmp_path / "labels", "coco", frames)
    small = ["data.pictures_beside_labels=2", "data.crops_per_label=1", "epochs=3"]
    motionrec.train("experiment=horse_pose", f"data.root={root}", *small, out=tmp_path / "run")
    assert {"val/pck", "val_before/pck"} < set(json.loads((tmp_path / "run/metrics.json").read_text()))
    before, after = (PoseModel.load(run).head.project.weight.flatten() for run in (None, tmp_path / "run"))
    assert not torch.equal(before, after)
    assert torch.cosine_similarity(before, after, 0) > 0.9
    assert PoseModel.load().limbs_on_skin and not PoseModel.load(tmp_path / "run").limbs_on_skin
    assert "saddle" in (tmp_path / "run/report.html").read_text()


def test_training_from_nothing_builds_the_head_that_was_asked_for(tmp_path):
    motionrec.train(
        "experiment=horse_pose",
        "trainer.fast_dev_run=true",
        "model.width=16",
        "model.blocks=[2]",
        out=tmp_path,
    )
    model = PoseModel.load(tmp_path)
    assert (model.blocks, model.head.width) == ((2,), 16)


@pytest.mark.parametrize(
    "change", [{"kind": "tubes"}, {"width": 1 << 20}, {"blocks": [7, 9, 99]}, {"weights": {}}]
)
def test_a_model_that_is_not_whole_is_refused(change, tmp_path):
    assert SHIPPED.stat().st_size < 10e6
    save_weights(tmp_path / "pose.pt", load_weights(SHIPPED) | change)
    with pytest.raises(InputError, match=r"pose\.pt"):
        PoseModel.load(tmp_path)
