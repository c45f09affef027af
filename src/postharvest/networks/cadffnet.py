"""CADFFNet: a ResNet for each side of a leaf, linked by DECA and fused by MSCFF.

Xing et al., "CADFFNet: a dual-branch neural network for non-destructive detection of cigar leaf moisture
content during air-curing stage", Frontiers in Plant Science.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import timm
import torch
from torch import Tensor, nn
from torchvision.models import GoogLeNet

from postharvest.networks.attention import CA, CBAM, ECA, SE, bottleneck

Fusion = Literal["mscff", "se", "cbam", "ca", "none"]
Softmax = Literal["channels", "branches"]
STAGES = (1, 2, 3, 4)
GOOGLENET = "googlenet"


class NoStagesError(ValueError):
    """DECA was asked for on a backbone that is not a ResNet."""


class DECA(ECA):
    """One set of channel weights, drawn from the sum of the views and applied to each."""

    def link(self, views: Sequence[Tensor]) -> list[Tensor]:
        # The mean of a sum is the sum of the means, which spares a pass over a whole map.
        weights = self.weights(torch.stack([view.mean((2, 3)) for view in views]).sum(0))
        return [view * weights for view in views]


class MSCFF(nn.Module):
    """Adds 3x3 and 5x5 features to the joined views, weighted by channel, and pools the result.

    The paper's softmax spans all channels of both scales. SKNet's ("branches") spans the two scales.
    """

    def __init__(self, channels: int, softmax: Softmax = "channels", reduction: int = 16) -> None:
        super().__init__()
        self.scales = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(channels, channels, kernel, padding=kernel // 2, bias=False),
                nn.BatchNorm2d(channels),
                nn.LeakyReLU(),
            )
            for kernel in (3, 5)
        )
        self.select = bottleneck(2 * channels, reduction, bias=False)
        self.softmax = softmax

    def extra_repr(self) -> str:
        return f"softmax={self.softmax}"

    def forward(self, joined: Tensor) -> Tensor:
        # Only pooling follows, and the weights are per channel, so they can act on pooled vectors.
        pooled = torch.cat([scale(joined).mean((2, 3)) for scale in self.scales], 1)
        scores = self.select(pooled).float()
        if self.softmax == "channels":
            weights = scores.softmax(1).unflatten(1, (2, -1))
        else:
            weights = scores.unflatten(1, (2, -1)).softmax(1)
        fused: Tensor = joined.mean((2, 3)) + (weights * pooled.unflatten(1, (2, -1))).sum(1)
        return fused


class GoogLeNetMaps(GoogLeNet):  # type: ignore[misc]
    """torchvision's GoogLeNet, which timm lacks, with the two members of a timm network used here."""

    num_features = 1024

    def __init__(self) -> None:
        super().__init__(aux_logits=False, transform_input=True, init_weights=False)
        del self.avgpool, self.dropout, self.fc

    def forward_features(self, x: Tensor) -> Tensor:
        maps: Tensor = self._transform_input(x)
        for layer in self.children():
            maps = layer(maps)
        return maps


def untrained_backbone(name: str) -> nn.Module:
    network: nn.Module = GoogLeNetMaps() if name == GOOGLENET else timm.create_model(name, num_classes=0)
    return network


def _maps_only(backbone: Any) -> Any:
    """Drop what follows a backbone's last map: VGG holds 120 M weights there."""
    for name in ("pre_logits", "head", "fc", "classifier"):
        if isinstance(getattr(backbone, name, None), nn.Module):
            setattr(backbone, name, nn.Identity())
    return backbone


class CADFFNet(nn.Module):
    """With no arguments, CADFFNet-18: `network(front, back)` maps two [n, 3, H, W] batches to [n, 1].

    Args:
        depth: 18, 34, 50 or 101.
        views: how many photos, each with a branch of its own.
        deca: the ResNet stages, of 1 to 3, that a DECA block follows.
        fusion: the block on the joined maps.
        softmax: see `MSCFF`.
        backbone: "googlenet" or a timm name, in place of the ResNet. DECA needs a ResNet.
        outputs: 0 leaves out the last layer.
        make_backbone: builds a branch from its name; pass one that loads pretrained weights.
    """

    def __init__(
        self,
        depth: int = 18,
        *,
        views: int = 2,
        deca: Sequence[int] = (1, 2, 3),
        fusion: Fusion = "mscff",
        softmax: Softmax = "channels",
        backbone: str | None = None,
        outputs: int = 1,
        make_backbone: Callable[[str], nn.Module] = untrained_backbone,
    ) -> None:
        super().__init__()
        if not set(deca) <= set(STAGES[:-1]):
            raise ValueError(f"DECA can follow stages 1, 2 and 3, not {tuple(deca)}.")
        branches = [_maps_only(make_backbone(backbone or f"resnet{depth}")) for _ in range(views)]
        if deca and not isinstance(branches[0], timm.models.ResNet):
            raise NoStagesError(f"DECA sits between a ResNet's stages, which {backbone} lacks.")
        self.branches = nn.ModuleList(branches)
        self.deca = nn.ModuleDict(
            {str(stage): DECA(branches[0].feature_info[stage]["num_chs"]) for stage in sorted(deca)}
        )
        self.width: int = views * branches[0].num_features
        self.fusion: nn.Module
        if fusion == "mscff":
            self.fusion = MSCFF(self.width, softmax)
        else:
            blocks: dict[str, Callable[[int], nn.Module]] = {
                "se": SE,
                "cbam": CBAM,
                "ca": CA,
                "none": nn.Identity,
            }
            self.fusion = nn.Sequential(blocks[fusion](self.width), nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.fc = nn.Linear(self.width, outputs) if outputs else nn.Identity()

    def view_maps(self, views: Sequence[Tensor]) -> list[Tensor]:
        """Each branch's last map."""
        branches: list[Any] = list(self.branches)
        if not self.deca:
            return [branch.forward_features(x) for branch, x in zip(branches, views, strict=True)]
        maps = [b.maxpool(b.act1(b.bn1(b.conv1(x)))) for b, x in zip(branches, views, strict=True)]
        for stage in STAGES:
            maps = [getattr(branch, f"layer{stage}")(x) for branch, x in zip(branches, maps, strict=True)]
            if str(stage) in self.deca:
                block = self.deca[str(stage)]
                assert isinstance(block, DECA)
                maps = block.link(maps)
        return maps

    def fuse(self, maps: Sequence[Tensor]) -> Tensor:
        """From the branches' maps to one [n, width] vector."""
        fused: Tensor = self.fusion(torch.cat(list(maps), 1))
        return fused

    def forward(self, *views: Tensor) -> Tensor:
        output: Tensor = self.fc(self.fuse(self.view_maps(views)))
        return output
