"""Random weights in place of the pretrained networks, for `gpu_check.py` on a machine that cannot download.

They have the real networks' sizes, so they take the same paths and times, but their answers mean nothing.
"""

from pathlib import Path

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

from motionrec.core.tubes import Tube, VideoTubes
from motionrec.io.tubes.tubes_json import write_tubes
from motionrec.io.video.reader import write_video
from motionrec.perception.detr import CLASSES
from motionrec.pose.model import FILE, PoseModel


def detr(folder):
    """It sees a horse in the middle of every picture."""
    backbone = transformers.TimmBackboneConfig(backbone="resnet50", out_indices=[1, 2, 3, 4])
    network = transformers.DetrForObjectDetection(
        transformers.DetrConfig(backbone_config=backbone, num_labels=91)
    )
    classes = network.class_labels_classifier
    classes.weight.zero_()
    classes.bias.zero_()[CLASSES["horse"]] = 20
    network.bbox_predictor.layers[-1].weight.zero_()
    network.save_pretrained(folder)
    centred_clips(folder.with_name("centred"))


def centred_clips(folder):
    """A data set of noise, labelled where that detector finds its horse."""
    random, boxes = np.random.default_rng(0), np.tile([40.0, 30, 120, 90], (24, 1))
    for clip in range(8):
        tubes = VideoTubes(str(clip), [Tube(["walk", "trot"][clip % 2], 0, boxes, 1)], 24, 160, 120, 25)
        write_tubes(folder / f"{clip}.tubes.json", tubes)
        with write_video(folder / f"{clip}.mp4", (160, 120), 25) as writer:
            for frame in random.integers(0, 256, (24, 120, 160, 3), np.uint8):
                writer.write(frame)


def dinov2(folder):
    """With it goes a pose model that is sure of whatever it finds in those features."""
    config = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)
    transformers.Dinov2Model(config).save_pretrained(folder)
    pose = PoseModel.load()
    pose.head.maps.weight.mul_(50)
    pose.head.summary.weight[2:] = 0
    pose.head.mask.weight.zero_()
    pose.head.mask.bias.fill_(1)
    pose.save(folder / FILE)


def xclip(folder):
    transformers.XCLIPModel(transformers.XCLIPConfig()).save_pretrained(folder)
    words = Tokenizer(models.WordLevel({"?": 0}, "?"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.save(str(folder / "tokenizer.json"))


def sam2(folder):
    transformers.Sam2VideoModel(transformers.Sam2VideoConfig()).save_pretrained(folder)


@torch.no_grad()
def write(folder, names):
    """Each network that is named gets a folder of that name."""
    torch.manual_seed(0)
    for network in (detr, dinov2, xclip, sam2):
        if network.__name__ in names:
            network(Path(folder, network.__name__))
