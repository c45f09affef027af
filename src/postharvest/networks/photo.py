"""What turns any photo network into a whole model: raw pixels and sheet columns in, a reading out."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
_COLUMN_UNITS = 32


class ColumnHead(nn.Module):
    """Lets the sheet's columns scale and shift what the photos say. At first it changes nothing."""

    mean: Tensor
    std: Tensor

    def __init__(self, columns: Tensor, outputs: int) -> None:
        super().__init__()
        std = columns.std(0, correction=0)
        self.register_buffer("mean", columns.mean(0))
        self.register_buffer("std", torch.where(std > 0, std, 1))
        self.hidden = nn.Sequential(nn.Linear(columns.shape[1], _COLUMN_UNITS), nn.Tanh())
        self.gain = nn.Linear(_COLUMN_UNITS, 1)
        self.shift = nn.Linear(_COLUMN_UNITS, outputs)
        for parameter in (*self.gain.parameters(), *self.shift.parameters()):
            nn.init.zeros_(parameter)

    def forward(self, reading: Tensor, columns: Tensor) -> Tensor:
        hidden = self.hidden((columns - self.mean) / self.std)
        adjusted: Tensor = reading * self.gain(hidden).exp() + self.shift(hidden)
        return adjusted


class PhotoNetwork(nn.Module):
    """A body under a linear head. It takes pixels as [n, views, side, side, 3], from 0 to 255.

    The body has `maps(images)`, from normalised [n, views, 3, side, side] to [n, views, channels, h, w];
    `pool(maps)`, from those to [n, width]; and `width`.
    """

    pixel_scale: Tensor
    pixel_shift: Tensor

    def __init__(
        self,
        body: Any,
        outputs: int,
        training_columns: Tensor,
        mean: Sequence[float] = IMAGENET_MEAN,
        std: Sequence[float] = IMAGENET_STD,
    ) -> None:
        super().__init__()
        self.body = body
        self.head = nn.Linear(self.body.width, outputs)
        self.columns = ColumnHead(training_columns, outputs) if training_columns.shape[1] else None
        self.register_buffer("pixel_scale", 1 / (255 * torch.tensor(std)))
        self.register_buffer("pixel_shift", -torch.tensor(mean) / torch.tensor(std))

    def maps(self, pixels: Tensor) -> Tensor:
        # Whole lines of pixels at a time: broadcasting over three colours is ten times slower.
        side = pixels.shape[3]
        lines = pixels.flatten(3).float() * self.pixel_scale.repeat(side) + self.pixel_shift.repeat(side)
        maps: Tensor = self.body.maps(lines.unflatten(3, (side, 3)).permute(0, 1, 4, 2, 3))
        return maps

    def read(self, embedding: Tensor, columns: Tensor | None) -> Tensor:
        # bfloat16 has under three digits, too few for a reading.
        with torch.autocast(embedding.device.type, enabled=False):
            reading: Tensor = self.head(embedding.float())
            return reading if self.columns is None else self.columns(reading, columns)

    def forward(self, pixels: Tensor, columns: Tensor | None = None) -> Tensor:
        return self.read(self.body.pool(self.maps(pixels)), columns)


class ExplainedNetwork(nn.Module):
    """A trained network as it is exported: its output in the target's units, its embedding and heat maps.

    A model file cannot take gradients, so Grad-CAM's channel weights are averaged over sample photos here.
    Where a linear head follows the pooled maps, those are the head's own weights and the maps are exact.
    """

    channel_weights: Tensor
    typical: Tensor

    def __init__(self, network: PhotoNetwork, pixels: Tensor, centre: float = 0, spread: float = 1) -> None:
        super().__init__()
        self.network, self.centre, self.spread = network.eval(), centre, spread
        with torch.no_grad():
            maps = torch.cat([network.maps(batch) for batch in pixels.split(8)])
        with torch.enable_grad():
            scores = network.head(network.body.pool(maps.requires_grad_()))
            if scores.shape[1] > 1:
                scores = scores - scores.mean(1, keepdim=True)
            weights = []
            for index, score in enumerate(scores.unbind(1)):
                (gradient,) = torch.autograd.grad(score.sum(), maps, retain_graph=True)
                chosen = scores.argmax(1) == index
                weights.append((gradient[chosen] if chosen.any() else gradient).sum((3, 4)).mean(0))
        self.register_buffer("channel_weights", torch.stack(weights) * spread)
        self.register_buffer("typical", (self.channel_weights * maps.detach().mean((0, 3, 4))).sum(2))

    def forward(self, pixels: Tensor, columns: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        maps = self.network.maps(pixels)
        embedding = self.network.body.pool(maps)
        output = self.network.read(embedding, columns)
        chosen = output.argmax(1)
        heat = self.channel_weights[chosen].unsqueeze(2) @ maps.flatten(3)
        heat = heat.squeeze(2).unflatten(2, maps.shape[3:]) - self.typical[chosen][:, :, None, None]
        return output * self.spread + self.centre, embedding, heat
