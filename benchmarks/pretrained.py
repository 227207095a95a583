"""`detect --find` and `experiment=tubes_pretrained`: accuracy on J-HMDB and UCF101-24, speed and memory.

    python benchmarks/pretrained.py --jhmdb FOLDER [--out FOLDER] [trained] [phrases] [long] [speed]

FOLDER holds J-HMDB's class folders and its pickle. MOTIONREC_DATA gives `ucf24` and `jhmdb/phrases.csv`.
The networks see each clip once for all parts. `--out` keeps that too, so empty it after changing them.
"""

import argparse
import csv
import os
import pickle
import tempfile
from functools import cache
from itertools import cycle, islice
from pathlib import Path
from unittest import mock

import joblib
import numpy as np
import torch
from commands import measure

import motionrec
from motionrec.io.tubes.datasets import read_dataset
from motionrec.io.video.reader import open_video, write_video
from motionrec.perception import xclip
from motionrec.tubes.pretrained import observing
from motionrec.tubes.pretrained.vocabulary import other_actions

SPLITS = (1, 2, 3)
FIGURES = ("video_map_20", "video_map_50", "video_map_75", "frame_map_50", "act_video_map_50")
UCF_PHRASES = {
    "Basketball": "shooting basketball",
    "Biking": "riding a bike",
    "Diving": "diving",
    "WalkingWithDog": "walking a dog",
}


def show(title, runs, prefix=""):
    table = np.array([[run[prefix + name] for name in FIGURES] for run in runs])
    means = ", ".join(f"{name} {value:.3f}" for name, value in zip(FIGURES, table.mean(0), strict=True))
    print(f"{title}: {means}; at 0.5 by split {table[:, 1].round(3)}", flush=True)


def seeing_once(folder):
    """Within it, what the networks saw in a clip is kept in `folder`, and replayed."""
    windows = observing.Observer.windows
    folder.mkdir(exist_ok=True)

    def replayed(observer, images, with_movers):
        images = list(images)
        file = folder / joblib.hash((len(images), images[0], images[-1]))
        if not file.exists():
            file.write_bytes(pickle.dumps(list(windows(observer, images, with_movers=True))))
        for window in pickle.loads(file.read_bytes()):
            yield window._replace(actors=[one for one in window.actors if with_movers or one.prominence])

    return mock.patch.object(observing.Observer, "windows", replayed)


def trained(jhmdb, ucf24, out):
    def run(name, *overrides):
        quiet = "trainer.enable_progress_bar=false"
        return motionrec.train("experiment=tubes_pretrained", quiet, *overrides, out=out / name)

    for shots in ("null", "5"):
        settings = f"data.root={jhmdb}", f"data.shots={shots}"
        runs = [run(f"jhmdb-{shots}-{split}", *settings, f"data.split={split}") for split in SPLITS]
        show(f"J-HMDB, shots={shots}", runs, "test/")
    metrics = run("ucf24", f"data.root={ucf24}")
    show("ucf24", [metrics], "test/")
    print("ucf24, online:", {name: f"{value:.3f}" for name, value in metrics.items() if "online" in name})


def searched(path, name, detectors):
    """What each detector finds in one pass of the networks."""
    video = open_video(path)
    observer = next(iter(detectors.values())).model.detector.observer
    windows = list(observer.windows(observing.pictures(video), False))
    with mock.patch.object(observing.Observer, "windows", return_value=windows):
        return {kind: detector.search(video, name) for kind, detector in detectors.items()}


@cache
def remembering_network(device, make=xclip.XClip):
    """One X-CLIP for all detectors, which reads each phrase once."""
    network, known = make(device), {}
    encode = network.encode_phrases

    def remembered(phrases):
        new = [phrase for phrase in phrases if phrase not in known]
        known.update(zip(new, encode(new), strict=True))
        return torch.stack([known[phrase] for phrase in phrases])

    network.encode_phrases = remembered
    return network


def long_video(path):
    """People walk in, stand and walk out for 139 s. Each everyday action is looked for by itself."""
    detectors = {phrase: motionrec.load_detector(find=phrase) for phrase in other_actions("person")}
    fixed = {phrase: detector.with_min_score(0.1) for phrase, detector in detectors.items()}
    for title, own in (("default", detectors), ("--min-score 0.1", fixed)):
        found = {phrase: video.tubes for phrase, video in searched(path, "long", own).items() if video.tubes}
        print(
            f"{path.name}, {title}: {len(found)} of {len(own)} phrases:",
            {k: len(v) for k, v in found.items()},
        )


def phrases(title, tests, wording):
    """`tests` are the test lists."""
    together = motionrec.load_detector(find=wording)
    detectors = {"default": together, "--min-score 0": together.with_min_score(0)}
    detectors |= {label: motionrec.load_detector(find=phrase) for label, phrase in wording.items()}
    paths = {clip.truth.video: clip.path for clips in tests for clip in clips}
    found = {name: searched(path, name, detectors) for name, path in paths.items()}
    for kind in ("default", "--min-score 0"):
        scores = [
            motionrec.score([found[clip.truth.video][kind] for clip in clips], clips) for clips in tests
        ]
        show(f"{title}, all phrases, {kind}", [score.metrics for score in scores])
    truths = [clip.truth for clips in tests for clip in clips]
    given = np.array([[bool(found[truth.video][label].tubes) for label in wording] for truth in truths])
    absent = np.array(
        [[all(tube.label != label for tube in truth.tubes) for label in wording] for truth in truths]
    )
    by_phrase = (given & absent).sum(0) / absent.sum(0)
    print(
        f"{title}, one phrase: a tube in {given[~absent].mean():.1%} of its own clips and "
        f"{given[absent].mean():.1%} of the others; over 5% for",
        {label: f"{share:.1%}" for label, share in zip(wording, by_phrase, strict=True) if share > 0.05},
    )


def speed(ucf24, out, lengths=(6, 60)):
    """One cyclist at 720p, forwards and backwards, with masks, overlay and report."""
    frames = list(open_video(next(ucf24.rglob("v_Biking_g19_c02.avi"))).frames())
    for seconds in lengths:
        with write_video(out / f"{seconds}.mp4", (960, 720), 30) as writer:
            for image in islice(cycle(frames + frames[::-1]), 30 * seconds):
                writer.write(image)
        command = ["detect", f"{seconds}.mp4", "--find", "riding a bike", "--out", f"found-{seconds}"]
        print(f"{seconds} s of video:", measure(["-m", "motionrec", *command], out))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["trained", "phrases", "long", "speed"])
    parser.add_argument("--jhmdb", type=Path)
    parser.add_argument("--out", type=Path, help="Keep the runs here.")
    arguments = parser.parse_args()
    if not arguments.jhmdb or "MOTIONREC_DATA" not in os.environ:
        print("Skipped: this needs --jhmdb and MOTIONREC_DATA.")
        return
    data = Path(os.environ["MOTIONREC_DATA"])
    with tempfile.TemporaryDirectory() as scratch:
        out = arguments.out or Path(scratch)
        out.mkdir(parents=True, exist_ok=True)
        if "speed" in arguments.parts:  # first, while this process is smaller than its children
            speed(data / "ucf24", out)
        with seeing_once(out / "seen"), mock.patch.object(xclip, "XClip", remembering_network):
            wording = dict(list(csv.reader((data / "jhmdb/phrases.csv").read_text().splitlines()))[1:])
            if "trained" in arguments.parts:
                trained(arguments.jhmdb, data / "ucf24", out)
            if "long" in arguments.parts:
                long_video(data / "videos/one-by-one-person-detection.mp4")
            if "phrases" in arguments.parts:
                tests = [read_dataset(arguments.jhmdb, split=split).test for split in SPLITS]
                phrases("J-HMDB", tests, wording)
                phrases("ucf24", [read_dataset(data / "ucf24").test], UCF_PHRASES)


if __name__ == "__main__":
    main()
