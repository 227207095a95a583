"""Folding batch normalisation into the convolutions before it, for inference."""

from itertools import pairwise

from torch import nn
from torch.nn.utils import fuse_conv_bn_weights

# Blocks that are known to apply their layers in the order in which they declare them.
_IN_ORDER = {
    *("Sequential", "FeatureListNet", "MobileNetV4", "BasicBlock", "Bottleneck"),
    *("ConvBnAct", "ConvNormAct", "DepthwiseSeparableConv", "InvertedResidual", "EdgeResidual"),
}


def convolutions_with_norms(network: nn.Module) -> list[tuple[nn.Module, nn.Conv2d, str, nn.BatchNorm2d]]:
    """Each block and convolution that a norm follows directly, with the norm's name and the norm."""
    return [
        (block, convolution, name, norm)
        for block in network.modules()
        if type(block).__name__ in _IN_ORDER and _is_known(block)
        for (_, convolution), (name, norm) in pairwise(block.named_children())
        if type(convolution) is nn.Conv2d and isinstance(norm, nn.BatchNorm2d) and _is_known(norm)
        if norm.track_running_stats
    ]


def fold_norms(network: nn.Module) -> None:
    for block, convolution, name, norm in convolutions_with_norms(network):
        assert norm.running_mean is not None and norm.running_var is not None
        statistics = (norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias)
        convolution.weight, convolution.bias = fuse_conv_bn_weights(
            convolution.weight, convolution.bias, *statistics
        )
        setattr(block, name, getattr(norm, "act", nn.Identity()))  # timm's norms hold their activation


def _is_known(layer: nn.Module) -> bool:
    """A user's class of the same name may run its layers in any order."""
    return type(layer).__module__.startswith(("torch.", "timm.", "motionrec."))
