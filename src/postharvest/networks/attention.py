"""Attention blocks. Each takes the channel count and re-weights a [batch, channels, height, width] map.

SE: Hu, Shen and Sun, CVPR 2018. CBAM: Woo, Park, Lee and Kweon, ECCV 2018.
CA: Hou, Zhou and Feng, CVPR 2021. ECA: Wang et al., CVPR 2020.
"""

import math

import torch
from torch import Tensor, nn


def bottleneck(channels: int, reduction: int, *, bias: bool = True) -> nn.Sequential:
    """Two fully connected layers with a ReLU between them."""
    narrow = max(channels // reduction, 1)
    return nn.Sequential(nn.Linear(channels, narrow, bias), nn.ReLU(), nn.Linear(narrow, channels, bias))


class SE(nn.Module):
    """Squeeze and excitation."""

    def __init__(self, channels: int, reduction: int = 16) -> None:
        super().__init__()
        self.excite = bottleneck(channels, reduction)

    def forward(self, x: Tensor) -> Tensor:
        return x * torch.sigmoid(self.excite(x.mean((2, 3))))[:, :, None, None]


class CBAM(nn.Module):
    """Channel attention, then spatial attention, each from the mean and the maximum."""

    def __init__(self, channels: int, reduction: int = 16, kernel: int = 7) -> None:
        super().__init__()
        self.channel = bottleneck(channels, reduction)
        self.spatial = nn.Conv2d(2, 1, kernel, padding=kernel // 2, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x = x * torch.sigmoid(self.channel(x.mean((2, 3))) + self.channel(x.amax((2, 3))))[:, :, None, None]
        return x * torch.sigmoid(self.spatial(torch.stack([x.mean(1), x.amax(1)], 1)))


class CA(nn.Module):
    """Coordinate attention: one weight per channel and row, and one per channel and column."""

    def __init__(self, channels: int, reduction: int = 32) -> None:
        super().__init__()
        narrow = max(8, channels // reduction)
        self.shared = nn.Sequential(
            nn.Conv2d(channels, narrow, 1, bias=False), nn.BatchNorm2d(narrow), nn.Hardswish()
        )
        self.rows = nn.Conv2d(narrow, channels, 1)
        self.columns = nn.Conv2d(narrow, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        height = x.shape[2]
        strip = self.shared(torch.cat([x.mean(3), x.mean(2)], 2).unsqueeze(3))
        by_row = torch.sigmoid(self.rows(strip[:, :, :height]))
        by_column = torch.sigmoid(self.columns(strip[:, :, height:])).transpose(2, 3)
        return x * by_row * by_column


class ECA(nn.Module):
    """Efficient channel attention: a 1-D convolution across neighbouring channels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        kernel = int((math.log2(channels) + 1) / 2) | 1
        self.mix = nn.Conv1d(1, 1, kernel, padding=kernel // 2, bias=False)

    def weights(self, pooled: Tensor) -> Tensor:
        """From [batch, channels] means to [batch, channels, 1, 1] weights."""
        return torch.sigmoid(self.mix(pooled.unsqueeze(1))).squeeze(1)[:, :, None, None]

    def forward(self, x: Tensor) -> Tensor:
        return x * self.weights(x.mean((2, 3)))
