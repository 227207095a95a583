"""`motionrec detect`, start-up included: against YOWOv2-Nano, at 1080p, and on a long video; and `evaluate`.

    python benchmarks/detect.py --run RUN --data UCF24 [--yowo CHECKOUT] [clips] [hd] [length] [evaluate]

RUN is a finished `tubes` run and UCF24 a data set with a test split. CHECKOUT holds the YOWOv2 source, whose
network is timed alone, with random weights, on 16 frames of 224x224 for each video frame.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from commands import measure

YOWO = """
import statistics, sys, time, torch
sys.path.insert(0, sys.argv[1])
from config.yowo_v2_config import yowo_v2_config
from models.yowo.yowo import YOWO
network, clip = YOWO(yowo_v2_config["yowo_v2_nano"], "cpu", 24).eval(), torch.rand(1, 3, 16, 224, 224)
times = []
with torch.inference_mode():
    for _ in range(40):
        wall, cpu = time.perf_counter(), time.process_time()
        network(clip)
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
open("yowo", "w").write(" ".join(str(statistics.median(clock)) for clock in zip(*times)))
"""
# Run in a child, like the commands, so that this process stays small.
INPUTS = """
import itertools, sys
from pathlib import Path
from motionrec.io.tubes.datasets import read_dataset
from motionrec.io.video.reader import open_video, write_video
clips = read_dataset(Path(sys.argv[1])).test
Path("clips").write_text("\\n".join(str(clip.path) for clip in clips))
Path("frames").write_text(str(sum(clip.truth.frames for clip in clips)))
for name, width, height, frames in (argument.split(",") for argument in sys.argv[2:]):
    size = int(width), int(height)
    images = (image for clip in itertools.cycle(clips[::3]) for image in open_video(clip.path).frames(size))
    with write_video(Path(name), size, 30) as writer:
        for image in itertools.islice(images, int(frames)):
            writer.write(image)
"""
LABELLED = """
import shutil, sys
from dataclasses import replace
from pathlib import Path
from motionrec.io.tubes.datasets import read_dataset
from motionrec.io.tubes.tubes_json import write_tubes
folder = Path("every-" + sys.argv[2])
folder.mkdir()
for clip in read_dataset(Path(sys.argv[1])).test[:: int(sys.argv[2])]:
    shutil.copy(clip.path, folder)
    write_tubes(folder / f"{clip.path.stem}.tubes.json", replace(clip.truth, video=clip.path.stem))
"""
HD_FRAMES, SHORT_FRAMES = 900, 60 * 30


def detect(run, folder, videos, *options):
    return measure(
        ["-m", "motionrec", "detect", *videos, "--run", run, "--out", "out", "--overwrite", *options], folder
    )


def clips(arguments, folder):
    measure(["-c", INPUTS, arguments.data], folder)
    videos, frames = Path(folder, "clips").read_text().splitlines(), int(Path(folder, "frames").read_text())
    print(f"{len(videos)} clips, {frames} frames. Each rate is by wall time, and then by CPU time.")
    peer = None
    if arguments.yowo:
        measure(["-c", YOWO, arguments.yowo], folder)
        peer = [float(seconds) for seconds in Path(folder, "yowo").read_text().split()]
        print(f"YOWOv2-Nano: {1 / peer[0]:.1f} and {1 / peer[1]:.1f} frames/s")
    for masks in ("none", "motion", "auto"):  # YOWOv2 gives no masks
        cost = detect(arguments.run, folder, videos, "--no-report", "--masks", masks)
        wall, cpu = frames / cost.wall, frames / cost.cpu
        ratios = f", {wall * peer[0]:.1f} and {cpu * peer[1]:.1f} times as fast" if peer else ""
        print(f"--masks {masks}: {wall:.0f} and {cpu:.0f} frames/s{ratios}", flush=True)


def hd(arguments, folder):
    measure(["-c", INPUTS, arguments.data, f"hd.mp4,1920,1080,{HD_FRAMES}"], folder)
    for options in (["--no-report"], ["--no-report", "--online"], ["--report"]):
        cost = detect(arguments.run, folder, ["hd.mp4"], *options)
        speeds = f"{HD_FRAMES / 30 / cost.wall:.1f} and {HD_FRAMES / 30 / cost.cpu:.1f}"
        print(f"1080p {' '.join(options)}: {speeds} times real time, by wall and CPU time", flush=True)


def length(arguments, folder):
    costs = []
    for frames in (SHORT_FRAMES, 10 * SHORT_FRAMES):
        measure(["-c", INPUTS, arguments.data, f"long.mp4,320,240,{frames}"], folder)
        costs.append(cost := detect(arguments.run, folder, ["long.mp4"], "--no-report"))
        print(f"{frames // 1800} minutes: {cost.cpu:.0f} CPU s, {cost.megabytes:.0f} MB", flush=True)
    short, long = costs
    print(f"ratios: time {long.cpu / short.cpu:.1f}, memory {long.megabytes / short.megabytes:.2f}")


def evaluate(arguments, folder):
    for every in (10, 1):
        measure(["-c", LABELLED, arguments.data, str(every)], folder)
        data, out = f"every-{every}", f"scored-{every}"
        cost = measure(["-m", "motionrec", "evaluate", arguments.run, data, "--out", out], folder)
        metrics = json.loads(Path(folder, out, "metrics.json").read_text())
        scores = ", ".join(f"{metrics[f'test/video_map_{overlap}']:.3f}" for overlap in (20, 50))
        print(
            f"{metrics['videos']} clips: {cost.cpu:.1f} CPU s, {cost.megabytes:.0f} MB; video-mAP {scores}",
            flush=True,
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (clips, hd, length, evaluate)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for option in ("--run", "--data", "--yowo"):
        parser.add_argument(option, type=lambda path: str(Path(path).absolute()))
    parser.add_argument("parts", nargs="*", default=list(parts))
    arguments = parser.parse_args()
    if not (arguments.run and arguments.data):
        print("Skipped: this benchmark needs --run and --data.")
        sys.exit()
    for name in arguments.parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](arguments, scratch)
