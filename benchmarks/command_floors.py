"""What any tool must do for each case of `commands.py`: load its libraries, read the input, run the networks.

Each function works in the case's folder. One that times only a sample of its work returns the seconds that
the rest would take.
"""

import json
import time
from pathlib import Path

SAMPLED = 8


def rest(step, count):
    """Take the first few of `count` steps, and return the seconds that the others would take."""
    step()
    start = time.process_time()
    for _ in range(taken := min(SAMPLED, count - 1)):
        step()
    return (time.process_time() - start) / taken * (count - 1 - taken)


def typer():
    import typer  # noqa: F401


def torch():
    import torch  # noqa: F401


def lightning():
    import pytorch_lightning  # noqa: F401


def decode():
    import av

    for _ in av.open("video.mp4").decode(video=0):
        pass


def table(file="markers.csv"):
    import numpy as np

    np.loadtxt(file, delimiter=",", skiprows=1)


def tables():
    for file in Path("recordings").iterdir():
        table(file)


def solvers():
    import numba  # noqa: F401
    import scipy.linalg  # noqa: F401


def solvers_and_table():
    solvers()
    table()


def found_tubes(sides=("found",)):
    import numpy as np

    for file in (file for side in sides for file in Path(side).glob("*.json")):
        [np.array(tube["boxes"]) for tube in json.loads(file.read_bytes())["tubes"]]


def all_tubes():
    found_tubes(("found", "truth"))


def two_streams(batch, width, height, training):
    """A step of the two bare backbones, in the precision that motionrec would choose."""
    import timm
    import torch

    from motionrec.runtime.precision import autocast
    from motionrec.tubes.networks.backbones import widen_stem
    from motionrec.tubes.networks.small_flow import SmallFlow

    appearance = timm.create_model("mobilenetv4_conv_small", features_only=True).eval()
    flow = SmallFlow().train(training)
    widen_stem(flow, 8)
    torch.nn.ModuleList([appearance, flow]).to(memory_format=torch.channels_last)
    images, motions = torch.rand(batch, height, width, 3), torch.rand(batch, height // 2, width // 2, 24)

    def step():
        with autocast("cpu"):
            with torch.no_grad():
                appearance(images.permute(0, 3, 1, 2))
            with torch.set_grad_enabled(training):
                moving = flow(motions.permute(0, 3, 1, 2))[-1].sum()
        if training:
            moving.backward()

    return step


def decode_and_backbones():
    decode()
    frames = json.loads(Path("out/video.tubes.json").read_bytes())["frames"]
    return rest(two_streams(4, 256, 192, training=False), frames // 3 // 4)


def decode_and_detr(rate, other_step, other_rate):
    """Decoding, with DETR and one other network, each on so many pictures for a second of video."""
    import av
    import numpy as np

    from motionrec.perception.detr import ObjectDetector

    decode()
    seconds = av.open("video.mp4").duration / av.time_base
    detector, picture = ObjectDetector(), np.zeros((288, 512, 3), np.uint8)
    detecting = rest(lambda: detector.queries(picture), round(rate * seconds))
    return detecting + rest(other_step, round(other_rate * seconds))


def decode_and_track_poses(rate=15):
    import numpy as np

    from motionrec.pose.crops import SIDE
    from motionrec.pose.features import Features
    from motionrec.pose.model import PoseModel

    backbone, crop = Features(PoseModel.load().blocks), np.zeros((1, SIDE, SIDE, 3), np.uint8)
    return decode_and_detr(1, lambda: backbone(crop), rate)


def decode_and_gait_poses():
    return decode_and_track_poses(10)


def decode_and_phrases():
    import numpy as np

    from motionrec.perception.xclip import FRAMES, SIDE, XClip

    network, frames = XClip(), np.zeros((FRAMES, SIDE, SIDE, 3), np.uint8)
    return decode_and_detr(1.5, lambda: network.encode_frames(frames), 0.75)


def pictures():
    """Reads every third frame, and returns their number."""
    import cv2

    return sum(cv2.imread(str(file)) is not None for file in sorted(Path("rooms").rglob("*.jpg"))[::3])


def pictures_and_backbones():
    return rest(two_streams(4, 256, 192, training=False), pictures() // 4)


def pictures_and_training():
    """Trains the flow backbone alone, on as many frames as the run did."""
    import yaml

    lightning()
    pictures()
    config = yaml.safe_load(Path("out/config.yaml").read_text(encoding="utf-8"))
    schedule = config["schedule"]
    batches = round(schedule["max_frames"] * (1 + schedule["refit"]) / schedule["batch_frames"])
    return rest(two_streams(schedule["batch_frames"], *config["augment"]["size"], training=True), batches)


def sam_encoder():
    """SAM 2's image encoder as published, on each frame."""
    import torch
    from transformers import Sam2Model

    model = Sam2Model.from_pretrained("facebook/sam2.1-hiera-tiny").requires_grad_(False)
    model.get_image_embeddings(pixels := torch.rand(1, 3, 1024, 1024))
    start = time.process_time()
    model.get_image_embeddings(pixels)
    return (time.process_time() - start) * (len(list(Path("out").rglob("*.png"))) - 2)
