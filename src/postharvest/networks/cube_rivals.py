"""The networks that DBSACaps is compared with."""

from contextlib import nullcontext

import timm
import torch
from torch import Tensor, nn

from postharvest.networks.dbsacaps import BlockNetwork


class HybridSN(BlockNetwork):
    """Three 3-D convolutions, one in 2-D, then three dense layers: Roy et al., IEEE GRSL 2020.

    Its input is a block's leading principal components, 30 of them where the camera has as many bands.
    """

    COMPONENTS = 30
    PUBLISHED_SIDE = 17

    def __init__(self, bands: int = COMPONENTS, classes: int = 3, size: int = 64) -> None:
        super().__init__()
        padding = 0 if size >= 9 else 1  # four valid 3 x 3 convolutions need nine pixels
        self.volume, channels = nn.Sequential(), 1
        for filters, depth in ((8, 7), (16, 5), (32, 3)):
            depth = min(depth, bands)
            self.volume.extend(
                [nn.Conv3d(channels, filters, (depth, 3, 3), padding=(0, padding, padding)), nn.ReLU()]
            )
            channels, bands = filters, bands - depth + 1
        side = size - 8 * (1 - padding)
        # Published for 25-pixel patches. Larger blocks are pooled, or one layer would hold 50 M weights.
        pool = max(side // self.PUBLISHED_SIDE, 1)
        self.head = nn.Sequential(
            nn.Conv2d(channels * bands, 64, 3, padding=padding),
            nn.ReLU(),
            nn.AvgPool2d(pool),
            nn.Flatten(),
            nn.Linear(64 * (side // pool) ** 2, 256),
            nn.ReLU(),
            nn.Dropout(0.4),
            nn.Linear(256, 128),
            nn.ReLU(),
            nn.Dropout(0.4),
            nn.Linear(128, classes),
        )

    def classify(self, maps: Tensor) -> Tensor:
        logits: Tensor = self.head(self.volume(maps.unsqueeze(1)).flatten(1, 2))
        return logits


class BandResNet(BlockNetwork):
    """ResNet-50 (He et al., CVPR 2016) from random weights, with one input channel per band."""

    def __init__(self, bands: int = 150, classes: int = 3) -> None:
        super().__init__()
        self.resnet = timm.create_model("resnet50", in_chans=bands, num_classes=classes)

    def classify(self, maps: Tensor) -> Tensor:
        # Small blocks shrink to one pixel before a strided convolution. On a CPU, PyTorch 2.14 then gives
        # that layer a bfloat16 gradient of uninitialised memory.
        in_full = min(maps.shape[2:]) <= 16
        with torch.autocast("cpu", enabled=False) if in_full else nullcontext():
            logits: Tensor = self.resnet(maps.float())
        return logits
