"""Every command and experiment as a user runs it, start-up included, at the usual size and at ten times it.

    python benchmarks/commands.py [--usual] [NAME...]

A NAME chooses the cases that start with it, and `--usual` leaves out the large size. Each case stands beside
its floor in `command_floors.py`, by CPU time; set OMP_NUM_THREADS=1 so that idle threads do not count.
The other scripts here compare the algorithms with their peers.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

VIEWS = " ".join(f"--keypoints {name}.csv --masks {name}_masks.mp4" for name in ("side", "front"))
# Training takes the same time for each frame, so its length is held while the data grow.
ROOMS = "data.root=rooms schedule.min_frames=1600 schedule.max_frames=1600 schedule.batch_frames=16"


@dataclass
class Case:
    """`inputs` and `floor` name functions. A `{number}` in `command` is multiplied by the scale."""

    name: str
    command: str
    inputs: str
    floor: str


def experiment(name: str, overrides: str, inputs: str = "nothing", floor: str = "lightning") -> Case:
    return Case(f"train-{name}", f"train experiment={name} {overrides} hydra.run.dir=out", inputs, floor)


CASES = [
    Case("help", "--help", "nothing", "typer"),
    Case("inspect-video", "inspect video.mp4", "video", "decode"),
    Case("inspect-points", "inspect markers.csv", "markers", "table"),
    Case("score", "score found truth", "tubes", "all_tubes"),
    Case("export", "export found --out out", "tubes", "found_tubes"),
    Case("detect", "detect video.mp4 --run ../run --out out", "video_and_run", "decode_and_backbones"),
    Case("evaluate", "evaluate ../run rooms --out out", "clips_and_run", "pictures_and_backbones"),
    Case("find", "detect video.mp4 --find trotting --actor horse --out out", "trot", "decode_and_phrases"),
    Case("track", "track video.mp4 --out out", "trot", "decode_and_track_poses"),
    Case("gait-video", "gait video.mp4 --height 1.6 --out out", "trot", "decode_and_gait_poses"),
    Case("gait", "gait markers.csv --out out", "markers", "table"),
    Case("exam", "exam recordings --out out", "recordings", "tables"),
    Case("fit-markers", "fit --markers markers.csv --out out", "markers", "solvers_and_table"),
    Case("fit-cameras", f"fit --calibration calibration.toml {VIEWS} --out out", "cameras", "solvers"),
    Case("segment", "segment side.mp4 --keypoints side.csv --out out", "one_camera", "sam_encoder"),
    Case("model-learn", "model learn scans --out out/model.npz", "scans", "torch"),
    Case("model-prior", "model prior fit/fit.npz --out out/prior.npz", "fitted", "torch"),
    Case("model-export", "model export fit/fit.npz --out out/horse.glb", "fitted", "torch"),
    experiment("hsmal_fit", "data.sample_frames={180}"),
    experiment("lameness", "data.sample.trials={1}"),
    *(
        experiment(name, ROOMS, "rooms", "pictures_and_training")
        for name in ("tubes", "liris_hms", "liris_ss")
    ),
]


@dataclass
class Cost:
    wall: float
    cpu: float
    megabytes: float


def measure(arguments: list[str], folder: str | Path) -> Cost:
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


def call(module: str, expression: str, folder: Path) -> Cost:
    """Evaluate `module.expression` in a process of its own, and keep its value in the file `value`."""
    path = f"import sys; sys.path.append({str(Path(__file__).absolute().parent)!r})"
    return measure(
        ["-c", f"{path}; import {module}; print({module}.{expression} or 0, file=open('value', 'w'))"], folder
    )


def row(case: Case, scale: int, scratch: Path) -> str:
    """Cases share their inputs, but no results or caches."""
    folder = scratch / f"{case.inputs}-{scale}"
    if not folder.exists():
        folder.mkdir()
        call("command_inputs", f"{case.inputs}({scale})", folder)
    for made in ("out", "cache"):
        shutil.rmtree(folder / made, ignore_errors=True)
    ours = measure(["-m", "motionrec", *case.command.format(*range(0, 1000 * scale, scale)).split()], folder)
    floor = call("command_floors", f"{case.floor}()", folder).cpu + float((folder / "value").read_text())
    return f"{ours.wall:8.2f} {ours.cpu:8.2f} {ours.megabytes:8.0f} {floor:8.2f} {ours.cpu / floor:8.1f}"


if __name__ == "__main__":
    names = tuple(name for name in sys.argv[1:] if name != "--usual") or ("",)
    print(f"{'':19}   wall s    CPU s  peak MB  floor s  / floor")
    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        for case in (case for case in CASES if case.name.startswith(names)):
            for scale in (1,) if "--usual" in sys.argv or case.name == "help" else (1, 10):
                try:
                    print(f"{case.name:15} x{scale:<2} {row(case, scale, Path(scratch))}", flush=True)
                except ChildProcessError as error:
                    failures += 1
                    print(f"{case.name:15} x{scale:<2} failed: {error}", flush=True)
    sys.exit(bool(failures))
