import pytest

from motionrec.training.tubes.batches import Batches, StepSampler
from motionrec.training.tubes.flipping import names_a_side, sided_classes
from motionrec.tubes.frames.augment import Augmentation


@pytest.mark.parametrize(
    "label", ["walk left", "Turn_Right", "raiseLeftHand", "kick-L", "anticlockwise", "eastbound", "LF lame"]
)
def test_a_name_may_give_a_side(label):
    assert names_a_side(label)


@pytest.mark.parametrize("label", ["sit upright", "leftovers", "Diving", "brush_hair", "feast"])
def test_other_names_give_none(label):
    assert not names_a_side(label)


def test_classes_that_go_one_way_are_found_whatever_their_names(walks):
    assert sided_classes(walks, "abc") == ["a", "b"]


def test_only_the_other_classes_are_flipped(walks):
    def directions(store):
        always = Augmentation((96, 64), 1, 1, 0, 1, 0, 1)
        _, motions, _ = Batches(StepSampler([store]), [0], always, 8, [0], sided=[0, 1])[0].augmented()
        return motions[..., 0].float().mean().sign()

    assert [directions(store) for store in walks[:4]] == [-1, 1, 1, -1]
