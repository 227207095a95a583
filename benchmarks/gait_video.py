"""Millimetres from a video alone.

    MOTIONREC_DATA=... python benchmarks/gait_video.py [speed] [real] [rendered[=FIRST:END[=WIDTHxHEIGHT]]]

`rendered` films generated horses that move as real ones did; seeds below 300 were looked at during design.
`real` changes the picture of a real trot by known amounts. No real horse was measured against motion capture.
"""

import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from commands import call, measure
from lameness_data import exit_without_real_data, real_data
from tracking import write_full_hd
from trot_videos import write_trial

import motionrec
from motionrec.body.joints import LIMBS
from motionrec.gait import signals
from motionrec.gait.analysis import analyse, analyse_recording
from motionrec.gait.asymmetry import measure_part
from motionrec.gait.camera.shake import GroundMotion
from motionrec.gait.trajectories import PARTS, trajectories_of
from motionrec.gait.video.midline import measure_midline
from motionrec.io.video.reader import open_video, write_video
from motionrec.workflows.gait import POSES_PER_SECOND

np.set_printoptions(precision=1, suppress=True, linewidth=150, sign=" ")
TROT_SIDE_HEIGHT = 1.65  # assumed


def diffs(analysis, field="mean"):
    """MinDiff and MaxDiff of the head, the withers and the pelvis."""
    measures = [(part, measure) for part in PARTS for measure in ("min_diff", "max_diff")]
    return np.array([getattr(analysis.millimetres(*measure), field) for measure in measures])


def from_video(path, height):
    """The analysis that `motionrec gait` makes, and the tracker's own keypoints."""
    video = open_video(path)
    horse = motionrec.track(video, rate=POSES_PER_SECOND)
    return analyse_recording(measure_midline(video, horse.keypoints, horse.masks), height), horse.keypoints


def true_diffs(paths, strides, part):
    """Measures x strides, over the true floor. `analyse` infers one from the hooves, which can err."""
    motion = measure_part(paths, strides, part, GroundMotion.still(len(paths.known)), None)
    return np.array([motion.min_diff, motion.max_diff])


def errors_of(found, true, markers):
    """By what the truth is taken to be. The first is the one that counts."""
    paths, same = trajectories_of(markers), np.full((len(PARTS), 2), np.nan)
    for part, motion in found.parts.items():
        own = true_diffs(paths, found.strides, part)
        same[PARTS.index(part)] = signals.mean_of_known([motion.min_diff, motion.max_diff] - own, 1)
    whole = np.vstack([true_diffs(paths, true.strides, part) for part in PARTS])
    return {
        "the whole trial": diffs(found) - signals.mean_of_known(whole, 1),
        "the same strides": same.ravel(),
        "the markers' report": diffs(found) - diffs(true),
    }


def rendered(scratch, seeds="300:372", size="640x400"):
    errors, outcomes, covered, coarse = defaultdict(list), defaultdict(list), [], []
    for seed in range(*map(int, seeds.split(":"))):
        path = scratch / f"{seed}.mp4"
        view, limb, markers = write_trial(path, seed, tuple(map(int, size.split("x"))))
        span = np.quantile(markers["withers"][:, 2], 0.9) - np.quantile(markers["left_fore_hoof"][:, 2], 0.2)
        true, (found, tracked) = analyse(markers), from_video(path, span / 0.97)
        for against, error in (own := errors_of(found, true, markers)).items():
            errors[view, against].append(error)
            errors["all", against].append(error)
        error = own["the whole trial"]
        outcomes[view].append((limb, true.finding.limb, found.finding.limb, found.judged))
        covered += list((np.abs(error) < diffs(found, "margin"))[np.isfinite(error)])
        if view == "side":
            coarse.append(diffs(analyse(tracked, height=span / 0.97)) - diffs(found) + error)
        print(seed, view, *outcomes[view][-1], found.gait, found.sides.state, error, flush=True)
    for (view, against), rows in sorted(errors.items()):
        rows = np.ma.masked_invalid(np.abs(rows))
        by_part = rows.reshape(len(rows), len(PARTS), 2).mean(2)
        print(
            f"{view}, against {against}: {rows.mean():.2f} mm;",
            f"by part {by_part.mean(0).filled(np.nan)} in {by_part.count(0)} trials",
        )
    for view, trials in outcomes.items():
        lame, by_markers, by_video, judged = map(np.array, zip(*trials, strict=True))
        wrong = [np.sum(named.astype(bool) & (named != lame)) for named in (by_video, by_markers)]
        print(f"{view}: {judged.sum()} of {len(trials)} judged. Wrong limbs, video and 3D points:", *wrong)
        for end, limbs in (("fore", LIMBS[:2]), ("hind", LIMBS[2:])):
            own = np.isin(lame, limbs)
            right = [np.sum(own & (named == lame)) for named in (by_video, by_markers)]
            print(f"  {own.sum()} lame {end}limbs. Named from the video and from the 3D points:", *right)
    print(f"Intervals that hold the truth: {np.mean(covered):.0%} of {len(covered)}.")
    print("Error of the tracker's keypoints alone, from the side:", np.nanmean(np.abs(coarse), 0))


def real(scratch):
    path = real_data() / "horse_pose/clips/trot_side.mp4"
    labels = motionrec.read_points(path.with_suffix(".truth.csv"))
    labelled, (plain, _) = analyse(labels, height=TROT_SIDE_HEIGHT), from_video(path, TROT_SIDE_HEIGHT)
    for name, analysis in (("labels", labelled), ("video", plain)):
        print(f"{name}: {analysis.finding.limb}", diffs(analysis), "+-", diffs(analysis, "margin"))
    video, points = open_video(path), signals.fill_gaps(labels.positions)
    croup = signals.low_pass(points[:, labels.names.index("croup")], 5)
    hooves = points[:, [index for index, name in enumerate(labels.names) if "hoof" in name], 1].mean(1)
    per_mm = signals.smooth_trend(hooves - croup[:, 1], 25) / (0.93 * 1000 * TROT_SIDE_HEIGHT)
    # The phase is 0 at right hind mid-stance, and is shifted to where the pelvis is lowest.
    bout = labelled.strides[0].bout
    phases = np.arange(-1, len(bout.mid_stances) + 1)
    turn = np.pi * (np.interp(np.arange(len(points)), bout.frames_at(phases), phases) + bout.right_first)
    wave = np.cos(turn - np.angle(labelled.parts["pelvis"].bounce) / 2)
    x, y = np.meshgrid(np.arange(video.width, dtype=np.float32), np.arange(video.height, dtype=np.float32))

    def lifted(frame, image):  # by 20 mm of MinDiff, over the hindquarters only
        reach = np.hypot(x - croup[frame, 0], (y - croup[frame, 1]) * 1.3) / (1000 * per_mm[frame])
        lift = 10 * per_mm[frame] * wave[frame] * np.clip((0.6 - reach) / 0.3, 0, 1)
        return cv2.remap(image, x, (y + lift).astype(np.float32), cv2.INTER_CUBIC, None, cv2.BORDER_REFLECT)

    def shaken(frame, image):  # by as much
        lift = np.float32(10 * per_mm[frame] * wave[frame])
        return cv2.remap(image, x, y + lift, cv2.INTER_CUBIC, None, cv2.BORDER_REFLECT)

    changes = {
        "lifted": (lifted, 1),
        "shaken": (shaken, 1),
        "mirrored": (lambda _, image: image[:, ::-1].copy(), -1),
    }
    for name, (change, sign) in changes.items():
        with write_video(scratch / f"{name}.mp4", (video.width, video.height), video.fps) as writer:
            for frame, image in enumerate(video.frames()):
                writer.write(change(frame, image))
        analysis, _ = from_video(scratch / f"{name}.mp4", TROT_SIDE_HEIGHT)
        print(f"{name}: {analysis.finding.limb}, differs by", sign * diffs(analysis) - diffs(plain))


def full_hd(seconds):
    """A real trot, repeated, at 60 frames a second."""
    images = open_video(real_data() / "horse_pose/clips/trot_side.mp4").frames()
    write_full_hd(f"{seconds}.mp4", [image for image in images for _ in range(2)], seconds)


def speed(scratch):
    """The whole command on 1080p at 60 frames a second, against HRNet-W32 alone on each frame."""
    call("tracking", "hrnet('perf_counter')", scratch)
    peer = 60 * float((scratch / "value").read_text())
    for seconds in (10, 100):
        call("gait_video", f"full_hd({seconds})", scratch)
        command = ["gait", f"{seconds}.mp4", "--height", str(TROT_SIDE_HEIGHT), "--out", f"report-{seconds}"]
        cost = measure(["-m", "motionrec", *command], scratch)
        print(f"{seconds} s: {cost}, {peer * seconds / cost.wall:.1f} times as fast as HRNet-W32", flush=True)


if __name__ == "__main__":
    exit_without_real_data()
    with tempfile.TemporaryDirectory() as folder:
        for name, *options in (part.split("=") for part in sys.argv[1:] or ["speed", "real", "rendered"]):
            {"real": real, "rendered": rendered, "speed": speed}[name](Path(folder), *options)
