"""Choosing the decoder's settings on validation videos."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from functools import cache
from typing import Any

from motionrec.core.errors import InputError
from motionrec.core.tubes import Detections, VideoTubes
from motionrec.tubes.decoder import ActionClass, ClassDecoding, Decoder
from motionrec.tubes.metrics import liris_f1, video_map

# Chance moves a few dozen validation tubes by this much, so a smaller gain does not count.
MIN_SHARED_GAIN, MIN_CLASS_GAIN = 0.01, 0.04
PER_CLASS = ("contrast", "threshold", "switch_cost")
_SCORES = ("threshold", "min_score", "empty_score")  # the only settings that may be negative


def candidates(choices: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Each setting is one value, or a list to choose from whose first is the starting point."""
    options = {name: list(value) if isinstance(value, list) else [value] for name, value in choices.items()}
    for name, values in options.items():
        if not values or not all(_is_valid(name, value) for value in values):
            remedy = "See docs/tubes.md for the settings."
            raise InputError(f"decoder.{name} cannot be {choices[name]!r}", remedy=remedy)
    return options


def _is_valid(name: str, value: Any) -> bool:
    kind: Any = next((field.type for field in fields(Decoder) if field.name == name), ())
    if not (isinstance(value, kind) or (type(value) is int and isinstance(0.0, kind))):
        return False
    return value is None or name in _SCORES or value >= (name == "top_scores")


def quality(found: Sequence[VideoTubes], truth: Sequence[VideoTubes]) -> float:
    """mAP rewards ranking and tight tubes; F1 makes sure that what is listed is worth reading."""
    return (3 * video_map(found, truth, [0.1, 0.2, 0.3, 0.4, 0.5]) + liris_f1(found, truth)) / 4


class Tuner:
    """Coordinate ascent over the candidates. With no true tube to go by, the first of each stands."""

    def __init__(
        self,
        choices: Mapping[str, Any],
        videos: Sequence[tuple[Detections, VideoTubes]],
        decoding: ClassDecoding,
    ) -> None:
        self._options, self._decoding = candidates(choices), decoding
        self._videos = [(replace(detections, shapes=None), truth) for detections, truth in videos]
        self._labels = {tube.label for _, truth in videos for tube in truth.tubes}
        self._quality = cache(self._measure)

    def shared(self, classes: Sequence[ActionClass]) -> list[ActionClass]:
        """The same settings for every class."""
        seen = [(index, action) for index, action in enumerate(classes) if action.label in self._labels]

        def mean_quality(settings: Decoder) -> float:
            return sum(
                self._quality(index, replace(action, decoder=settings)) for index, action in seen
            ) / max(len(seen), 1)

        start = Decoder(**{name: values[0] for name, values in self._options.items()})
        best = self._ascend(start, list(self._options), mean_quality, MIN_SHARED_GAIN)
        return [replace(action, decoder=best) for action in classes]

    def each(self, classes: Sequence[ActionClass]) -> list[ActionClass]:
        """Each class's own departures, in the settings that depend most on the kind of action."""

        def tuned(index: int, action: ActionClass) -> ActionClass:
            def own_quality(settings: Decoder) -> float:
                return self._quality(index, replace(action, decoder=settings))

            names = [name for name in PER_CLASS if name in self._options and action.label in self._labels]
            return replace(action, decoder=self._ascend(action.decoder, names, own_quality, MIN_CLASS_GAIN))

        return [tuned(index, action) for index, action in enumerate(classes)]

    def _ascend(
        self, best: Decoder, names: Sequence[str], measure: Callable[[Decoder], float], gain: float
    ) -> Decoder:
        for name in [*names, *names]:
            rival = max((replace(best, **{name: value}) for value in self._options[name]), key=measure)
            if measure(rival) > measure(best) + gain:
                best = rival
        return best

    def _measure(self, index: int, action: ActionClass) -> float:
        found = [
            replace(video, tubes=self._decoding(scored, video, index, action))
            for scored, video in self._videos
        ]
        truth = [
            replace(video, tubes=[tube for tube in video.tubes if tube.label == action.label])
            for _, video in self._videos
        ]
        return quality(found, truth)
