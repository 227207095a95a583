"""The pose network's head: from DINOv2's patch features to heat maps, a mask and a heading.

Left and right look alike, so the head is not asked for them. For each pair of landmarks it draws where
either one is, which is further to the picture's right, and which is further away. The horse's heading
then says which of those is its left: from the side depth decides, and from the front or behind, position.
"""

from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional as F

from motionrec.pose.landmarks import MIDLINE, PAIRED

CELLS_PER_PATCH = 3
MASK_CELLS_PER_PATCH = 4
_MAPS = len(MIDLINE) + 3 * len(PAIRED)


class HeadOutput(NamedTuple):
    maps: Float[Tensor, "pictures maps cells cells"]
    absent: Float[Tensor, "pictures kinds"]  # the logit that a midline point or a pair is outside the crop
    mask: Float[Tensor, "pictures mask_cells mask_cells"]  # logits
    heading: Float[Tensor, "pictures 2"]  # cosine and sine, shorter where the head is unsure

    def mirrored(self) -> "HeadOutput":
        """What the head should give for the crop's mirror image."""
        signs = torch.ones(_MAPS, 1, 1).to(self.maps)
        signs[len(MIDLINE) + len(PAIRED) : -len(PAIRED)] = -1
        heading = self.heading * self.heading.new_tensor([-1, 1])
        return HeadOutput(signs * self.maps.flip(-1), self.absent, self.mask.flip(-1), heading)

    def enlarged(self, factor: float) -> "HeadOutput":
        """What the head should give if the crop were magnified about its middle."""

        def resampled(maps: Tensor) -> Tensor:
            warp = (torch.eye(2, 3).to(maps) / factor).expand(len(maps), -1, -1)
            return F.grid_sample(
                maps, F.affine_grid(warp, list(maps.shape), False), "bicubic", "border", False
            )

        return self._replace(maps=resampled(self.maps), mask=resampled(self.mask[:, None])[:, 0])

    def heat_maps(self, heading: Float[Tensor, "pictures 2"]) -> tuple[Tensor, Tensor]:
        """Log-probabilities for each of `LANDMARKS`: of each cell, and of lying outside the crop."""
        midline, either, rightwards, further = self.maps.split([len(MIDLINE), *[len(PAIRED)] * 3], 1)
        cosine, sine = heading.T[..., None, None, None]
        leftness = cosine * further - sine * rightwards
        logits = torch.cat([midline, either + leftness, either - leftness], 1)
        absent = torch.cat([self.absent, self.absent[:, len(MIDLINE) :]], 1)
        both = torch.cat([logits.flatten(2), absent[..., None]], 2).log_softmax(2)
        return both[..., :-1].unflatten(2, logits.shape[2:]), both[..., -1]


class PoseHead(nn.Module):
    """Convolutions on the patches, around attention at half their resolution that sees the whole horse."""

    def __init__(
        self, channels: int, grid: int, width: int = 128, depth: int = 2, dropout: float = 0.1
    ) -> None:
        super().__init__()
        self.width = width
        self.depth = depth
        self.dropout = dropout
        self.project = nn.Linear(channels, width)
        self.positions = nn.Parameter(0.02 * torch.randn(grid * grid * width))
        self.before = _Residual(width)
        self.down = nn.Conv2d(width, 3 * width // 2, 2, 2)
        self.attention = nn.Sequential(*(_Attention(3 * width // 2) for _ in range(depth)))
        self.summary_norm = nn.LayerNorm(3 * width // 2)
        self.summary = nn.Linear(3 * width // 2, 2 + len(MIDLINE) + len(PAIRED))
        self.up = nn.Linear(3 * width // 2, 4 * width)
        self.after = nn.Sequential(*(_Residual(width) for _ in range(depth)), nn.BatchNorm2d(width))
        self.maps = nn.Conv2d(width, _MAPS * CELLS_PER_PATCH**2, 1)
        self.mask = nn.Conv2d(width, MASK_CELLS_PER_PATCH**2, 1)

    def forward(self, features: Float[Tensor, "pictures grid grid channels"]) -> HeadOutput:
        if self.training:  # whole channels, so that none is relied on that real pictures may lack
            features = features * F.dropout(torch.ones_like(features[:, :1, :1]), self.dropout)
        patches = self.project(features)
        patches = self.before(
            (patches + self.positions.view(patches.shape[1:]).to(patches)).permute(0, 3, 1, 2)
        )
        coarse = self.down(patches).permute(0, 2, 3, 1)
        tokens = self.summary_norm(self.attention(coarse.flatten(1, 2)))
        summary = self.summary(tokens.mean(1)).float()
        context = self.up(tokens).view(*coarse.shape[:3], 2, 2, -1).transpose(2, 3)
        patches = self.after(patches + context.flatten(3, 4).flatten(1, 2).permute(0, 3, 1, 2))
        maps = F.pixel_shuffle(self.maps(patches).contiguous(), CELLS_PER_PATCH).float()
        mask = F.pixel_shuffle(self.mask(patches), MASK_CELLS_PER_PATCH)[:, 0].float()
        return HeadOutput(2 * maps, 4 * summary[:, 2:], mask, summary[:, :2])


class _Residual(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(
            *(nn.BatchNorm2d(width), nn.Conv2d(width, width, 3, padding=1, bias=False)),
            *(nn.BatchNorm2d(width), nn.ReLU(), nn.Conv2d(width, width, 3, padding=1)),
        )

    def forward(self, patches: Tensor) -> Tensor:
        return patches + super().forward(patches)


class _Attention(nn.Module):
    """A transformer block. Plain products train several times as fast on a CPU as torch's own layer."""

    def __init__(self, width: int, heads: int = 4) -> None:
        super().__init__()
        self.heads = heads
        self.inputs = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.output = nn.Linear(width, width)
        self.mix = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = self.inputs(tokens).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = (query * query.shape[-1] ** -0.5 @ key.mT).softmax(-1) @ value
        tokens = tokens + self.output(attended.transpose(1, 2).flatten(2))
        return tokens + self.mix(tokens)
