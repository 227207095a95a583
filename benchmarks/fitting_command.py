"""`motionrec fit` from the command line, against another version of it in the same run.

    python benchmarks/fitting_command.py CHECKOUT [--usual] [--repeats=N] [NAME...]

CHECKOUT is a folder with the other version's source. A NAME chooses the cases that start with it, and
`--usual` leaves out those of ten times the size. The versions take turns, and each time is the best of N
runs. `first` starts with nothing compiled. The `real` cases need MOTIONREC_DATA.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from commands import VIEWS, call, measure

DATA = Path(os.environ.get("MOTIONREC_DATA", "")).absolute()
CAMERAS = f"--calibration calibration.toml {VIEWS}".split()
GENERATED = {
    "first": ("cameras(1)", CAMERAS),
    "cameras": ("cameras(1)", CAMERAS),
    "cameras-x10": ("cameras(10)", CAMERAS),
    "markers": ("markers(1)", ["--markers", "markers.csv"]),
    "markers-x10": ("markers(10)", ["--markers", "markers.csv"]),
}
FIGURES = {"marker_error_mm": "{:.2f} mm", "reprojection_px": "{:.2f} px", "iou": "IoU {:.4f}"}
# torch's limit to AVX2 would otherwise slow only the version that fits in torch.
ONLY_AVX2 = {
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "",
}


def real_cases():
    studio = DATA / "horse_studio"
    if not studio.is_dir():
        return {}
    filmed = ["--calibration", studio / "calibration.toml"]
    for name in ("side", "front"):
        filmed += ["--video", studio / f"{name}.mp4", "--keypoints", studio / f"{name}.csv"]
        filmed += ["--masks", next(studio.glob(f"{name}*masks*"))]
    cases = {
        "real-studio": ["--markers", studio / "markers.c3d", *filmed],
        "real-mocap": ["--markers", max((DATA / "horse_mocap/raw").glob("*trot*.csv"))],
        "real-phone": ["--keypoints", DATA / "horse_pose/clips/trot_side.truth.csv", "--fps", "30"],
    }
    return {name: ("nothing(1)", list(map(str, options))) for name, options in cases.items()}


def fit(source, options, folder, compiled):
    """The cost of one run, and its errors."""
    shutil.rmtree(folder / "out", ignore_errors=True)
    os.environ.update(PYTHONPATH=str(source), NUMBA_CACHE_DIR=str(compiled))
    cost = measure(["-m", "motionrec", "fit", *options, "--out", "out"], folder)
    metrics = json.loads((folder / "out/fit.json").read_text(encoding="utf-8"))["metrics"]
    return cost, ", ".join(form.format(metrics[name]) for name, form in FIGURES.items() if name in metrics)


def compare(sources, cases, repeats, scratch):
    for name, (inputs, options) in cases.items():
        folder = scratch / inputs
        if not folder.exists():
            folder.mkdir()
            os.environ["PYTHONPATH"] = str(sources[-1])
            os.environ["NUMBA_CACHE_DIR"] = str(scratch / "compiled-for-inputs")
            call("command_inputs", inputs, folder)
        turns = 1 if name == "first" else repeats
        runs = [[fit(own, options, folder, scratch / "compiled") for own in sources] for _ in range(turns)]
        times = []
        for title, own in zip(("other", "this"), zip(*runs, strict=True), strict=True):
            costs, figures = zip(*own, strict=True)
            wall, cpu = min(cost.wall for cost in costs), min(cost.cpu for cost in costs)
            times.append((wall, cpu))
            print(f"{name:12} {title:6} {wall:7.2f} {cpu:7.2f} {costs[0].megabytes:7.0f}  {figures[0]}")
        faster = [theirs / ours for theirs, ours in zip(*times, strict=True)]
        print(f"{name:12} {'ratio':6} {faster[0]:7.2f} {faster[1]:7.2f}", flush=True)


def main():
    words = [word for word in sys.argv[1:] if not word.startswith("--")]
    if not words or not Path(words[0], "motionrec").is_dir():
        print("Skipped: give the folder of another version's source.")
        return
    if os.environ.get("ATEN_CPU_CAPABILITY") == "avx2":
        os.environ.update(ONLY_AVX2)
    repeats = next((int(word.split("=")[1]) for word in sys.argv if word.startswith("--repeats=")), 3)
    cases = {
        name: case
        for name, case in (GENERATED | real_cases()).items()
        if name == "first" or name.startswith(tuple(words[1:]) or "")
        if not ("--usual" in sys.argv and name.endswith("x10"))
    }
    print(f"{'':19}  wall s   CPU s peak MB")
    with tempfile.TemporaryDirectory() as scratch:
        compare(
            [Path(words[0]).absolute(), Path(__file__).absolute().parents[1]], cases, repeats, Path(scratch)
        )


if __name__ == "__main__":
    main()
