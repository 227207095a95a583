"""Undoing exchanged left and right labels, to which the model would be fitted with its legs crossed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from jaxtyping import Bool, Float

from motionrec.fitting.energy.total import Energy
from motionrec.fitting.init.start import cheapest_path
from motionrec.fitting.scene import PointTracks, Scene
from motionrec.fitting.state import State

LIMB_PARTS = {
    "fore": ("scapula", "shoulder", "elbow", "carpus", "fore_fetlock", "fore_hoof", "fore_toe", "fore_heel"),
    "hind": ("tuber_coxae", "hip", "stifle", "hock", "hind_fetlock", "hind_hoof", "hind_toe", "hind_heel"),
}
_ALL_PARTS = (*LIMB_PARTS["fore"], *LIMB_PARTS["hind"])
CROSSED = 0.03
"""Metres by which a left point must lie to the right of its twin to count as crossed."""
CROSSING_COST, JUMP_COST, EXCHANGE_COST = 10.0, 3.0, 0.3
"""For a metre of crossing through a second; for a metre that an exchange makes markers jump; for each."""
MISPLACED = 0.04
"""The share of the animal's extent by which exchanging two keypoints must help, for a frame to tell."""


def with_marker_sides(scene: Scene, start: State) -> tuple[Scene, list[str]]:
    """Exchange two markers wherever the left one runs on the right. Returns what was done, too.

    Legs do cross in lateral work, but briefly and smoothly. Exchanged labels last, and begin with a jump.
    """
    if not (markers := scene.markers):
        return scene, []
    leftwards = start.leftwards()
    done = []
    pairs = list(_pairs(scene, markers))
    for pair in pairs:
        if (frames := _exchanged_frames(markers, pair, leftwards, scene.fps)).any():
            markers = _exchanged(markers, pair, frames)
            done.append(f"{_names(scene, markers, pair)} on {frames.sum()} of {scene.frames} frames")
    if len(done) == len(pairs) > 1:
        done.append("that is every pair, so the axes may be left-handed instead, and the fit a mirror image")
    return replace(scene, markers=markers), done


def with_whole_limbs(scene: Scene) -> tuple[Scene, list[str]]:
    """Exchange two keypoints that follow each other's limb, as a hoof beneath the other side's fetlock."""
    exchanges = []
    for index, view in enumerate(scene.views):
        for parts in LIMB_PARTS.values():
            if not (tracks := view.tracks) or not (chain := list(_pairs(scene, tracks, parts[3:]))):
                continue
            flipped = [False]
            for upper, lower in pairwise(chain):
                above = np.where(tracks.weights[:, upper, None] > 0, tracks.positions[:, upper], np.nan)
                flipped.append(flipped[-1] != _misplaced(tracks, lower, above))
            right = 2 * sum(flipped) > len(flipped)  # The majority, or else the top of the limb.
            exchanges += [(index, pair) for pair, own in zip(chain, flipped, strict=True) if own != right]
    return _with_exchanges(scene, exchanges)


def with_agreeing_cameras(scene: Scene, energy: Energy, state: State) -> tuple[Scene, list[str]]:
    """Exchange keypoints that a trial fit in 3D, `state` on the frames of `energy`, finds on the other limb.

    If there are none, limbs that stay crossed have the same wrong labels in every camera.
    """
    points = energy.model.skin(energy.skeleton(state), energy.individual.at_all(state.shape))
    exchanges = []
    for index, view in enumerate(energy.scene.views):
        if tracks := view.tracks:
            pixels = view.camera.project(points[:, tracks.correspondences])
            exchanges += [(index, p) for p in _pairs(scene, tracks) if _misplaced(tracks, p, pixels[:, p])]
    for end in () if exchanges or scene.markers else crossed_ends(energy, state):
        for index, view in enumerate(scene.views):
            exchanges += (
                [(index, p) for p in _pairs(scene, view.tracks, LIMB_PARTS[end])] if view.tracks else []
            )
    return _with_exchanges(scene, exchanges)


def crossed_ends(energy: Energy, state: State) -> list[str]:
    """Of `fore` and `hind`, those whose fitted hooves are crossed on most frames."""
    names = [f"{side}_{end}_hoof" for end in LIMB_PARTS for side in ("left", "right")]
    if not {*names} <= {*energy.model.landmark_names}:
        return []
    hooves = energy.model.skin(energy.skeleton(state), energy.model.landmarks(names))
    gaps = ((hooves[:, ::2] - hooves[:, 1::2]) * state.leftwards()[:, None]).sum(-1)
    return [end for end, share in zip(LIMB_PARTS, (gaps < -CROSSED).mean(0), strict=True) if share > 0.75]


def _with_exchanges(scene: Scene, exchanges: list[tuple[int, list[int]]]) -> tuple[Scene, list[str]]:
    views = list(scene.views)
    done = []
    for index, pair in exchanges:
        tracks = views[index].tracks
        assert tracks
        views[index] = replace(views[index], tracks=_exchanged(tracks, pair, np.ones(scene.frames, bool)))
        done.append(f"{_names(scene, tracks, pair)} in camera {views[index].camera.name}")
    return replace(scene, views=views), done


def _pairs(scene: Scene, tracks: PointTracks, parts: Sequence[str] = _ALL_PARTS) -> Iterator[list[int]]:
    """The left and the right track of each part that has both, under two names."""
    places = [scene.correspondences[index].place for index in tracks.correspondences]
    for part in parts:
        pair = [places.index(name) for name in (f"left_{part}", f"right_{part}") if name in places]
        if len({*tracks.columns[pair]}) == 2:
            yield pair


def _names(scene: Scene, tracks: PointTracks, pair: list[int]) -> str:
    return " and ".join(scene.correspondences[index].name for index in tracks.correspondences[pair])


def _exchanged(tracks: PointTracks, pair: list[int], frames: Bool[np.ndarray, " frames"]) -> PointTracks:
    order = np.tile(np.arange(len(tracks.columns)), (len(frames), 1))
    order[np.ix_(frames, np.array(pair))] = pair[::-1]
    rows = np.arange(len(frames))[:, None]
    return replace(tracks, positions=tracks.positions[rows, order], weights=tracks.weights[rows, order])


def _exchanged_frames(
    markers: PointTracks, pair: list[int], leftwards: Float[np.ndarray, "frames 3"], fps: float
) -> Bool[np.ndarray, " frames"]:
    both = np.flatnonzero((markers.weights[:, pair] > 0).all(1))
    points = markers.positions[:, pair][both]
    gaps = ((points[:, 0] - points[:, 1]) * leftwards[both]).sum(1).clip(-0.3, 0.3)
    costs = CROSSING_COST / fps * (np.outer(gaps + CROSSED, [-1, 1])).clip(0)
    if costs[:, 0].sum() <= EXCHANGE_COST:
        return np.zeros(len(leftwards), bool)
    costs[0, 1] += EXCHANGE_COST
    kept, turned = (
        np.linalg.norm(points[1:] - before, axis=-1).sum(1) for before in (points[:-1], points[:-1, ::-1])
    )
    jumps = (turned - kept).clip(0) * (np.diff(both) == 1)
    path = cheapest_path(costs, (EXCHANGE_COST + JUMP_COST * jumps)[:, None, None] * (1 - np.eye(2)))
    return np.interp(np.arange(len(leftwards)), both, path) > 0.5


def _misplaced(tracks: PointTracks, pair: list[int], expected: Float[np.ndarray, "frames 2 2"]) -> bool:
    """Whether exchanging brings two keypoints nearer to `expected` on nearly all the frames that tell."""
    seen = tracks.positions[:, pair]
    kept, turned = (np.linalg.norm(seen - own, axis=-1).mean(1) for own in (expected, expected[:, ::-1]))
    gains = (kept - turned)[(tracks.weights[:, pair] > 0).all(1)] / tracks.extent()
    return bool((gains > MISPLACED).sum() > max(4 * (gains < -MISPLACED).sum(), len(gains) / 5, 2))
