import pytest
import torch
from torch import nn

from motionrec import InputError, register_backbone
from motionrec.tubes.networks import backbones, mobilenet
from motionrec.tubes.networks.backbones import OwnBackbone, build_backbone
from motionrec.tubes.networks.dense import DenseNetwork
from motionrec.tubes.networks.folding import fold_norms
from motionrec.tubes.networks.regions import CropNetwork, PooledNetwork
from motionrec.tubes.networks.streams import STRIDES, Backbones, Stream


def patches(side=8, flat=False):
    return nn.Sequential(nn.Conv2d(3, 4, side, side), nn.Flatten() if flat else nn.Identity())


@pytest.mark.parametrize(
    ("backbone", "words"),
    [
        ("resnet1", "timm has no backbone named resnet1"),
        ("hf-hub:timm/resnet18", "timm has no backbone"),
        ("test_vit", r"not suitable \(its maps have the strides \[16\]"),
        (OwnBackbone("mine.patches", {"side": 16}), r"not suitable \(its maps have the strides \[16\]"),
        (OwnBackbone("mine.patches", {"flat": True}), "returns a tensor of shape"),
        (OwnBackbone("mine.patches", {"sid": 8}), "unexpected keyword argument 'sid'"),
    ],
)
def test_an_unsuitable_backbone_is_refused_for_its_true_fault(backbone, words):
    register_backbone(patches)
    with pytest.raises(InputError, match=words) as refusal:
        build_backbone(backbone, STRIDES, pretrained=True)
    assert "internet" not in str(refusal.value)


@pytest.mark.parametrize("kind", [DenseNetwork, PooledNetwork, CropNetwork])
@pytest.mark.parametrize("stream", ["appearance", "flow"])
def test_a_network_of_one_stream_reads_nothing_of_the_other(kind, stream):
    register_backbone(patches)
    side = 4 if stream == "flow" and kind is not CropNetwork else 8
    only = {"appearance": None, "flow": None, stream: OwnBackbone("patches", {"side": side})}
    network = kind(Backbones(**only, context=[0, 1], channels=8), *[3] * (kind is DenseNetwork), False).eval()
    box = torch.tensor([[0.0, 5, 5, 50, 60]])

    def answer(appearance, flow):
        images = torch.full((1, 64, 96, 3), appearance, dtype=torch.uint8)
        motions = torch.full((1, 32, 48, 6), flow, dtype=torch.int8)
        if kind is DenseNetwork:
            maps = network(images, motions, box[None, :, 1:])
            return maps.classes + maps.corrections
        return network.features(network.encode(images, motions), box)

    assert torch.equal(answer(0, 0), answer(99, 0)) == (stream == "flow")
    assert torch.equal(answer(0, 0), answer(0, 99)) == (stream == "appearance")


def test_a_users_block_is_not_folded_on_the_strength_of_its_name():
    class BasicBlock(nn.Module):
        def __init__(self):
            super().__init__()
            self.convolution, self.norm_that_runs_first = nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3)

    block = BasicBlock().eval()
    fold_norms(block)
    assert isinstance(block.norm_that_runs_first, nn.BatchNorm2d)


@torch.no_grad()
def test_our_mobilenet_is_timms():
    theirs, widths = backbones._timm_backbone(mobilenet.NAME, mobilenet.STRIDES, pretrained=False)
    ours, own_widths = backbones.build_backbone(mobilenet.NAME, mobilenet.STRIDES, pretrained=False)
    pictures = torch.randn(2, 3, 64, 96)
    for _ in range(10):  # so that the norms do something
        theirs(pictures)
    ours.load_state_dict(theirs.state_dict())
    for stride in (2, 4, 8, 16, 32):
        for network in (ours, theirs):
            Stream(network, widths, 8).freeze(stride)
        learning = (
            [name for name, one in net.named_parameters() if one.requires_grad] for net in (ours, theirs)
        )
        assert next(learning) == next(learning)
    fold_norms(ours.eval())
    assert own_widths == widths and not any(isinstance(layer, nn.BatchNorm2d) for layer in ours.modules())
    torch.testing.assert_close(ours(pictures), theirs.eval()(pictures), atol=1e-4, rtol=1e-3)
