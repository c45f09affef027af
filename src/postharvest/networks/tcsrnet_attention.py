"""TCSRNet's attention block, MAAM, and those of its rivals that no other network here uses."""

import torch
from torch import Tensor, nn


def _summarise(x: Tensor, dims: tuple[int, ...]) -> Tensor:
    """Mean + maximum + standard deviation."""
    mean = x.mean(dims, keepdim=True)
    centred = x - mean
    # The floor keeps the root's slope finite on a channel that ReLU has emptied.
    deviation = ((centred * centred).mean(dims, keepdim=True) + 1e-5).sqrt()
    return mean + x.amax(dims, keepdim=True) + deviation


def _bottleneck(channels: int, outputs: int) -> nn.Sequential:
    hidden = max(8, channels // 4)
    return nn.Sequential(
        nn.Conv2d(channels, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, outputs, 1), nn.Sigmoid()
    )


class MAAM(nn.Module):
    """Weights per channel and per position, each from three poolings, mixed by a learned gate."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channel = _bottleneck(channels, channels)
        self.gate = _bottleneck(channels, 1)
        self.position = nn.Conv2d(1, 1, 1)
        # A random weight here could start saturated, and it has no neighbours to make up for it.
        nn.init.zeros_(self.position.weight)

    def forward(self, x: Tensor) -> Tensor:
        per_channel = _summarise(x, (2, 3))
        gate = self.gate(per_channel)
        by_position = self.position(_summarise(x, (1,))).sigmoid()
        weights: Tensor = gate * self.channel(per_channel) + (1 - gate) * by_position
        return x * weights


class MSCA(nn.Module):
    """Multi-scale convolutional attention, from SegNeXt (Guo et al. 2022)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.local = nn.Conv2d(channels, channels, 5, padding=2, groups=channels)
        self.strips = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(channels, channels, (1, size), padding=(0, size // 2), groups=channels),
                nn.Conv2d(channels, channels, (size, 1), padding=(size // 2, 0), groups=channels),
            )
            for size in (7, 11, 21)
        )
        self.mix = nn.Conv2d(channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        local = self.local(x)
        weights: Tensor = self.mix(local + sum(strip(local) for strip in self.strips))
        return x * weights


class CrissCross(nn.Module):
    """Each position attends to its own row and column, from CCNet (Huang et al. 2019)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.query = nn.Conv2d(channels, max(1, channels // 8), 1)
        self.key = nn.Conv2d(channels, max(1, channels // 8), 1)
        self.value = nn.Conv2d(channels, channels, 1)
        self.strength = nn.Parameter(torch.zeros(1))

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.query(x), self.key(x), self.value(x)
        height = x.shape[2]
        # A position lies in both its row and its column, and must count once.
        itself = 1e4 * torch.eye(height, device=x.device, dtype=query.dtype)[:, None, :]
        column = torch.einsum("nchw,ncgw->nhwg", query, key) - itself
        row = torch.einsum("nchw,nchv->nhwv", query, key)
        shares = torch.cat([column, row], 3).softmax(3)
        gathered = torch.einsum("nhwg,ncgw->nchw", shares[..., :height], value)
        gathered = gathered + torch.einsum("nhwv,nchv->nchw", shares[..., height:], value)
        return x + self.strength * gathered


class SimAM(nn.Module):
    """Weights each value by how far it stands out in its channel, with no parameters (Yang et al. 2021)."""

    def forward(self, x: Tensor) -> Tensor:
        squares = (x - x.mean((2, 3), keepdim=True)) ** 2
        variance = squares.sum((2, 3), keepdim=True) / max(1, x.shape[2] * x.shape[3] - 1)
        return x * (squares / (4 * (variance + 1e-4)) + 0.5).sigmoid()
