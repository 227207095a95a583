"""Every command and experiment as a user runs it, start-up included, at the usual size and at ten times it.

    python benchmarks/commands.py [--usual] [NAME...]

A NAME chooses the cases that start with it, and `--usual` leaves out the large size. The tube experiments
take hours at that size. Each case stands beside a floor: a process that only imports the libraries that the
work needs and reads its input. The other scripts here compare the algorithms with their peers.
"""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

DECODE = "import av; sum(1 for _ in av.open('video.mp4').decode(video=0))"
JSON = "import glob, json, numpy; [json.load(open(file)) for file in glob.glob('{}/*.json')]"
TABLE = "import numpy; numpy.loadtxt('markers.csv', delimiter=',', skiprows=1)"
TORCH, LIGHTNING = "import torch", "import pytorch_lightning"
VIEWS = " ".join(f"--keypoints {name}.csv --masks {name}_masks.mp4" for name in ("side", "front"))
ROOMS = "data.sample.train={100} data.sample.test={24}"


@dataclass
class Case:
    """`inputs` is a function of `command_inputs`. A `{number}` in `command` is multiplied by the scale."""

    name: str
    command: str
    inputs: str
    floor: str


CASES = [
    Case("help", "--help", "nothing", "import typer"),
    Case("inspect-video", "inspect video.mp4", "video", DECODE),
    Case("inspect-points", "inspect markers.csv", "markers", TABLE),
    Case("score", "score found truth", "tubes", JSON.format("[ft]*")),
    Case("export", "export found --out out", "tubes", JSON.format("found")),
    Case("detect", "detect video.mp4 --run run --out out", "video_and_run", f"{TORCH}; {DECODE}"),
    Case("gait", "gait markers.csv --out out", "markers", TABLE),
    Case("fit-markers", "fit --markers markers.csv --out out", "markers", f"{TORCH}; {TABLE}"),
    Case("fit-cameras", f"fit --calibration calibration.toml {VIEWS} --out out", "cameras", TORCH),
    Case(
        "segment",
        "segment side.mp4 --keypoints side.csv --out out",
        "one_camera",
        "from transformers import Sam2Model",
    ),
    Case("model-learn", "model learn scans --out out.npz", "scans", TORCH),
    Case("model-prior", "model prior fit/fit.npz --out out.npz", "fitted", TORCH),
    Case("model-export", "model export fit/fit.npz --out out.glb", "fitted", TORCH),
    Case("train-hsmal_fit", "train experiment=hsmal_fit data.sample_frames={180}", "nothing", LIGHTNING),
    Case("train-lameness", "train experiment=lameness data.sample.trials={1}", "nothing", LIGHTNING),
    *(
        Case(f"train-{name}", f"train experiment={name} {ROOMS}", "nothing", LIGHTNING)
        for name in ("tubes", "liris_hms", "liris_ss")
    ),
]


@dataclass
class Cost:
    wall: float
    cpu: float
    megabytes: float


def measure(arguments: list[str], folder: str) -> Cost:
    """A child's peak memory starts from its parent's, which is why this script imports nothing large."""
    start, environment = time.monotonic(), {**os.environ, "MOTIONREC_CACHE": f"{folder}/cache"}
    with tempfile.TemporaryFile("w+") as output:
        child = subprocess.Popen(
            [sys.executable, *arguments], cwd=folder, env=environment, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            output.seek(0)
            raise ChildProcessError(output.read()[-500:])
    kilobytes = usage.ru_maxrss / (1024 if sys.platform == "darwin" else 1)
    return Cost(time.monotonic() - start, usage.ru_utime + usage.ru_stime, kilobytes / 1024)


def row(case: Case, scale: int) -> str:
    command = case.command.format(*range(0, 1000 * scale, scale)).split()
    prepare = f"import sys; sys.path.append({str(Path(__file__).absolute().parent)!r}); import command_inputs"
    with tempfile.TemporaryDirectory() as folder:
        measure(["-c", f"{prepare}; command_inputs.{case.inputs}({scale})"], folder)
        ours, floor = measure(["-m", "motionrec", *command], folder), measure(["-c", case.floor], folder)
    return (
        f"{ours.wall:8.2f} {ours.cpu:8.2f} {ours.megabytes:8.0f} {floor.cpu:8.2f} {ours.cpu / floor.cpu:8.1f}"
    )


if __name__ == "__main__":
    names = tuple(name for name in sys.argv[1:] if name != "--usual") or ("",)
    print(f"{'':21}   wall s    CPU s  peak MB  floor s  / floor")
    failures = 0
    for case in (case for case in CASES if case.name.startswith(names)):
        for scale in (1,) if "--usual" in sys.argv or case.name == "help" else (1, 10):
            try:
                print(f"{case.name:16} x{scale:<2} {row(case, scale)}", flush=True)
            except ChildProcessError as error:
                failures += 1
                print(f"{case.name:16} x{scale:<2} failed: {error}", flush=True)
    sys.exit(bool(failures))
