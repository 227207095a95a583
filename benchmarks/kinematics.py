"""Accuracy of the kinematics, and of telling circles from straight lines.

    python benchmarks/kinematics.py [generated] [heights] [circles] [gaits] [video]

All but `generated` need MOTIONREC_DATA.
"""

import sys
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import product

import numpy as np
from lameness_data import exit_without_real_data, real_data, trots, with_asymmetry

from motionrec.body.joints import LIMB_JOINTS, LIMBS
from motionrec.core.points import Markers
from motionrec.gait import signals
from motionrec.gait.analysis import analyse
from motionrec.gait.kinematics.angles import fit_angles, point_angles
from motionrec.gait.trajectories import trajectories_of
from motionrec.io.points.reader import read_markers, read_points
from motionrec.samples.filming import Filming, film
from motionrec.samples.steering import pan_from, steer

# Each joint's place in its limb's chain, and whether pitching the bone below it opens the angle.
BONES = {"elbow": (1, 1), "carpus": (2, -1), "fore_fetlock": (3, -1)}
BONES |= {"stifle": (1, -1), "hock": (2, 1), "hind_fetlock": (3, -1)}


def event_errors(contacts, stance):
    """Frames from each landing and lift-off to the nearest change in `stance`, which is frames x limbs."""
    errors = [[], []]
    for limb, (event, change) in product(range(4), enumerate((1, -1))):
        true = np.flatnonzero(np.diff(stance[:, limb].astype(int)) == change) + 0.5
        found = contacts[:, limb, event]
        errors[event] += [frame - true[np.abs(true - frame).argmin()] for frame in found[np.isfinite(found)]]
    return errors


def generated():
    """Eight horses at walk and trot, half of them on a treadmill, with 1 mm or 2 px (7 mm) of noise."""
    import torch

    from motionrec.body.gaits import Gait, generate_gait
    from motionrec.body.horse.anatomy import LANDMARKS
    from motionrec.body.load import load_model
    from motionrec.body.names import mirror_name
    from motionrec.fitting.fit import fit_markers

    model, random, errors = load_model(), np.random.default_rng(0), defaultdict(list)
    names = sorted({*LANDMARKS, *map(mirror_name, LANDMARKS)})
    names_on_horse = [name for name in names if name not in ("tail_middle", "tail_tip")]
    for kind, horse in product(("trot", "walk"), range(10, 18)):
        motion = generate_gait(model, Gait(kind, 8, 120, horse, unevenness=1))
        true = Markers(model.animate(motion, model.landmarks(names)).astype(float), names, 120)
        standing = model.animate(replace(motion, poses=0 * motion.poses), model.landmarks(names))
        at_rest = point_angles(trajectories_of(replace(true, positions=standing[:1].astype(float))))
        landings = np.flatnonzero(np.diff(motion.stance[:-5, 0].astype(int)) == 1) + 5
        length = np.diff(true["left_fore_toe"][landings, 0]).mean()
        fore, hind = (
            np.median(true[f"left_{end}_hoof"][motion.stance[:, limb], 0] % length)
            for end, limb in (("fore", 0), ("hind", 2))
        )
        overtrack = (hind - fore + length / 2) % length - length / 2
        belt = np.outer(true.times, [horse % 2 * np.ptp(motion.trans[:, 0]) / true.times[-1], 0, 0])
        noisy = true.positions - belt[:, None] + random.normal(0, 0.001, true.positions.shape)
        height = float(model.withers_height(torch.tensor(motion.betas)))
        camera = Filming(90 if horse % 2 else 270, noise=2, seed=horse)
        if horse < 12:
            fit = fit_markers(replace(true, positions=noisy)[:360:2, names_on_horse])
            centres = model.skeleton(*motion.tensors(model.template)).joints[:360:2].numpy()
            exact = fit_angles(
                replace(fit, joints=centres, landmarks=true[:360:2, fit.landmark_names].positions)
            )
            for name, angle in fit_angles(fit).items():
                if (joint := name.partition("_")[2]) in BONES:
                    errors["fit, 60 Hz", "each frame against the bones, °", joint].append(angle - exact[name])
        for source, step, analysis in [
            ("markers, 120 Hz", 1, analyse(replace(true, positions=noisy))),
            ("side camera, 30 Hz", 4, analyse(film(true[::4], camera, 1.5), height=height)),
        ]:
            found = analysis.kinematics
            ends = step * np.array([analysis.strides[0].start, analysis.strides[-1].end])
            speed = np.diff(signals.sample(motion.trans[:, 0], ends))[0] * 120 / np.diff(ends)[0]
            own = {
                "stride length, %": 100 * (found.estimate("stride_length_m").mean / length - 1),
                "speed, %": 100 * (found.estimate("speed_m_s").mean / speed - 1),
                "overtrack, mm": found.estimate("left_overtrack_mm").mean - 1000 * overtrack,
            }
            events = event_errors(step * found.contacts, motion.stance)
            own |= {
                f"{kind} {name}, frames": np.divide(one, step)
                for name, one in zip(("landing", "lift-off"), events, strict=True)
            }
            exact = point_angles(trajectories_of(true))
            for (joint, (bone, sign)), (right, side) in product(BONES.items(), enumerate(("left", "right"))):
                limb, name = right + 2 * (joint not in ("elbow", "carpus", "fore_fetlock")), f"{side}_{joint}"
                whole = np.isfinite(found.curves[name][:, 0] + found.contacts[:, limb, 0])
                periods = np.array([stride.end - stride.start for stride in analysis.strides])
                frames = step * (found.contacts[:, [limb], 0] + np.outer(periods, np.linspace(0, 1, 101)))
                pitch = np.degrees(motion.poses[:, 3 * LIMB_JOINTS[limb, bone] + 1])
                for truth, angle in (("the skin", exact[name]), ("the bones", at_rest[name] + sign * pitch)):
                    wrong = found.curves[name][whole] - signals.sample(angle, frames[whole])
                    errors[source, f"mean curve against {truth}, °", joint].append(wrong.mean(0))
            for measure, values in own.items():
                errors[source, measure, ""].append(np.ravel(values))
    for key, values in sorted(errors.items()):
        sizes = np.abs(np.concatenate(values))
        within = f", {np.mean(sizes <= 1):.1%} within 1" if "frames" in key[1] else ""
        print(*key, f"mean {sizes.mean():.2f}, worst {sizes.max():.2f}{within}")


def heights():
    """Real hooves' heights above their own level in mid-stance, at the contacts that were found."""
    found = defaultdict(list)
    for path in sorted(real_data().glob("horse_mocap/*/Horse*")):
        if "Horse1_M2_trot2" in path.name or not (analysis := analyse(markers := read_markers(path))).strides:
            continue
        for limb in range(len(LIMBS)):
            on, off = analysis.kinematics.contacts[:, limb].T
            phases = np.outer(off - on, np.linspace(0, 1, 11)) + on[:, None]
            during = 1000 * signals.sample_known(markers.positions[:, 3 + limb, 2], phases)
            floor = signals.mean_of_known(during[:, 5], 0)
            found[analysis.gait, "mm at landing"] += list(during[:, 0] - floor)
            found[analysis.gait, "mm at lift-off"] += list(during[:, -1] - floor)
            low = np.mean(1000 * markers.positions[:, 3 + limb, 2] - floor < 15)
            found[analysis.gait, "duty factor"].append(analysis.duty(LIMBS[limb]).mean)
            found[analysis.gait, "duty factor less the share of time below 15 mm"].append(
                analysis.duty(LIMBS[limb]).mean - low
            )
    for key, values in sorted(found.items()):
        print(*key, f"({len(values)}): 5%, 50%, 95% =", np.nanquantile(values, [0.05, 0.5, 0.95]).round(2))


def circles():
    """One real trot of each horse, made symmetric, and then given a sound horse's asymmetry on a circle."""
    counts, radii = defaultdict(Counter), []
    for name, markers in trots().items():
        if "M1_trot2" not in name or name.startswith("Horse1_"):
            continue
        own = analyse(markers)
        sizes = [[own.millimetres(part, m).mean for m in ("min_diff", "max_diff")] for part in own.parts]
        even = with_asymmetry(markers, -np.array(sizes) / 1000)
        courses = {"straight": steer(even, 1e6), "straight, then a turn": steer(even, 2, start=19, turn=180)}
        for radius in (5, -5, 10, -10):
            leaning = with_asymmetry(even, -np.sign(radius) * np.array([[0.01, 0], [0, 0], [0.02, 0]]))
            courses[f"{2 * abs(radius)} m circle, {'left' if radius > 0 else 'right'}"] = steer(
                leaning, radius
            )
        for course, moved in courses.items():
            middle = signals.mean_of_known(moved.positions, (0, 1))[:2]
            radius = int(course.split()[0]) / 2 * (1 if "left" in course else -1) if "circle" in course else 0
            places = {"behind": (-5, 0.3), "the side": (middle[0], -8)}
            if radius:
                track = signals.fill_gaps(moved.positions)[:, 3:, :2].mean(1)
                design = np.column_stack([2 * track, np.ones(len(track))])
                centre = np.linalg.lstsq(design, (track**2).sum(1))[0][:2]
                places = {"outside": centre + np.array([abs(radius) + 5, 0]), "the middle": centre}
            sources = {"markers": moved} | {f"from {k}": pan_from(moved, p) for k, p in places.items()}
            for source, points in sources.items():
                found = analyse(points, height=None if source == "markers" else 1.36)
                turned = ", turn left out" * ("turning" in found.left_out)
                counts[course, source][found.course.condition + turned, found.finding.limb] += 1
                if radius and source == "markers":
                    radii.append(100 * abs(found.course.radius / abs(radius) - 1))
    for key, count in counts.items():
        print(*key, dict(count), sep=": ")
    print(f"radius from markers: mean error {np.mean(radii):.1f}%, worst {np.max(radii):.1f}%")


def gaits():
    paths = [*real_data().glob("horse_pose/*/*.csv"), *real_data().glob("horse_video/*.h5")]
    found = {path.name: analyse(read_points(path)) for path in sorted(paths)}
    wrong = [name for name, analysis in found.items() if analysis.gait not in name]
    print(f"gait named rightly in {len(found) - len(wrong)} of {len(found)}", *wrong)
    print("courses:", Counter(analysis.course.condition for analysis in found.values()))


def video():
    """The labels have no elbow or stifle, so the withers and the croup stand in for them."""
    from motionrec.gait.analysis import analyse_recording
    from motionrec.gait.recordings import ReadOptions
    from motionrec.workflows.gait import open_recording

    clip = real_data() / "horse_pose/clips/trot_side.mp4"
    labels, recording = read_points(clip.with_suffix(".truth.csv")), open_recording(clip, ReadOptions())
    sources = [labels, recording.points]
    for joint, top, end in (("carpus", "withers", "fore"), ("hock", "croup", "hind")):
        for side in ("left", "right"):
            names = [top, f"{side}_{joint}", f"{side}_{end}_fetlock"]
            true, found = (np.diff(points[names].positions @ [1, 1j]) for points in sources)
            upper, cannon = np.angle(found / true, deg=True).T
            errors = [np.nanmean(np.abs(error)) for error in (cannon - upper, cannon)]
            print(
                f"{side} {joint}: mean error {errors[0]:.1f}°, of the cannon's direction {errors[1]:.1f}°;",
                f"constant offset {np.nanmedian(cannon - upper):.1f}°,",
                f"and without it {np.nanmean(np.abs(cannon - upper - np.nanmedian(cannon - upper))):.1f}°",
            )
    for analysis in (analyse(replace(labels, fps=30), height=1.65), analyse_recording(recording, 1.65)):
        found = analysis.kinematics
        print("each stride, m:", found.measures["stride_length_m"].round(2))
        shown = ["stride_length_m", "LF_duty_factor", "LF_protraction_deg", "left_carpus_range_deg"]
        print({name: round(found.estimate(name).mean, 2) for name in [*shown, "left_hock_range_deg"]})


if __name__ == "__main__":
    for name in sys.argv[1:] or ["generated", "heights", "circles", "gaits", "video"]:
        if name != "generated":
            exit_without_real_data()
        {run.__name__: run for run in (generated, heights, circles, gaits, video)}[name]()
