import pytest

import motionrec
from motionrec.samples.rooms import SampleSize, generate_rooms


@pytest.fixture(scope="session")
def rooms(tmp_path_factory):
    return generate_rooms(tmp_path_factory.mktemp("rooms"), SampleSize(train=5, test=2, frames=40))


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory, rooms):
    """A dense model that has learnt nothing, with a threshold so low that it finds tubes everywhere."""
    folder = tmp_path_factory.mktemp("run")
    eager = [
        "network.pruning.min_score=0",
        "network.pruning.most=2",
        "decoder.threshold=0.001",
        "decoder.min_score=-9",
    ]
    fixed = ["decoder.switch_cost=0.001", "decoder.rival_classes=true"]
    motionrec.train("experiment=tubes", "+preset=tiny", f"data.root={rooms}", *eager, *fixed, out=folder)
    return folder
