"""Fitting the linear models that follow the networks: SVMs and box regression, or the actor classifier."""

import copy
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from rich.progress import track

from motionrec.runtime.precision import autocast
from motionrec.training.run import Run
from motionrec.training.tubes.batches import StepSampler
from motionrec.training.tubes.clip_store import ClipStore
from motionrec.tubes.networks.actor_classifier import Part, describe
from motionrec.tubes.networks.dense import DenseNetwork, peaks
from motionrec.tubes.networks.detector import DenseDetector
from motionrec.tubes.networks.losses import DenseTargets, box_overlaps
from motionrec.tubes.networks.region_detector import RegionDetector
from motionrec.tubes.networks.streams import Images, Motions
from motionrec.tubes.networks.svm import Svm, train_ridge, train_svm
from motionrec.tubes.proposals.region_sampling import Matched, Sampling, candidates, draw, match

_BATCH = 8
_RIDGE = 5e-4  # for each box
_SPARE_PEAKS = 2  # of a frame, beyond its actors
_MIN_HEIGHT = 0.1
_POSITIVE_OVERLAP = 0.5
_NEGATIVE_OVERLAP = 0.3


@torch.no_grad()
def fit_classifier(
    run: Run, detector: DenseDetector, batches: Iterable[tuple[Images, Motions, DenseTargets]], boxes: int
) -> None:
    """Fit on `boxes` true and found boxes, or on as many as `batches` hold.

    The weights are drawn towards those that the classifier already has, so that it keeps what it has learnt.
    """
    classifier = detector.classifier
    assert classifier
    prepared = copy.deepcopy(detector)  # so that it gives the features that detection will
    prepared.prepare(run.device)
    examples = []
    count = 0
    with run.console.status("Fitting the actor classifier"):
        for batch in batches:
            examples.append(_actor_examples(prepared.network, *batch))
            count += len(examples[-1][0])
            if count * run.processes >= boxes:
                break
        wanted, *parts = (torch.cat(column) for column in zip(*run.gather(examples), strict=True))
        examples.clear()
        if not len(wanted):
            return
        linear = classifier.cpu().linear
        features = classifier.features(parts, set_means=not linear.weight.any())
        parts.clear()
        weights, bias = train_ridge(
            features.numpy(), (wanted - linear(features)).numpy(), _RIDGE * len(wanted)
        )
        linear.weight.add_(torch.from_numpy(weights))
        linear.bias.add_(torch.from_numpy(bias))
        classifier.to(run.device)


def _actor_examples(
    network: DenseNetwork, images: Images, motions: Motions, targets: DenseTargets
) -> list[Part]:
    """The right answers for the boxes that are clearly actors or clearly none, and then their parts."""
    true, labels = targets.boxes, targets.labels
    with autocast(images.device):
        maps = network(images, motions)
    found, heights, _ = peaks(maps, true.shape[1] + _SPARE_PEAKS, _MIN_HEIGHT)
    boxes = torch.cat([true, found], dim=1)
    overlaps = box_overlaps(boxes[:, :, None], true[:, None])[0]
    by_class = (overlaps[..., None] * labels[:, None]).amax(dim=2)
    wanted = torch.cat([by_class.amax(-1, True) < _NEGATIVE_OVERLAP, by_class > _POSITIVE_OVERLAP], dim=-1)
    used = torch.cat([labels.any(dim=-1), heights > _MIN_HEIGHT], dim=1) & wanted.any(dim=-1)
    rows = used.nonzero(as_tuple=True)
    return [column[rows].float().cpu() for column in (wanted, *describe(maps.levels, maps.flow, boxes))]


def fit_region_models(
    run: Run, detector: RegionDetector, stores: Sequence[ClipStore], sampling: Sampling, svm: Svm
) -> None:
    chosen = StepSampler(stores).at((np.arange(svm.frames) + 0.5) / svm.frames)
    starts = run.shard(range(0, len(chosen), _BATCH))
    quiet = not run.config.trainer.enable_progress_bar
    described = run.gather(
        [
            _examples(
                detector,
                chosen[start : start + _BATCH],
                sampling,
                svm,
                np.random.default_rng([run.config.seed, start]),
            )
            for start in track(starts, "Region features", console=run.console, disable=quiet)
        ]
    )
    features = np.concatenate([own for own, _ in described])
    matches = [found for _, batch in described for found in batch]
    overlaps = np.concatenate([found.overlaps for found in matches])
    offsets = np.concatenate([found.offsets for found in matches])

    def one_against_rest(own: np.ndarray) -> tuple[np.ndarray, float]:
        return train_svm(features, own > svm.positive_overlap, own < svm.negative_overlap, svm)

    # LIBLINEAR has one random generator for all threads, so the classes take turns.
    planes = [one_against_rest(own) for own in track(overlaps.T, "SVMs", console=run.console, disable=quiet)]
    near = overlaps.max(axis=1) > sampling.near_overlap
    regression = train_ridge(features[near], offsets[near], svm.ridge)
    for layer, (weights, bias) in (
        (detector.svm, zip(*planes, strict=True)),
        (detector.regression, regression),
    ):
        layer.load_state_dict(
            {"weight": torch.tensor(np.array(weights)), "bias": torch.tensor(np.array(bias))}
        )


@torch.inference_mode()
def _examples(
    detector: RegionDetector,
    chosen: Sequence[tuple[ClipStore, int]],
    sampling: Sampling,
    svm: Svm,
    rng: np.random.Generator,
) -> tuple[np.ndarray, list[Matched]]:
    features = []
    matches = []
    for size in dict.fromkeys(store.size for store, _ in chosen):
        alike = [(store, index) for store, index in chosen if store.size == size]
        batch = [
            (store.step(index), np.stack(store.motions(index, detector.context))) for store, index in alike
        ]
        steps = [step for step, _ in batch]
        with autocast(detector.device):
            frames = detector.network.encode(*detector.tensors(batch))
            found = []
            for (store, index), step, own in zip(alike, steps, detector.propose(steps, frames), strict=True):
                pools = [detector.proposals.search.boxes(step), own][: 1 + svm.own_proposals]
                proposals = np.concatenate(
                    [pool[draw(np.ones(len(pool)), svm.regions_per_frame, rng)] for pool in pools]
                )
                actors = store.truth.around(index, sampling.idle_steps)
                found.append(
                    match(candidates(proposals, actors, sampling.jitter // 2, rng), store.truth.at(index))
                )
            features.append(detector.features(frames, [own.boxes for own in found]).cpu().numpy())
        matches += found
    return np.concatenate(features), matches
