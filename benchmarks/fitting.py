"""Fitting speed against per-frame Adam and pytorch3d's rasteriser, in CPU time on one thread.

Uses `horse_studio` under MOTIONREC_DATA, or else the generated sample. Without pytorch3d its lines are left
out. `--reference` also runs the reference solver on two frames, with each soft silhouette.
"""

import os
import sys
import time
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from motionrec.fitting.energy.soft_silhouette import SoftSilhouettes
from motionrec.fitting.energy.total import Energy
from motionrec.fitting.fit import Fitter
from motionrec.fitting.inputs import load
from motionrec.fitting.measuring import summarise
from motionrec.fitting.settings import Settings
from motionrec.fitting.state import joined
from motionrec.io.horses.trials import Trial, find_trials
from motionrec.report.fit_viewer import fit_viewer
from motionrec.samples.studio import generate_studio


def timed(function, *arguments):
    began = time.process_time()
    value = function(*arguments)
    return value, time.process_time() - began


def read_studio():
    folder = Path(os.environ.get("MOTIONREC_DATA", "")) / "horse_studio"
    print(f"Data: {folder.name if folder.is_dir() else 'the generated sample'}")
    return (
        load(*find_trials(folder).values()).observations
        if folder.is_dir()
        else generate_studio().observations
    )


def our_speed(title, observations):
    """Returns the fitter, its shape and the seconds a frame, without and with the shape."""
    Fitter(observations).run()  # Compiles, or loads what was compiled.
    fitter, starting = timed(Fitter, observations)
    shape, shaping = timed(fitter.fit_shape)
    _, moving = timed(lambda: [fitter.fit_window(window, shape) for window in fitter.windows()])
    costs = np.array([moving, starting + shaping + moving]) / observations.frames
    print(
        f"{title}, {observations.frames} frames: "
        f"{1 / costs[0]:.0f} a second; {1 / costs[1]:.0f} with the shape"
    )
    return fitter, shape, costs


def compare_solvers(fitter, shape, frames, **reference):
    """Both fit the same frames one by one, from the same start and shape. Returns the reference's seconds."""
    default = fitter.settings
    for title, changes in (("Levenberg-Marquardt", {}), ("reference", reference)):
        fitter.settings = replace(default, smoothing=0, **changes)
        states, seconds = timed(lambda: [fitter.fit_window(range(f, f + 1), shape) for f in frames])
        energy = Energy(fitter.individual, fitter.observed.select(np.array(frames)), default)
        metrics = summarise(energy, joined(states), fitter.observations).metrics()
        figures = [f"{name} {metrics[name]:.3f}" for name in ("error_mm", "iou") if name in metrics]
        print(f"  {title}, single frames: {seconds / len(frames):.2f} s a frame, {', '.join(figures)}")
    fitter.settings = default
    return seconds / len(frames)


def pytorch3d_pass(fitter, shape):
    energy = Energy(fitter.individual, fitter.scene.select(np.array([0])), Settings("pytorch3d"))
    state, soft = fitter.fit_window(range(1), shape), SoftSilhouettes(energy)
    return min(timed(soft.gradients, state)[1] for _ in range(3))


def viewer_sizes():
    """The 3D view's share of the report, for a fit that is repeated with new noise."""
    files = sorted(Path(os.environ.get("MOTIONREC_DATA", "")).glob("horse_mocap/raw/*trot*.csv"))
    observed = (
        load(Trial(files[0])).observations if files else replace(generate_studio().observations, views=[])
    )
    result, random = Fitter(observed).run(), np.random.default_rng(0)
    for frames in (600, 6000, 240_000):
        rows = np.arange(frames) % observed.frames
        long = {name: getattr(result.fit, name)[rows] for name in ("poses", "trans", "joints", "flags")}
        long["poses"] += random.normal(0, 0.001, long["poses"].shape)
        positions = observed.markers.positions[rows]
        markers = replace(observed.markers, positions=positions + random.normal(0, 0.0005, positions.shape))
        viewer = fit_viewer(result.body, replace(result.fit, **long), markers, {})
        print(f"3D view of {frames} frames: {len(viewer.scene) / 1e6:.2f} MB, one frame in {viewer.step}")


def main():
    torch.set_num_threads(1)
    threadpool_limits(1)
    torch.optim.Adam([torch.zeros(1)]).step()  # Its first use imports for seconds.
    studio = read_studio()
    fitter, shape, costs = our_speed("Markers", replace(studio, views=[]))
    ratios = compare_solvers(fitter, shape, [20, 70], solver="adam") / costs
    print(f"  {ratios[0]:.0f} times per-frame Adam; {ratios[1]:.0f} with the shape")
    longer = replace(
        studio.markers, positions=np.concatenate([studio.markers.positions[::d] for d in (1, -1)] * 5)
    )
    our_speed("Markers", replace(studio, views=[], markers=longer, frames=len(longer)))

    side = [view for view in studio.views if view.camera.name == "side"]
    fitter, shape, costs = our_speed(
        "Keypoints and one silhouette", replace(studio, markers=None, views=side)
    )
    _, seconds = timed(lambda: Fitter(replace(studio, markers=None, views=side)).run())
    print(f"  the whole fit, with its ground: {studio.frames / seconds:.0f} a second")
    if find_spec("pytorch3d"):
        seconds = pytorch3d_pass(fitter, shape)
        shares = seconds / costs
        print(f"  one pytorch3d pass: {seconds:.2f} s")
        print(f"  a frame costs 1/{shares[0]:.0f} of it; 1/{shares[1]:.0f} with the shape")
    for silhouette in ["softras", *["pytorch3d"] * bool(find_spec("pytorch3d"))] * (
        "--reference" in sys.argv
    ):
        print(f"  with {silhouette}:")
        compare_solvers(fitter, shape, [20, 70], silhouette=silhouette)
    viewer_sizes()


if __name__ == "__main__":
    main()
