"""Videos of rendered horses that move as real ones did, filmed by hand, with their true asymmetry."""

from dataclasses import replace

import numpy as np
from lameness_data import lameness, symmetric, trots, with_asymmetry
from scipy.spatial.transform import Rotation

from motionrec.body.joints import JOINT, LIMBS
from motionrec.body.model import Motion
from motionrec.fitting.fit import fit_markers
from motionrec.gait import signals
from motionrec.samples.trot_video import film_by_hand

FPS, SECONDS = 30, 8
VIEWS = ("side", "rear", "front")
CASES = ("sound", "sound", *LIMBS)
PELVIC_ROLL = np.radians(4)


def real_motion(markers, random):
    """The built-in horse, in a build of its own, fitted to the markers. Its pelvis rolls once a stride."""
    markers = markers[: round(SECONDS * markers.fps) : round(markers.fps / FPS)]
    positions = signals.fill_gaps(markers.positions)
    positions[..., 0] += (3 - np.polyfit(markers.times, positions[:, 1, 0], 1)[0]) * markers.times[:, None]
    positions -= [*positions[:, 1, :2].mean(0), np.quantile(positions[:, 3:, 2], 0.2) - 0.04]
    fit = fit_markers(replace(markers, positions=positions))
    lifted = signals.low_pass(positions[:, 5, 2] - positions[:, 6, 2], FPS / 2.2)
    roll = Rotation.from_rotvec(np.outer(PELVIC_ROLL * lifted / (2**0.5 * lifted.std()), [-1, 0, 0]))
    poses = fit.poses.reshape(len(positions), -1, 3).astype(float)
    poses[:, 0] = (Rotation.from_rotvec(poses[:, 0]) * roll).as_rotvec()
    for child in (JOINT[name] for name in ("Spine", "LBLeg1", "RBLeg1")):
        poses[:, child] = (roll.inv() * Rotation.from_rotvec(poses[:, child])).as_rotvec()
    betas = fit.betas + random.normal(0, 0.3, len(fit.betas))
    return Motion(betas, poses.reshape(len(poses), -1), fit.trans, FPS)


def write_trial(path, seed, size=(640, 400)):
    """Write one video, and return its view, lame limb and true landmarks. Every 18 seeds are balanced."""
    random, recordings = np.random.default_rng([13, seed]), list(trots().values())
    limb, view = CASES[seed // len(VIEWS) % len(CASES)], VIEWS[seed % len(VIEWS)]
    markers = with_asymmetry(
        symmetric(recordings[random.integers(len(recordings))]), lameness(limb, random, 0)
    )
    # Training draws its scenes from other seeds.
    return view, limb, film_by_hand(path, real_motion(markers, random), view, 1_000_000 + seed, size)[0]
