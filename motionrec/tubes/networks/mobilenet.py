"""The default appearance backbone, MobileNetV4-Conv-Small (Qin et al. 2024), without timm.

Importing timm would nearly double the time that `detect` takes to start. The weights have timm's names, so a
model is stored in the same way whichever built it. A test holds the two equal.
"""

from collections import OrderedDict
from types import SimpleNamespace

from torch import Tensor, nn

NAME = "mobilenetv4_conv_small.e2400_r224_in1k"
STRIDES = (8, 16, 32)
WIDTHS = (64, 96, 960)
_ENDS = {2: "bn1", 4: "blocks_0", 8: "blocks_1", 16: "blocks_2", 32: "blocks_4"}

# Each block's outputs, widened channels, and depthwise kernels before and after the widening.
_STAGES = (
    [(96, 192, 5, 5), *[(96, 192, 0, 3)] * 4, (96, 384, 3, 0)],
    [(128, 576, 3, 3), (128, 512, 5, 5), (128, 512, 0, 5), (128, 384, 0, 5), *[(128, 512, 0, 3)] * 2],
)


class MobileNetV4(nn.Sequential):
    """Returns its maps at `STRIDES`. As in timm, `feature_info` names the layer that ends each stride."""

    feature_info = SimpleNamespace(info=[{"reduction": step, "module": end} for step, end in _ENDS.items()])

    def __init__(self) -> None:
        stem, norm, activation = _layer(3, 32, 3, 2)
        super().__init__(OrderedDict(conv_stem=stem, bn1=norm, act=activation))
        self.blocks_0 = nn.Sequential(_layer(32, 32, 3, 2), _layer(32, 32))
        self.blocks_1 = nn.Sequential(_layer(32, 96, 3, 2), _layer(96, 64))
        self.blocks_2 = _stage(64, _STAGES[0])
        self.blocks_3 = _stage(96, _STAGES[1])
        self.blocks_4 = nn.Sequential(_layer(128, 960))

    def forward(self, pictures: Tensor) -> list[Tensor]:
        levels = []
        for name, layer in self.named_children():
            pictures = layer(pictures)
            if name in (_ENDS[stride] for stride in STRIDES):
                levels.append(pictures)
        return levels


class _InvertedBottleneck(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, wide: int, before: int, after: int, stride: int) -> None:
        super().__init__()
        if before:
            self.dw_start = _layer(inputs, inputs, before, groups=inputs, norm="bn")[:2]
        self.pw_exp = _layer(inputs, wide, norm="bn")
        if after:
            self.dw_mid = _layer(wide, wide, after, stride, groups=wide, norm="bn")
        self.pw_proj = _layer(wide, outputs, norm="bn")[:2]
        self._has_shortcut = stride == 1

    def forward(self, values: Tensor) -> Tensor:
        changed = super().forward(values)
        return changed + values if self._has_shortcut else changed


def _stage(inputs: int, blocks: list[tuple[int, int, int, int]]) -> nn.Sequential:
    first, *rest = blocks
    return nn.Sequential(
        _InvertedBottleneck(inputs, *first, stride=2),
        *(_InvertedBottleneck(first[0], *block, stride=1) for block in rest),
    )


def _layer(
    inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1, norm: str = "bn1"
) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    layers = {"conv": convolution, norm: nn.BatchNorm2d(outputs), "act": nn.ReLU(inplace=True)}
    return nn.Sequential(OrderedDict(layers))
