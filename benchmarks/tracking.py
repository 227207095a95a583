"""`motionrec track`: its accuracy on real and generated video, and its speed and memory.

    python benchmarks/tracking.py [clips] [photos] [masks] [generated] [speed] [length] [--run RUN]

`clips`, `photos` and `masks` need MOTIONREC_DATA. `masks` keeps SAM 2's masks in MOTIONREC_MASKS;
those behind docs/results.md were made without int8.
`speed` runs the command in float32, start-up included, against HRNet-W32 alone on every frame at 256x256.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

from commands import call, measure

DATA = Path(os.environ.get("MOTIONREC_DATA", "no-data"))
MASKS = Path(os.environ.get("MOTIONREC_MASKS", "outputs/masks"))
MASK_STEP = 7
PHOTO_NAMES = [
    *("tail_base", "left_stifle", "left_hock", "left_hind_hoof", "right_hock", "right_hind_hoof", "withers"),
    *("left_elbow", "left_carpus", "left_fore_hoof", "right_carpus", "right_fore_hoof", "poll", "nose"),
    *("right_stifle", "right_elbow"),
]
VIEWS = {"side": (3, -9, 1.5), "front": (14, 0.5, 1.5), "rear": (-5, 0.5, 1.5)}


def show(name, found, true, confidence):
    import numpy as np

    from motionrec.pose.landmarks import MIRRORED, relative_errors, share_correct
    from motionrec.pose.scores import Scores

    errors = relative_errors(found, true)
    either = np.fmin(errors, relative_errors(found[:, MIRRORED], true))
    print(
        f"{name}: {share_correct(errors):.1%} of {(~np.isnan(errors)).sum()} points within 5% "
        f"({share_correct(either):.1%} if sides are ignored), median error {np.nanmedian(errors):.1%}, "
        f"mean confidence {confidence[~np.isnan(errors)].mean():.1%}, "
        f"calibration error {Scores(errors, confidence, []).metrics('')['/calibration_error']:.1%}",
        flush=True,
    )


def clips(run):
    import numpy as np

    import motionrec
    from motionrec.pose.landmarks import LANDMARKS

    results = []
    for video in sorted(DATA.glob("horse_pose/clips/*.mp4")):
        labels = motionrec.read_points(video.with_suffix(".truth.csv"))
        found = motionrec.track(video, run=run).keypoints
        true = np.full(found.positions.shape, np.nan)
        true[:, [LANDMARKS.index(name) for name in labels.names]] = labels.positions
        results.append((found.positions, true, found.confidence))
        show(video.stem, *results[-1])
    if results:
        show("all clips", *map(np.concatenate, zip(*results, strict=True)))


def photos(run, split="test"):
    """Each picture as a video of one frame. Where no horse is found, every point is wrong."""
    import numpy as np

    import motionrec
    from motionrec.io.files.pictures import read_image
    from motionrec.training.pose.labels import in_pixels, read_labels

    if not DATA.is_dir():
        return
    results, missed = [], 0
    for animal in read_labels(DATA / "horse_pose/photos", PHOTO_NAMES).splits[split]:
        true = in_pixels(animal, read_image(animal.picture))[0]
        try:
            found = motionrec.track(animal.picture, run=run).keypoints
            results.append((found.positions[0], true, found.confidence[0]))
        except motionrec.InputError:
            missed += 1
            results.append((np.full_like(true, np.nan), true, np.zeros(len(true))))
    show(f"photos/{split} ({missed} of {len(results)} not found)", *map(np.array, zip(*results, strict=True)))


def sam_masks(trial, folder):
    """SAM 2's mask on a sample of frames, each prompted by the data set's own keypoints."""
    import motionrec
    from motionrec.fitting.segmenting import FEWEST_POINTS, Follower, Hints
    from motionrec.io.video.masks import read_mask, write_mask
    from motionrec.io.video.reader import open_video

    keypoints = motionrec.read_points(trial.keypoints[0])
    folder.mkdir(parents=True, exist_ok=True)
    for index, image in enumerate(open_video(trial.videos[0]).frames(None, MASK_STEP)):
        frame = index * MASK_STEP
        hints = Hints.of(keypoints, frame)
        if len(hints.points) >= FEWEST_POINTS:
            if not (file := folder / f"{frame:05d}.png").exists():
                write_mask(file, Follower().from_points(image, hints))
            yield frame, read_mask(file)


def masks(run):
    import numpy as np

    import motionrec
    from motionrec.core.masks import mask_iou
    from motionrec.io.horses.trials import find_trials

    for name, trial in find_trials(DATA / "horse_video").items() if DATA.is_dir() else ():
        horse = name.split()[1]
        found = motionrec.track(trial.videos[0], run=run).masks
        pairs = ((found.image(frame), mask) for frame, mask in sam_masks(trial, MASKS / horse))
        scores = [(mask_iou(ours, theirs), ours[theirs].mean()) for ours, theirs in pairs]
        overlap, covered = np.mean(scores, 0)
        print(
            f"{horse}: mask IoU {overlap:.3f}, {covered:.1%} of SAM 2's covered, {len(scores)} frames",
            flush=True,
        )


def film(view, seconds=3.0, fps=30.0, size=(480, 300), seed=100, kind="trot"):
    """A led horse, followed by a camera that pans and zooms."""
    import numpy as np

    from motionrec import load_model
    from motionrec.body.gaits import Gait, generate_gait
    from motionrec.pose.render.scene import Scene, looking_at

    motion = generate_gait(load_model(), Gait(kind, seconds, fps, horse=seed, unevenness=1))
    eye = np.array(VIEWS[view])
    targets = motion.trans * [1, 0, 0] + [0.2, 0, 1]
    cameras = [
        looking_at(target, eye, size, size[1] / 3.2 * np.linalg.norm(target - eye)) for target in targets
    ]
    return list(Scene.random(seed, led=True).film(motion, cameras, oversample=1.5))


def generated(run):
    import numpy as np

    import motionrec
    from motionrec.core.masks import mask_iou

    for seed, view in enumerate(VIEWS, 200):
        pictures = film(view, seed=seed)
        horse = motionrec.track([picture.image for picture in pictures], fps=30, run=run)
        true = np.array([picture.landmarks for picture in pictures])
        show(f"generated trot, {view}", horse.keypoints.positions, true, horse.keypoints.confidence)
        overlaps = [
            mask_iou(horse.masks.image(frame), picture.mask) for frame, picture in enumerate(pictures)
        ]
        print(f"  mask IoU {np.mean(overlaps):.3f}")


def write_full_hd(path, images, seconds):
    """The pictures, over and over, at 1080p and 60 frames a second."""
    import cv2

    from motionrec.io.video.reader import write_video

    with write_video(Path(path), (1920, 1080), 60) as writer:
        for frame in range(60 * seconds):
            writer.write(cv2.resize(images[frame % len(images)], (1920, 1080)))


def full_hd(seconds, path="trot.mp4"):
    """Two generated seconds, played forwards and backwards."""
    images = [picture.image for picture in film("side", 2, 60, (480, 270))]
    write_full_hd(path, images + images[::-1], seconds)


def hrnet(clock="process_time"):
    """Seconds a frame."""
    import timm
    import torch

    network = timm.create_model("hrnet_w32", features_only=True, feature_location="", out_indices=[1]).eval()
    with torch.inference_mode():
        network(torch.rand(4, 3, 256, 256))
        start = getattr(time, clock)()
        for _ in range(3):
            network(torch.rand(4, 3, 256, 256))
    return (getattr(time, clock)() - start) / 12


def timed(seconds, *options):
    with tempfile.TemporaryDirectory() as folder:
        call("tracking", f"full_hd({seconds})", folder)
        cost = measure(["-m", "motionrec", "track", "trot.mp4", "--out", "out", *options], folder)
    print(f"{seconds} s of 1080p at 60 fps: {cost}", flush=True)
    return cost


def speed(run):
    cost = timed(10, *(["--run", run] if run else []))
    with tempfile.TemporaryDirectory() as folder:
        call("tracking", "hrnet()", folder)
        peer = 600 * float(Path(folder, "value").read_text())
    print(f"HRNet-W32 alone takes {peer:.0f} CPU seconds, {peer / cost.cpu:.1f} times as long")


def length(run):
    timed(100, *(["--run", run] if run else []))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, length, clips, photos, masks, generated)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--run", type=os.path.abspath)
    arguments = parser.parse_args()
    for part in arguments.parts or parts:
        parts[part](arguments.run)
