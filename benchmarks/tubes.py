"""The default `liris_hms` against the paper's way of scoring a frame, and decoding time against length.

    python benchmarks/tubes.py [RUN]

RUN is a finished `liris_hms` run, which is trained on the sample if none is given. The baseline is selective
search at 720x576, pruning by actionness, and 227-pixel crops through two AlexNets with random weights.
"""

import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import hydra
import numpy as np
from omegaconf import OmegaConf

import motionrec
from motionrec.core.tubes import Detections, VideoTubes
from motionrec.io.video.reader import open_video, write_video
from motionrec.runtime.settings import checked
from motionrec.samples.rooms import SampleSize, generate_rooms
from motionrec.tubes.decoding.decoder import decode
from motionrec.tubes.frames.steps import analyse
from motionrec.tubes.model import Design, TubeModel

LIRIS_SIZE = (720, 576)
BASELINE_FRAMES = 2


def liris_sized_video(folder):
    rooms = generate_rooms(folder, SampleSize(train=0, test=8, frames=100, seed=1))
    with write_video(folder / "video.mp4", LIRIS_SIZE, 25) as writer:
        for clip in sorted(rooms.glob("test/*/")):
            for image in open_video(clip).frames(LIRIS_SIZE):
                writer.write(image)
    return folder / "video.mp4"


def baseline_seconds(video):
    """A frame's cost, and the mean number of crops."""
    with hydra.initialize_config_module("motionrec.conf", version_base="1.3"):
        config = hydra.compose("config", ["experiment=liris_paper", "proposals=ss"])
    sections = {name: OmegaConf.to_container(config[name]) for name in ("analysis", "network", "proposals")}
    design = checked(Design, sections)
    detector = design.build(10, pretrained=False).eval()
    images = islice(open_video(video).frames(), 40, 41 + BASELINE_FRAMES)
    steps, crops = analyse(images, design.analysis), []
    next(steps)  # the first frame has no flow
    start = time.process_time()
    for step in steps:
        step.searched = detector.proposals.search.boxes(step)
        detector([(step, step.motion[None])])
        crops.append(len(step.searched))
    return (time.process_time() - start) / BASELINE_FRAMES, np.mean(crops)


def compare_with_paper(run, folder):
    video, model = liris_sized_video(folder), TubeModel.load(run)
    motionrec.detect(video, run=run, out=folder, report=False)
    start = time.process_time()
    [found] = motionrec.detect(video, run=run, out=folder, report=False).videos.values()
    ours, stride = (time.process_time() - start) / found.frames, model.analysis.stride(found.fps)
    theirs, crops = baseline_seconds(video)
    print(f"selective search and AlexNet: {theirs:.2f} s a frame ({crops:.0f} crops)")
    print(f"liris_hms: {1e3 * ours:.1f} ms a video frame, {theirs / ours:.0f} times as fast")
    print(f"  {1e3 * ours * stride:.1f} ms an analysed frame, {theirs / ours / stride:.0f} times as fast")


def decoding_time(run):
    """Five wandering actors, each of whom scores well for some class now and then."""
    classes, rng = TubeModel.load(run).classes, np.random.default_rng(0)
    for steps in (100, 1_000, 10_000, 100_000):
        corners = np.arange(5)[:, None] * [120, 0] + rng.normal(20, 3, (steps, 5, 2))
        boxes = np.concatenate([corners, corners + np.array([80, 200])], axis=2).reshape(-1, 4)
        acting = (rng.random((steps // 20, 5, len(classes))) < 0.1).repeat(20, axis=0)
        scores = (2.0 * acting - 1 + rng.normal(0, 0.2, acting.shape)).reshape(len(boxes), -1)
        detections = Detections(np.float32(boxes), np.float32(scores), np.arange(steps + 1) * 5, steps * 3, 3)
        start = time.process_time()
        found = decode(detections, VideoTubes("video", [], steps * 3, *LIRIS_SIZE, 25), classes)
        each = 1e6 * (time.process_time() - start) / steps
        if steps > 100:  # the shortest only warms up
            print(f"decoding {steps:7} steps: {each:.1f} us a step, {len(found.tubes)} tubes")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(sys.argv[1] if sys.argv[1:] else f"{scratch}/run")
        if not sys.argv[1:]:
            motionrec.train("experiment=liris_hms", out=run)
        compare_with_paper(run, Path(scratch))
        decoding_time(run)
