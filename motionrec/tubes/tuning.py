"""Choosing the decoder's settings on validation videos."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from functools import cache
from typing import Any

from motionrec.core.errors import InputError
from motionrec.core.tubes import Detections, VideoTubes
from motionrec.tubes.decoder import ActionClass, Decoder, decode
from motionrec.tubes.metrics import liris_f1, video_map

# A few dozen validation tubes move by this much through chance, so a smaller gain does not count.
MIN_GAIN = 0.005


def candidates(choices: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Each setting is one value, or a list to choose from whose first is the starting point."""
    options = {name: list(value) if isinstance(value, list) else [value] for name, value in choices.items()}
    kinds = {field.name: field.type for field in fields(Decoder)}
    for name, values in options.items():
        kind: Any = kinds.get(name)
        fitting = kind and all(
            isinstance(value, kind) or (type(value) is int and isinstance(0.0, kind)) for value in values
        )
        if not (fitting and values):
            raise InputError(
                f"decoder.{name} cannot be {choices[name]!r}", remedy="See docs/tubes.md for the settings."
            )
    return options


def quality(found: Sequence[VideoTubes], truth: Sequence[VideoTubes]) -> float:
    """mAP rewards ranking and tight tubes; F1 makes sure that what is listed is worth reading."""
    return (2 * video_map(found, truth, [0.1, 0.2, 0.3, 0.4, 0.5]) + liris_f1(found, truth)) / 3


def tune(
    choices: Mapping[str, Any],
    videos: Sequence[tuple[Detections, VideoTubes]],
    classes: Sequence[ActionClass],
) -> Decoder:
    """Coordinate ascent over the candidates. With no true tube to go by, the first of each stands."""
    options = candidates(choices)
    best = Decoder(**{name: values[0] for name, values in options.items()})
    truth = [video for _, video in videos]
    if not any(video.tubes for video in truth):
        return best
    unmasked = [replace(detections, shapes=None) for detections, _ in videos]

    @cache
    def measured(settings: Decoder) -> float:
        return quality(
            [decode(found, video, classes, settings) for found, video in zip(unmasked, truth, strict=True)],
            truth,
        )

    for _ in range(2):
        for name, values in options.items():
            rival = max((replace(best, **{name: value}) for value in values), key=measured)
            if measured(rival) > measured(best) + MIN_GAIN:
                best = rival
    return best
