"""The pretrained network in its two roles: frozen, to describe photos, and as a body to tune."""

import copy
import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from postharvest.files.atomic import replacing
from postharvest.model.arrays import Array
from postharvest.networks.photo import IMAGENET_MEAN, IMAGENET_STD
from postharvest.training.loop import Examples, run_network
from postharvest.training.loop.checkpoint import fingerprint

BACKBONE = "convnext_atto.d2_in1k"
_SURFACE_STAGES = 3  # the fourth knows objects, not surfaces: it made every avocado score worse


class Describer(nn.Module):
    """Each channel's mean and deviation over the photo, at several depths of the frozen network."""

    pixel_scale: Tensor
    pixel_shift: Tensor

    def __init__(self, backbone: Any) -> None:
        super().__init__()
        self.stem, self.stages = backbone.stem, backbone.stages[:_SURFACE_STAGES]
        self.deepest: int = backbone.feature_info[_SURFACE_STAGES - 1]["num_chs"]
        std = torch.tensor(IMAGENET_STD)[:, None, None]
        self.register_buffer("pixel_scale", 1 / (255 * std))
        self.register_buffer("pixel_shift", -torch.tensor(IMAGENET_MEAN)[:, None, None] / std)

    def describe(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The description [n, views, width], which ends with the deepest maps' means, and those maps."""
        views = pixels.shape[1]
        maps = self.stem(
            pixels.flatten(0, 1).permute(0, 3, 1, 2).float() * self.pixel_scale + self.pixel_shift
        )
        parts = []
        for stage in self.stages:
            maps = stage(maps)
            mean = maps.mean((2, 3), keepdim=True)
            parts += [(maps - mean).square().mean((2, 3)).sqrt(), mean.flatten(1)]
        return torch.cat(parts, 1).unflatten(0, (-1, views)), maps.unflatten(0, (-1, views))

    def forward(self, pixels: Tensor) -> Tensor:
        return self.describe(pixels)[0]


def describe_photos(describer: Describer, pixels: Array, device: str, work_dir: Path | None) -> Array:
    """Describe each row once, however many folds, targets or restarts share the work folder."""
    path = work_dir / f"described-{fingerprint(describer)}.npz" if work_dir else None
    known: dict[str, Array] = {}
    if path and path.is_file():
        with np.load(path) as saved:
            known = dict(zip(saved["keys"].tolist(), saved["values"], strict=True))
    photos = pixels.reshape(-1, 1, *pixels.shape[2:])
    keys = [hashlib.sha256(photo.tobytes()).hexdigest()[:24] for photo in photos]
    if new := [index for index, key in enumerate(keys) if key not in known]:
        # In float32, as the model file will: the kernels would magnify bfloat16's rounding.
        examples = Examples.of({"pixels": photos}).take(np.array(new))
        values = run_network(describer, examples, batch_size=4, device=device)[0]
        known |= {keys[index]: value[0] for index, value in zip(new, values, strict=True)}
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as draft, draft.open("wb") as file:
                np.savez(file, keys=list(known), values=np.stack(list(known.values())))
    return np.stack([known[key] for key in keys]).reshape(*pixels.shape[:2], -1)


def shrink(images: Tensor, side: int) -> Tensor:
    return (
        images if images.shape[-1] == side else functional.interpolate(images, (side, side), mode="bilinear")
    )


class TunedBody(nn.Module):
    """One copy of the network for all views, as the body of a `PhotoNetwork`."""

    def __init__(self, backbone: Any, side: int, for_classes: bool) -> None:
        super().__init__()
        backbone, self.side = copy.deepcopy(backbone), side
        self.stem, self.stages = backbone.stem, backbone.stages[: _SURFACE_STAGES if for_classes else None]
        self.width = backbone.feature_info[len(self.stages) - 1]["num_chs"]
        # The third stage has no pretrained norm to end on. A batch's statistics would add noise to a number.
        self.norm = nn.BatchNorm2d(self.width) if for_classes else backbone.head.norm
        # Gradients for the first stage and the depthwise filters would double a step on a CPU.
        depthwise = [layer for layer in self.modules() if isinstance(layer, nn.Conv2d) and layer.groups > 1]
        for part in (self.stem, self.stages[0], *depthwise):
            part.requires_grad_(False)

    def maps(self, images: Tensor) -> Tensor:
        views, images = images.shape[1], shrink(images.flatten(0, 1), self.side)
        maps: Tensor = self.stages(self.stem(images))
        if not self.training:  # a second look, upside down
            maps = (maps + self.stages(self.stem(images.flip(2, 3))).flip(2, 3)) / 2
        return torch.unflatten(maps, 0, (-1, views))

    def pool(self, maps: Tensor) -> Tensor:
        pooled: Tensor = self.norm(maps.float().mean((1, 3, 4))[:, :, None, None])
        return pooled.flatten(1)
