import pytest

import motionrec
from motionrec.samples.rooms import SampleSize, generate_rooms


@pytest.fixture(scope="session")
def rooms(tmp_path_factory):
    return generate_rooms(tmp_path_factory.mktemp("rooms"), SampleSize(train=5, test=2, frames=40))


@pytest.fixture(scope="session")
def eager(rooms):
    """Overrides for a model that learns nothing, with a threshold so low that it finds tubes everywhere."""
    pruning = ["network.pruning.min_score=-9", "network.pruning.most=2"]
    decoder = ["threshold=-9", "min_score=-99", "switch_cost=0.001", "rival_classes=true"]
    return ["+preset=tiny", f"data.root={rooms}", *pruning, *(f"decoder.{setting}" for setting in decoder)]


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory, eager):
    folder = tmp_path_factory.mktemp("run")
    motionrec.train("experiment=tubes", *eager, "decoder.threshold=0.001", out=folder)
    return folder
