"""DBSACaps: a dual-branch selective attention capsule network for soft rot in hyperspectral kiwifruit images.

Its ablations are settings of this one network. The paper's table of layers was not available: see
docs/papers/dbsacaps.md for what is published and what is filled in.

No convolution before the attention pads its input. A block's feature maps are therefore exactly a window of
the whole cube's, and `features` need run only once for all the overlapping blocks of a cube.
"""

import math
from typing import Literal

import torch
from torch import Tensor, nn

from postharvest.networks.attention import bottleneck
from postharvest.networks.capsules import PRIMARY_CAPSULES, PRIMARY_LENGTH, Capsules, Decoder, lengths

SPECTRAL_FILTERS = 24
SPECTRAL_KERNEL = 7
BRANCH_WIDTH = 80
PRIMARY_KERNEL = 9
SMALLEST_BLOCK = 5

Branches = Literal["both", "spectral", "spatial", "hybrid"]


def _activated(convolution: nn.Conv2d) -> nn.Sequential:
    return nn.Sequential(convolution, nn.BatchNorm2d(convolution.out_channels), nn.ReLU(inplace=True))


class SpectralLayers(nn.Module):
    """Three d x 1 x 1 convolutions with valid padding, the last of which spans all that is left of the bands.

    Each sees one pixel, so they run as 2-D convolutions over a list of spectra: the same sums, faster.
    """

    def __init__(self, bands: int) -> None:
        super().__init__()
        self.layers, channels = nn.Sequential(), 1
        for _ in range(2):
            # A camera with a few chosen bands has none to spare for a long kernel or a stride.
            kernel, stride = (SPECTRAL_KERNEL, 2) if bands >= 2 * SPECTRAL_KERNEL else (min(3, bands), 1)
            self.layers.append(_activated(nn.Conv2d(channels, SPECTRAL_FILTERS, (1, kernel), (1, stride))))
            bands, channels = (bands - kernel) // stride + 1, SPECTRAL_FILTERS
        self.layers.append(_activated(nn.Conv2d(channels, BRANCH_WIDTH, (1, bands))))

    def forward(self, spectra: Tensor) -> Tensor:
        features: Tensor = self.layers(spectra[None, None])
        return features[0, :, :, 0].T


class SelectiveAttention(nn.Module):
    """Weighs the two branches against each other, channel by channel (equations 1 to 5)."""

    def __init__(self) -> None:
        super().__init__()
        self.se_weight = nn.Sequential(bottleneck(BRANCH_WIDTH, 8), nn.Sigmoid())

    def forward(self, maps: Tensor) -> Tensor:
        by_branch = self.se_weight(maps.mean((2, 3)).unflatten(1, (2, BRANCH_WIDTH)))
        return maps * torch.softmax(by_branch, dim=1).flatten(1)[:, :, None, None]


class BlockNetwork(nn.Module):
    """A classifier of [batch, bands, size, size] blocks, in three steps; blocks can share the first two."""

    stride = 1
    """Input pixels from one cell of `features` to the next."""
    gives_lengths = False
    """Whether the scores are capsule lengths, from 0 to 1, rather than logits."""

    def per_pixel(self, spectra: Tensor) -> Tensor:
        """From [pixels, bands] to [pixels, channels]."""
        return spectra

    def across_pixels(self, maps: Tensor) -> Tensor:
        return maps

    def features(self, cube: Tensor) -> Tensor:
        pixels = cube.permute(0, 2, 3, 1)
        maps = self.per_pixel(pixels.flatten(0, 2)).unflatten(0, pixels.shape[:3])
        return self.across_pixels(maps.permute(0, 3, 1, 2))

    def classify(self, maps: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, blocks: Tensor) -> Tensor:
        return self.classify(self.features(blocks))


class DBSACaps(BlockNetwork):
    """Gives the length of each class's capsule, or logits where `capsules` is off.

    `branches`: "spectral" is SpectralCaps, "spatial" SpatialCaps and "hybrid" HybridCaps. Without `attention`
    it is DBCaps, without `capsules` DBSA, and without both DBNet. `decoder` 1 to 3 is DBSACapsWithRec1 to 3.
    """

    def __init__(
        self,
        bands: int = 150,
        classes: int = 3,
        size: int = 64,
        *,
        branches: Branches = "both",
        attention: bool = True,
        capsules: bool = True,
        decoder: int = 0,
    ) -> None:
        super().__init__()
        if size < SMALLEST_BLOCK:
            raise ValueError(f"size is {size}, but a block needs {SMALLEST_BLOCK} pixels or more.")
        self.stride, self.branches, self.gives_lengths = self.stride_for(size), branches, capsules
        step = math.isqrt(self.stride)
        seen = 3 + 2 * step  # pixels that one cell of the spatial branch sees
        side = (size - seen) // self.stride + 1

        self.spectral = SpectralLayers(bands) if branches != "spatial" else nn.Identity()
        self.to_grid = nn.AvgPool2d(seen, self.stride)
        self.reduction, self.spatial = nn.Sequential(), nn.Sequential()
        if branches in ("both", "spatial"):
            # A 3-D convolution as deep as the bands is a linear layer on each spectrum.
            self.reduction.extend([nn.Linear(bands, BRANCH_WIDTH), nn.BatchNorm1d(BRANCH_WIDTH), nn.ReLU()])
        if branches != "spectral":
            self.spatial.extend(_activated(nn.Conv2d(BRANCH_WIDTH, BRANCH_WIDTH, 3, step)) for _ in range(2))
        self.attention = SelectiveAttention() if attention and branches == "both" else nn.Identity()

        kernel = PRIMARY_KERNEL if side > PRIMARY_KERNEL else min(3, side)
        width = BRANCH_WIDTH * (2 if branches == "both" else 1)
        primary = nn.Conv2d(width, PRIMARY_CAPSULES * PRIMARY_LENGTH, kernel, 2)
        places = ((side - kernel) // 2 + 1) ** 2
        self.head = (
            Capsules(primary, places, classes)
            if capsules
            else nn.Sequential(
                _activated(primary), nn.Flatten(), nn.Linear(places * primary.out_channels, classes)
            )
        )
        self.decoder = Decoder(decoder, classes, bands, size) if decoder and capsules else None

    @staticmethod
    def stride_for(size: int) -> int:
        """Each of the two spatial convolutions halves a large block. A small one has no pixels to spare."""
        return 4 if size >= 16 else 1

    def per_pixel(self, spectra: Tensor) -> Tensor:
        if self.branches == "both":
            return torch.cat([self.spectral(spectra), self.reduction(spectra)], 1)
        features: Tensor = self.reduction(spectra) if self.branches == "spatial" else self.spectral(spectra)
        return features

    def across_pixels(self, maps: Tensor) -> Tensor:
        if self.branches == "both":
            return torch.cat([self.to_grid(maps[:, :BRANCH_WIDTH]), self.spatial(maps[:, BRANCH_WIDTH:])], 1)
        features: Tensor = self.to_grid(maps) if self.branches == "spectral" else self.spatial(maps)
        return features

    def class_capsules(self, maps: Tensor) -> Tensor:
        capsules: Tensor = self.head(self.attention(maps))
        return capsules

    def classify(self, maps: Tensor) -> Tensor:
        output = self.class_capsules(maps)
        return lengths(output) if self.gives_lengths else output
