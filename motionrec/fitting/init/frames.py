"""Choosing among frames: those that the shape is taken from, and labels that are not believed."""

import warnings
from dataclasses import replace

import numpy as np
from scipy.cluster.vq import kmeans2

from motionrec.body.names import mirror_name
from motionrec.body.rotations import rotation_matrices
from motionrec.fitting.scene import PointTracks, Scene
from motionrec.fitting.state import State

MAX_CANDIDATES = 1000
SPIKE, DOUBLED = 0.025, 0.015
"""As shares of the animal's extent."""
_LOWER_LIMB = ("carpus", "hock", "fetlock", "hoof", "toe", "heel")


def representative_frames(scene: Scene, state: State, count: int) -> np.ndarray:
    """Of the frames that show most, those nearest to the centres of `count` k-means clusters."""
    shown = np.zeros(scene.frames) + sum(t.weights.mean(1) for t in scene.tracks)
    shown += sum(np.array([len(c) > 0 for c in s.masks.contours]) for s in scene.views if s.masks)
    frames = np.flatnonzero(shown >= 0.8 * np.quantile(shown[shown > 0], 0.75))
    frames = frames[:: -(-len(frames) // MAX_CANDIDATES)]
    if len(frames) <= count:
        return frames
    features = _postures(scene.select(frames), state.poses[frames, :3])
    with warnings.catch_warnings(action="ignore"):  # An animal that stands still leaves clusters empty.
        centres = kmeans2(
            features, features[np.linspace(0, len(frames) - 1, count).astype(int)], minit="matrix"
        )[0]
    return np.unique(frames[(np.square(features).sum(1) - 2 * centres @ features.T).argmin(1)])


def without_spikes(scene: Scene) -> Scene:
    """Drop points that are far from where the frames on both sides agree that they are."""
    views = [replace(view, tracks=view.tracks and _despiked(view.tracks)) for view in scene.views]
    return replace(scene, markers=scene.markers and _despiked(scene.markers), views=views)


def without_doubled_labels(scene: Scene) -> Scene:
    """Where a left and a right keypoint coincide, drop the less confident one.

    Trackers put both labels on one limb when the other is hidden. Where the limbs do cross, little is lost.
    """
    places = [str(correspondence.place) for correspondence in scene.correspondences]
    views = [replace(s, tracks=s.tracks and _undoubled(s.tracks, places)) for s in scene.views]
    return replace(scene, views=views)


def _undoubled(tracks: PointTracks, places: list[str]) -> PointTracks:
    names = [places[correspondence] for correspondence in tracks.correspondences]
    paired = [name.endswith(_LOWER_LIMB) and mirror_name(name) in names for name in names]
    twins = [names.index(mirror_name(name)) if paired[own] else own for own, name in enumerate(names)]
    together = (
        np.linalg.norm(tracks.positions - tracks.positions[:, twins], axis=-1) < DOUBLED * tracks.extent()
    )
    return replace(tracks, weights=tracks.weights * ~(together & (tracks.weights < tracks.weights[:, twins])))


def _despiked(tracks: PointTracks) -> PointTracks:
    seen = tracks.weights > 0
    positions = tracks.positions
    if len(seen) < 3 or not seen.any():
        return tracks
    jump = np.linalg.norm(positions[1:-1] - (positions[2:] + positions[:-2]) / 2, axis=-1)
    travel = np.linalg.norm(positions[2:] - positions[:-2], axis=-1)
    weights = tracks.weights.copy()
    weights[1:-1][seen[2:] & seen[:-2] & (jump > SPIKE * tracks.extent() + travel)] = 0
    return replace(tracks, weights=weights)


def _postures(scene: Scene, roots: np.ndarray) -> np.ndarray:
    """Each frame's observations, without where the animal is and how large it looks."""
    features = []
    for tracks in scene.tracks:
        seen = tracks.weights[..., None] > 0
        centred = tracks.positions - (tracks.positions * seen).sum(1, keepdims=True) / seen.sum(
            1, keepdims=True
        ).clip(1)
        if tracks is scene.markers:
            centred = centred @ rotation_matrices(roots)
        centred = centred * seen / np.linalg.norm(centred * seen, axis=(1, 2), keepdims=True).clip(1e-9)
        usual = centred.sum(0) / seen.sum(0).clip(1)
        features.append(np.where(seen, centred, usual).reshape(scene.frames, -1))
    if not features:
        masks = next(view.masks for view in scene.views if view.masks)
        corners = [np.concatenate(c)[:, 0] if c else np.zeros((1, 2)) for c in masks.contours]
        spreads = np.array(
            [np.quantile(c - c.mean(0), np.linspace(0, 1, 9), axis=0).ravel() for c in corners]
        )
        features.append(spreads / np.linalg.norm(spreads, axis=1, keepdims=True).clip(1e-9))
    return np.hstack(features).astype(float)
