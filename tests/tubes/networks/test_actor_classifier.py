import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from motionrec.tubes.networks.actor_classifier import ActorClassifier, describe
from motionrec.tubes.networks.svm import train_ridge

BOX = torch.tensor([[[24.0, 16, 72, 80]]])


def moving(speeds):
    """Two motion images in which a patch inside `BOX` moves sideways at each of `speeds`."""
    flow = torch.zeros(len(speeds), 2, 3, 48, 48)
    flow[:, :, 0, 16:32, 18:30] = speeds[:, None, None, None]
    flow[:, :, 2] = flow[:, :, 0].abs()
    flow += 0.05 * torch.randn_like(flow)
    return [
        part[:, 0]
        for part in describe(
            [], torch.nn.functional.avg_pool2d(flow.flatten(1, 2), 2), BOX.expand(len(speeds), 1, 4)
        )
    ]


def test_it_tells_direction_and_scores_someone_still_as_no_action():
    torch.manual_seed(0)
    classifier = ActorClassifier([], 2, 2)
    kinds = torch.arange(60) % 3
    features = classifier.features(
        moving(torch.tensor([0, -1, 1])[kinds] * (1 + torch.rand(60))), set_means=True
    )
    weights, bias = train_ridge(features.numpy(), torch.eye(3)[kinds].numpy(), 0.1)
    classifier.linear.load_state_dict({"weight": torch.tensor(weights), "bias": torch.tensor(bias)})
    scores = classifier(moving(torch.tensor([0, -1.5, 1.5])), torch.ones(3), torch.zeros(3, 2))
    assert (scores > 0.5).tolist() == [[False, False], [True, False], [False, True]]


@settings(max_examples=10)
@given(st.integers(0, 2), st.integers(0, 2), st.integers(1, 4))
def test_an_actor_has_the_same_features_anywhere_in_the_picture(down, right, stack):
    torch.manual_seed(0)
    maps = [torch.rand(1, width, side, side) for width, side in ((4, 32), (5, 16), (6, 8), (3 * stack, 64))]
    moved = [one.roll((down * len(one[0, 0]) // 8, right * len(one[0, 0]) // 8), (2, 3)) for one in maps]
    before = describe(maps[:3], maps[3], BOX + 32)
    after = describe(moved[:3], moved[3], BOX + 32 * (1 + torch.tensor([right, down] * 2)))
    torch.testing.assert_close(after, before, atol=1e-3, rtol=0)
