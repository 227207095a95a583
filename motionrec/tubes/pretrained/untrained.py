"""Tube models that need no training: of phrases, and of actors alone."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral

from motionrec.core.errors import InputError
from motionrec.tubes.decoding.decoder import ActionClass, Decoder
from motionrec.tubes.model import TubeModel
from motionrec.tubes.pretrained.design import PretrainedDesign, PretrainedNetwork
from motionrec.tubes.pretrained.detectors import PhraseDetector, TrackDetector

Phrases = str | Sequence[str] | Mapping[str, str]
"""One phrase, several, or a dictionary from the tubes' labels to their phrases."""

_TRACKS = Decoder(
    overlap_weight=3.0,
    switch_cost=0.3,
    rival_classes=False,
    top_scores=None,
    threshold=0.3,
    min_score=0.6,
    empty_score=0.0,
    max_gap=2,
)
# An action that starts and ends inside a video pays for two switches, which a chance likeness seldom can.
_PHRASES = replace(_TRACKS, switch_cost=1.0, threshold=0.1, min_score=0.1, duplicate_overlap=0.5)
_USUAL_SECONDS = 6.0
_HIGHEST_LIMIT = 0.5


def chance_limit(seconds: float) -> float:
    """The score that a phrase's tube needs in a video this long.

    Chance likenesses grow with the length, and are e times as rare for each 0.1 of score.
    """
    return min(_PHRASES.min_score + 0.1 * math.log(max(seconds / _USUAL_SECONDS, 1)), _HIGHEST_LIMIT)


def untrained_model(find: Phrases | None, actor: str | None, max_actors: int | None) -> TubeModel:
    """Without phrases, its tubes are the actors' tracks."""
    if max_actors is not None and (find is None or not isinstance(max_actors, Integral) or max_actors < 1):
        remedy = "Give 1 or more, with --find. Without phrases, every actor is followed."
        raise InputError(f"max_actors is {max_actors}", remedy=remedy)
    network = PretrainedNetwork(
        "person" if actor is None else " ".join(str(actor).lower().split()), max_actors
    )
    if find is None:
        classes = [ActionClass(network.actor, decoder=_TRACKS)]
        return TubeModel(PretrainedDesign(network), TrackDetector(network), classes, classes)
    phrases = _by_label(find)
    classes = [ActionClass(label, decoder=_PHRASES) for label in phrases]
    return TubeModel(
        PretrainedDesign(network), PhraseDetector(network, [*phrases.values()]), classes, classes
    )


def _by_label(find: Phrases) -> Mapping[str, str]:
    """Phrases that differ only in case or spacing are one, as classes are in label files."""
    remedy = 'Name an action in English, as in --find "riding a bike".'
    given = list(find) if isinstance(find, Iterable) and not isinstance(find, str | bytes) else [find]
    for phrase in [*given, *(find.values() if isinstance(find, Mapping) else ())]:
        if not isinstance(phrase, str):
            raise InputError(f"the phrase {phrase!r} is not text", remedy=remedy)
    if not isinstance(find, Mapping):
        spelt: dict[str, str] = {}
        for phrase in given:
            words = " ".join(phrase.split())
            spelt.setdefault(words.casefold(), words)
        find = {words: words for words in spelt.values()}
    for phrase in find.values() or [""]:
        # X-CLIP knows only English, so another script would find nothing, as if the action were absent.
        if not re.search("[A-Za-z]", phrase):
            raise InputError(f"the phrase {phrase!r} has no words in English", remedy=remedy)
        if re.search(r"[\x00-\x08\x0e-\x1f\ud800-\udfff]", phrase):
            raise InputError(f"the phrase {phrase!r} holds characters that are not text", remedy=remedy)
    return find
