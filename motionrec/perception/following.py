"""Who is in a video: boxes from a detector that sees few frames, linked into individuals."""

from dataclasses import dataclass, field

import cv2
import numpy as np
from jaxtyping import Float

from motionrec.core import boxes
from motionrec.io.video.reader import Video
from motionrec.perception.cuts import CutDetector
from motionrec.perception.detr import PIXELS, Detections, ObjectDetector

DETECTION_SECONDS = 1.0
"""Between two detections. It is a third of this while several individuals could be confused."""
_SURVEY_PIXELS = 896 * 504
_MIN_SCORE = 0.6
_SURE_SCORE = 0.9
_MAX_GAP_SECONDS = 2.5
_OTHER_COLOUR = 25.0
"""The distance in CIELAB, with lightness discounted, beyond which two sightings are of different animals."""


@dataclass(frozen=True)
class Sighting:
    frame: int
    seconds: float
    box: Float[np.ndarray, "4"]  # in the video's pixels
    score: float
    colour: Float[np.ndarray, "3"]
    movement: float  # against its background, in picture heights a second


@dataclass
class Passage:
    """One individual's unbroken stay in one shot."""

    shot: int
    sightings: list[Sighting]

    @property
    def frames(self) -> np.ndarray:
        return np.array([sighting.frame for sighting in self.sightings])

    @property
    def boxes(self) -> Float[np.ndarray, "sightings 4"]:
        return np.array([sighting.box for sighting in self.sightings])

    @property
    def colour(self) -> Float[np.ndarray, "3"]:
        return np.median([sighting.colour for sighting in self.sightings[-50:]], 0)

    @property
    def prominence(self) -> float:
        """Large, moving and long in view. Size alone decides among those that stand still."""
        seconds = np.diff([one.seconds for one in self.sightings], append=np.inf).clip(max=DETECTION_SECONDS)
        movements = np.array([one.movement for one in self.sightings])
        return float((np.sqrt(boxes.area(self.boxes)) * (movements + 0.005)) @ seconds)

    def mismatch(self, new: Sighting) -> float:
        """How badly a new sighting continues this passage; above 1 it does not."""
        last = self.sightings[-1]
        before = self.sightings[max(len(self.sightings) - 2, 0)]
        gap = new.seconds - last.seconds
        velocity = (_centre(last.box) - _centre(before.box)) / max(last.seconds - before.seconds, 1e-6)
        heights = np.array([last.box[3] - last.box[1], new.box[3] - new.box[1]])
        # A camera that follows the animal may stop it in the picture at any time, so both are tried.
        expected = _centre(last.box) + np.outer([0.3, 1], velocity * gap)
        strayed = np.linalg.norm(expected - _centre(new.box), axis=1).min() / heights.mean()
        grown = abs(np.log(heights[1] / heights[0]))
        recoloured = np.linalg.norm(new.colour - self.colour) / _OTHER_COLOUR
        return float(
            np.linalg.norm([strayed / (0.7 + 2.5 * min(gap, 1)), grown / (0.5 + 0.3 * gap), recoloured / 2])
        )


@dataclass
class Individual:
    """Passages that follow one another, of animals that look alike."""

    passages: list[Passage]

    @property
    def prominence(self) -> float:
        return sum(passage.prominence for passage in self.passages)


@dataclass
class Survey:
    individuals: list[Individual] = field(default_factory=list)  # the most prominent first
    cuts: list[int] = field(default_factory=list)  # the first sampled frame of each shot but the first


def working_size(video: Video, scale: float) -> tuple[int, int]:
    """The video's size with square pixels, scaled by at most 1."""
    scale = min(scale, 1)
    return max(round(scale * video.width * video.pixel_aspect), 2), max(round(scale * video.height), 2)


def survey_size(video: Video) -> tuple[int, int]:
    """The size at which actors are looked for."""
    return working_size(video, (_SURVEY_PIXELS / (video.width * video.pixel_aspect * video.height)) ** 0.5)


def survey(video: Video, detector: ObjectDetector, kind: str, stride: int) -> Survey:
    """Find the cuts, and the individuals of one of DETR's classes, on every `stride`-th frame."""
    size = survey_size(video)
    to_video = np.tile([video.width / size[0], video.height / size[1]], 2)
    result = Survey()
    passages: list[Passage] = []
    cuts = CutDetector()
    previous = None
    due = 0.0
    misses = 0

    def look(frame: int, image: np.ndarray, before: np.ndarray | None) -> float:
        """Returns the seconds until the next look."""
        nonlocal misses
        found = detector.detect(image, kind, _MIN_SCORE)
        # It may be far away. A first sighting must be sure, since a photograph has no second.
        if found.scores.max(initial=0) < (_MIN_SCORE if passages else _SURE_SCORE) and misses % 2 == 0:
            closer = detector.detect(image, kind, _MIN_SCORE, 3 * PIXELS)
            found = max(found, closer, key=lambda one: one.scores.max(initial=0))
        misses = 0 if len(found.boxes) else misses + 1
        found = whole_objects(found)
        movements = _movements(before, image, found.boxes) * video.fps / stride
        sightings = [
            Sighting(frame, video.times[frame], box * to_video, float(score), _colour(image, box), movement)
            for box, score, movement in zip(found.boxes, found.scores, movements, strict=True)
        ]
        _link(passages, sightings, len(result.cuts))
        heights = np.sort(found.boxes[:, 3] - found.boxes[:, 1])
        return DETECTION_SECONDS / (3 if len(heights) > 1 and heights[-2] > 0.5 * heights[-1] else 1)

    unseen: tuple[int, np.ndarray, np.ndarray | None] | None = None
    for index, image in enumerate(video.frames(size, stride)):
        frame = index * stride
        if cuts.is_cut(image):
            result.cuts.append(frame)
            previous = None
            due = 0.0
        unseen = (frame, image, previous)
        # A shot's first frame waits for the next, since movement needs two.
        if video.times[frame] >= due and previous is not None:
            due = video.times[frame] + look(*unseen) - 1e-6
            unseen = None
        previous = image
    if unseen:
        look(*unseen)
    result.individuals = _individuals(
        [one for one in passages if max(s.score for s in one.sightings) >= _SURE_SCORE]
    )
    return result


def _centre(box: np.ndarray) -> np.ndarray:
    return (box[:2] + box[2:]) / 2


def whole_objects(found: Detections) -> Detections:
    """Without specks, and without boxes around a part of a surer animal."""
    inside = boxes.intersection(found.boxes[:, None], found.boxes) > 0.9 * boxes.area(found.boxes)[:, None]
    is_part = np.tril(inside, -1).any(1) & (found.scores < _SURE_SCORE)
    kept = ~is_part & ((found.boxes[:, 2:] - found.boxes[:, :2]).min(1) >= 4)
    return found.only(kept)


def _colour(image: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The usual colour of the band of a box in which the trunk lies."""
    left, top = (box[:2] + (box[2:] - box[:2]) * [0.2, 0.3]).astype(int)
    right, bottom = (box[:2] + (box[2:] - box[:2]) * [0.8, 0.6]).astype(int) + 1
    band = cv2.resize(image[top:bottom, left:right], (16, 8), interpolation=cv2.INTER_NEAREST)
    lab = cv2.cvtColor(band.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    return np.median(lab.reshape(-1, 3), 0) * [0.6, 1, 1]


def _movements(before: np.ndarray | None, image: np.ndarray, found: np.ndarray) -> np.ndarray:
    """How far what is in each box has moved against the ground beside it, so that a pan does not count."""
    if before is None or not len(found):
        return np.zeros(len(found))
    scale = 320 / max(image.shape[:2])
    size = (max(round(scale * image.shape[1]), 48), max(round(scale * image.shape[0]), 48))
    greys = [
        cv2.resize(cv2.cvtColor(one, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA)
        for one in (image, before)
    ]
    flow = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(*greys, None)
    scaled = found * np.tile(np.divide(size, image.shape[1::-1]), 2)
    cells = [
        (slice(int(top), int(bottom) + 1), slice(int(left), int(right) + 1))
        for left, top, right, bottom in scaled
    ]
    background = np.ones(flow.shape[:2], bool)
    for cell in cells:
        background[cell] = False
    movements = []
    for rows, columns in cells:
        beside = flow[rows][background[rows]]
        camera = np.median(beside if len(beside) else flow[rows].reshape(-1, 2), 0)
        movements.append(np.quantile(np.linalg.norm(flow[rows, columns] - camera, axis=-1), 0.75) / size[1])
    return np.array(movements)


def _link(passages: list[Passage], sightings: list[Sighting], shot: int) -> None:
    """Continue the open passages, the best matches first, and start new ones with what is left."""
    if not sightings:
        return
    since = sightings[0].seconds - _MAX_GAP_SECONDS
    recent = [one for one in passages if one.shot == shot and one.sightings[-1].seconds >= since]
    costs = np.array([[one.mismatch(new) for new in sightings] for one in recent]).reshape(-1, len(sightings))
    left = dict(enumerate(sightings))
    while costs.size and costs.min() <= 1:
        row, column = np.unravel_index(costs.argmin(), costs.shape)
        recent[row].sightings.append(left.pop(int(column)))
        costs[row] = costs[:, column] = np.inf
    passages.extend(Passage(shot, [new]) for new in left.values())


def _individuals(passages: list[Passage]) -> list[Individual]:
    """Each passage, the most prominent first, joins an individual that is absent then and looks alike."""
    individuals: list[Individual] = []
    for passage in sorted(passages, key=lambda one: -one.prominence):
        start, end = passage.frames[[0, -1]]
        for individual in individuals:
            absent = all(
                one.sightings[-1].frame < start or end < one.sightings[0].frame for one in individual.passages
            )
            lead = individual.passages[0]
            # An animal that only stands about elsewhere is not the one that was trotted past.
            comparable = passage.prominence / len(passage.frames) > 0.05 * lead.prominence / len(lead.frames)
            if absent and comparable and np.linalg.norm(passage.colour - lead.colour) < _OTHER_COLOUR:
                individual.passages.append(passage)
                break
        else:
            individuals.append(Individual([passage]))
    for individual in individuals:
        individual.passages.sort(key=lambda one: one.sightings[0].frame)
    return sorted(individuals, key=lambda one: -one.prominence)
