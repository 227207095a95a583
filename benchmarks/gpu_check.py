"""Runs every experiment and command end to end on a GPU, and holds the results to the CPU's.

    python benchmarks/gpu_check.py [--simulate] [STAGE...]

All input is generated, and nothing is downloaded. A pretrained network that is not on the disk is replaced by
random weights, whose results are not compared. Without a GPU the same stages run on the CPU, which checks
only that they finish. `--simulate` runs them on the tests' simulated GPU instead, with more time.
Each stage writes straight to its log in $OUT, or outputs/gpu-check, so the logs outlast a kill.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import try_to_load_from_cache

import motionrec
from motionrec.io.video.reader import open_video, write_video
from motionrec.perception import detr, dinov2, sam2_crops, xclip

HERE = Path(__file__).absolute().parent
SIMULATED = "--simulate" in sys.argv
ALL_SECONDS, COMMAND_SECONDS = (4700, 1000) if SIMULATED else (470, 100)
REAL_GPU = torch.cuda.is_available() and not SIMULATED
DEVICE = "cuda" if REAL_GPU or SIMULATED else "cpu"
COMMAND = [str(HERE.parent / "tests/simulated_gpu.py")] if SIMULATED else ["-m", "motionrec"]
NETWORKS = {"detr": detr, "dinov2": dinov2, "xclip": xclip, "sam2": sam2_crops}
MISSING = [
    name
    for name, network in NETWORKS.items()
    if f"MOTIONREC_{name.upper()}" not in os.environ
    and not isinstance(try_to_load_from_cache(network.REPOSITORY, "model.safetensors"), str)
]
DEVICES = tuple(dict.fromkeys([DEVICE, "cpu"]))
TINY = ["+preset=tiny", "data.root=rooms"]
# Thresholds so low that even a model trained for seconds finds tubes to compare.
EAGER = ["network.pruning.min_score=-9", "network.pruning.max_regions=2", "decoder.min_score=-99"]


class Check:
    def __init__(self, logs, scratch):
        self.logs, self.scratch = logs, scratch
        self.end = time.monotonic() + ALL_SECONDS
        self.log = None

    def python(self, *arguments):
        """Past its deadline, a process is made to write every thread's stack into the log."""
        if (seconds := min(COMMAND_SECONDS, self.end - time.monotonic())) <= 0:
            raise TimeoutError("no time was left")
        offline = {"HF_HUB_OFFLINE": "1", "MOTIONREC_CACHE": str(self.scratch / "cache")}
        offline |= {f"MOTIONREC_{name.upper()}": str(self.scratch / name) for name in MISSING}
        print("$ python", *arguments, file=self.log, flush=True)
        with subprocess.Popen(
            [sys.executable, "-u", "-X", "faulthandler", *arguments],
            cwd=self.scratch,
            env=os.environ | offline,
            stdout=self.log,
            stderr=self.log,
        ) as process:
            try:
                process.wait(seconds)
            except subprocess.TimeoutExpired:
                process.send_signal(signal.SIGABRT)
                time.sleep(1)
                process.kill()
                raise TimeoutError(f"stopped after {seconds:.0f} s") from None
        if process.returncode:
            raise RuntimeError(f"exit status {process.returncode}")

    def command(self, *arguments):
        self.python(*COMMAND, *arguments)

    def train(self, experiment, *overrides, device=DEVICE):
        run = f"{experiment}-{device}"
        where = [f"trainer.accelerator={device}", f"hydra.run.dir={run}"]
        self.command("train", f"experiment={experiment}", *overrides, *where)
        return json.loads((self.scratch / run / "metrics.json").read_text())

    def on_each_device(self, *arguments, out):
        """The output folders of one command: the GPU's, and then the CPU's."""
        for device in DEVICES:
            self.command(*arguments, "--device", device, "--out", f"{out}-{device}")
        return self.scratch / f"{out}-{DEVICE}", self.scratch / f"{out}-cpu"


def within(name, difference, tolerance):
    if not difference <= tolerance:
        raise AssertionError(f"{name} differs from the CPU's by {difference:.3g}, over {tolerance:g}")
    return f"{name} differs from the CPU's by {difference:.3g}" if DEVICE != "cpu" else ""


def samples(check):
    check.python("-m", "motionrec.samples.trot_video", "trot.mp4", "2")
    program = [
        "from pathlib import Path",
        "from motionrec.samples import rooms, studio",
        "rooms.generate_rooms(Path('cache'), rooms.SampleSize(train=10, test=2, frames=60)).rename('rooms')",
        "Path('studio').mkdir()",
        "studio.write_studio(Path('studio'), studio.generate_studio(30))",
    ]
    check.python("-c", "; ".join(program))
    if MISSING:
        path = f"import sys; sys.path.append({str(HERE)!r})"
        check.python("-c", f"{path}; import gpu_stand_ins; gpu_stand_ins.write('.', {MISSING})")
    return MISSING and f"random weights stand in for {', '.join(MISSING)}"


def tubes(check):
    """The full-sized networks, from random weights."""
    frames = 6000 if REAL_GPU else 400
    schedule = ["schedule.passes=0", f"schedule.min_frames={frames}", "decoder.threshold=0.001"]
    check.train("tubes", "data.root=rooms", "network.pretrained=false", *schedule, *EAGER)


def detect(check):
    return _same_boxes(check.on_each_device("detect", "rooms/test", "--run", f"tubes-{DEVICE}", out="found"))


def _same_boxes(folders):
    return within("frame-mAP", 1 - motionrec.score(*folders).fields()["frame_map_50"], 0.2)


def detect_speed(check):
    """The model has barely been trained and finds tubes everywhere, so their masks are left out."""
    frames = list(open_video(check.scratch / "rooms/test/vid0011").frames((320, 240)))
    count = 20_000 if REAL_GPU else 600
    with write_video(check.scratch / "long.mp4", (320, 240), 30) as writer:
        for frame in islice(cycle(frames + frames[::-1]), count):
            writer.write(frame)
    start, options = time.monotonic(), ["--masks", "none", "--no-report", "--out", "long"]
    check.command("detect", "long.mp4", "--run", f"tubes-{DEVICE}", "--device", DEVICE, *options)
    return f"{count / (time.monotonic() - start):,.0f} frames a second at 320x240, with start-up"


def liris_hms(check):
    check.train("liris_hms", *TINY)


def liris_ss(check):
    check.train("liris_ss", *TINY)


def liris_paper(check):
    few = ["proposals.search.max_boxes=4", "sampling.positives=2", "sampling.negatives=2", "svm.frames=4"]
    check.train("liris_paper", *TINY, *few, "analysis.rate=2", "trainer.fast_dev_run=true")


def tubes_pretrained(check):
    data = ["data.root=centred", "network.actor=horse"]
    check.train(
        "tubes_pretrained", *data if "detr" in MISSING else ["data.sample={train:5,test:1,frames:24}"]
    )


def find(check):
    phrase = ["--actor", "horse", "--find", "a horse trotting"]
    folders = check.on_each_device("detect", "trot.mp4", *phrase, out="phrase")
    return "with random weights" if {"detr", "xclip"} & set(MISSING) else _same_boxes(folders)


def hsmal_fit(check):
    check.train("hsmal_fit", "data.sample_frames=20")


def hsmal_paper(check):
    few = ["fit.adam_steps=40", "fit.silhouette_steps=3", "fit.raster_size=64"]
    errors = [check.train("hsmal_paper", *few, device=one)["test/error_mm"] for one in DEVICES]
    return within("the error in mm", np.ptp(errors), 0.5)


def fit(check):
    """Only soft silhouettes use a GPU, so the default fit is not compared; `hsmal_paper` is."""
    camera = ["--keypoints", "studio/side.csv", "--masks", "studio/side_masks.mp4"]
    check.command("fit", *camera, "--device", DEVICE, "--out", "fit")


def lameness(check):
    small = ["recipe.training.epochs=2", "recipe.training.min_windows=256", "study.folds=2"]
    accuracies = [check.train("lameness", *small, device=one)["test/accuracy"] for one in DEVICES]
    return within("the accuracy", np.ptp(accuracies), 0.1)


def horse_pose(check):
    check.train("horse_pose", "data.pictures=32", "data.validation_pictures=8", "epochs=2")


def track(check):
    model = ["--run", "dinov2"] * ("dinov2" in MISSING)
    folders = check.on_each_device("track", "trot.mp4", "--no-overlay", *model, out="tracked")
    if {"detr", "dinov2"} & set(MISSING):
        return "with random weights"
    ours, theirs = (motionrec.read_points(folder / "trot.keypoints.csv").positions for folder in folders)
    return within("the median point, in pixels,", np.nanmedian(np.linalg.norm(ours - theirs, axis=-1)), 2)


# The likeliest to be used come first, in case the time runs out.
STAGES = [samples, tubes, detect, track, fit, liris_hms, tubes_pretrained, find, lameness, horse_pose]
STAGES += [detect_speed, hsmal_fit, hsmal_paper, liris_ss, liris_paper]


@contextmanager
def watching_the_gpu(path):
    """Writes the share of the time in which the GPU was busy, five times a second."""
    if not REAL_GPU or not shutil.which("nvidia-smi"):
        yield
        return
    query = ["--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "--id=0", "--loop-ms=200"]
    with path.open("w") as file, subprocess.Popen(["nvidia-smi", *query], stdout=file) as process:
        try:
            yield
        finally:
            process.terminate()


def run_stage(check, stage):
    """Its line of the summary, and whether it failed."""
    load, start = check.logs / f"{stage.__name__}.busy", time.monotonic()
    with (check.logs / f"{stage.__name__}.log").open("w") as check.log, watching_the_gpu(load):
        try:
            state, remark = "ok", stage(check) or ""
        except Exception as error:  # The later stages must still run.
            state, remark = "FAILED", f"{error}; see {check.log.name}"
    shares = [int(word) for word in load.read_text().split() if word.isdecimal()] if load.exists() else []
    busy = f"GPU busy {np.mean(shares):3.0f}%" if shares else ""
    return (
        f"{stage.__name__:17}{state:8}{time.monotonic() - start:4.0f} s  {busy}  {remark}",
        state == "FAILED",
    )


def main(names):
    logs = Path(os.environ.get("OUT", "outputs/gpu-check")).resolve()
    logs.mkdir(parents=True, exist_ok=True)
    failures = 0
    with tempfile.TemporaryDirectory() as scratch, (logs / "summary.txt").open("w", buffering=1) as summary:

        def tell(line):
            print(line, flush=True)
            print(line, file=summary)

        instead = "The GPU is simulated." if SIMULATED else "No GPU was found, so this runs on the CPU."
        tell(torch.cuda.get_device_name() if REAL_GPU else instead)
        check = Check(logs, Path(scratch))
        for stage in STAGES:
            if stage is samples or stage.__name__ in names or not names:
                line, failed = run_stage(check, stage)
                failures += failed
                tell(line.rstrip())
    return failures


if __name__ == "__main__":
    sys.exit(main([name for name in sys.argv[1:] if name != "--simulate"]))
