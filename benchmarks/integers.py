"""The frozen networks with 8-bit integers against the same in float32: CPU time, and how far results move.

    python benchmarks/integers.py

It needs MOTIONREC_DATA, for two clips of horses and for ucf24's training clips.
"""

import os
import sys
import time
from pathlib import Path

import cv2
import numpy as np

import motionrec
from motionrec.core.boxes import iou
from motionrec.io.tubes.datasets import read_dataset
from motionrec.io.video.reader import open_video
from motionrec.perception import detr, xclip
from motionrec.pose.landmarks import LANDMARKS, bounding_box, relative_errors, share_correct
from motionrec.pose.model import PoseEstimator, PoseModel
from motionrec.runtime.memory import reuse_freed_memory

DATA = Path(os.environ.get("MOTIONREC_DATA", "no-data"))
FRAMES_A_CLIP = 40


def both_ways(name, make, use, items):
    """The results in float32, and those with integers."""
    results, seconds = [], []
    for setting in "01":
        os.environ["MOTIONREC_INT8"] = setting
        network = make()
        use(network, items[0])
        start = time.process_time()
        results.append([use(network, item) for item in items])
        seconds.append((time.process_time() - start) / len(items))
    print(f"{name} on {len(items)}: {1000 * seconds[0]:.0f} ms in float32, {1000 * seconds[1]:.0f} in int8")
    return results


def labelled_horses():
    for name in ("trot_side", "canter_turning"):
        video = DATA / f"horse_pose/clips/{name}.mp4"
        labels = motionrec.read_points(video.with_suffix(".truth.csv"))
        true = np.full((len(labels), len(LANDMARKS), 2), np.nan)
        true[:, [LANDMARKS.index(name) for name in labels.names]] = labels.positions
        step = len(true) // FRAMES_A_CLIP
        for image, points in zip(open_video(video).frames(None, step), true[::step], strict=True):
            if np.isfinite(points).any():
                yield image, points


def poses():
    horses = list(labelled_horses())
    found = both_ways(
        "Pose",
        lambda: PoseEstimator(PoseModel.load()),
        lambda estimator, horse: estimator(horse[0], bounding_box(horse[1]), (False,)).points,
        horses,
    )
    exact, rounded = map(np.array, found)
    true = np.array([points for _, points in horses])
    shares = [f"{share_correct(relative_errors(points, true)):.1%}" for points in (exact, rounded)]
    print(
        f"  within 5%: {shares}; a point moves by a median {np.median(relative_errors(rounded, exact)):.2%}"
    )


def actors():
    clips = [
        list(open_video(clip.path).frames(None, 4))[:8] for clip in read_dataset(DATA / "ucf24").train[::8]
    ]
    found = both_ways(
        "DETR", detr.ObjectDetector, lambda network, clip: network.detect(clip[0], "person", 0.3), clips
    )
    overlaps = [
        iou(rounded.boxes, box).max(initial=0)
        for exact, rounded in zip(*found, strict=True)
        for box in exact.boxes[exact.scores > 0.7]
    ]
    print(
        f"  {len(overlaps)} boxes overlap by a mean of {np.mean(overlaps):.3f}, at worst {min(overlaps):.3f}"
    )
    squares = [
        np.stack([cv2.resize(image, (xclip.SIDE,) * 2) for image in clip]) for clip in clips if clip[7:]
    ]
    found = both_ways(
        "X-CLIP", xclip.XClip, lambda network, frames: network.encode_frames(frames).video, squares
    )
    cosines = [float(one @ other / one.norm() / other.norm()) for one, other in zip(*found, strict=True)]
    print(f"  cosine {np.mean(cosines):.4f}, at worst {min(cosines):.4f}")


if __name__ == "__main__":
    if not DATA.is_dir():
        print("Skipped: MOTIONREC_DATA does not name the folder of real data.")
        sys.exit()
    reuse_freed_memory()
    poses()
    actors()
