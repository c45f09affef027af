"""TCSRNet: MobileNetV3-Small with an Inception expansion, Ghost convolutions and MAAM in place of SE.

Zhao et al. 2024, "TCSRNet: a lightweight tobacco leaf curing stage recognition network model",
Front. Plant Sci., doi:10.3389/fpls.2024.1474731. docs/papers/tcsrnet.md lists what the text leaves open.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from postharvest.networks.attention import CBAM, ECA, SE
from postharvest.networks.tcsrnet_attention import MAAM, MSCA, CrissCross, SimAM

Activation = type[nn.Module]

# MobileNetV3-Small's table: kernel, expanded channels, output channels, attention, activation, stride.
BLOCKS: tuple[tuple[int, int, int, bool, Activation, int], ...] = (
    (3, 16, 16, True, nn.ReLU, 2),
    (3, 72, 24, False, nn.ReLU, 2),
    (3, 88, 24, False, nn.ReLU, 1),
    (5, 96, 40, True, nn.Hardswish, 2),
    (5, 240, 40, True, nn.Hardswish, 1),
    (5, 240, 40, True, nn.Hardswish, 1),
    (5, 120, 48, True, nn.Hardswish, 1),
    (5, 144, 48, True, nn.Hardswish, 1),
    (5, 288, 96, True, nn.Hardswish, 2),
    (5, 576, 96, True, nn.Hardswish, 1),
    (5, 576, 96, True, nn.Hardswish, 1),
)
# The paper gives no branch widths. These meet its counts of parameters and multiply-adds together.
WIDE_BRANCH, NARROW_BRANCH = 16, 8

ATTENTION: dict[str, Callable[[int], nn.Module]] = {
    "maam": MAAM,
    "se": lambda channels: SE(channels, reduction=4),
    "eca": ECA,
    "msca": MSCA,
    "cbam": CBAM,
    "cca": CrissCross,
    "simam": lambda _: SimAM(),
    "none": nn.Identity,
}


def _convolve(
    inputs: int,
    outputs: int,
    activation: Activation,
    kernel: int = 1,
    *,
    stride: int = 1,
    dilation: int = 1,
    groups: int = 1,
) -> nn.Module:
    padding = kernel // 2 * dilation
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, groups, bias=False)
    nn.init.kaiming_normal_(convolution.weight)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), activation(inplace=True))


class Ghost(nn.Module):
    """A 1x1 convolution makes half of the channels, and a cheap depthwise one the rest (Han et al. 2020)."""

    def __init__(self, inputs: int, outputs: int, activation: Activation) -> None:
        super().__init__()
        half = outputs // 2
        self.primary = _convolve(inputs, half, activation)
        self.cheap = _convolve(half, half, activation, 3, groups=half)

    def forward(self, x: Tensor) -> Tensor:
        primary = self.primary(x)
        return torch.cat([primary, self.cheap(primary)], 1)


class Inception(nn.Module):
    """Four views of the input side by side: 1x1, 3x3, 3x3 dilated by 2, and max pooling."""

    outputs = 2 * (WIDE_BRANCH + NARROW_BRANCH)

    def __init__(self, inputs: int, activation: Activation) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            [
                _convolve(inputs, WIDE_BRANCH, activation, 3),
                _convolve(inputs, WIDE_BRANCH, activation, 3, dilation=2),
                _convolve(inputs, NARROW_BRANCH, activation),
                nn.Sequential(nn.MaxPool2d(3, 1, 1), _convolve(inputs, NARROW_BRANCH, activation)),
            ]
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([branch(x) for branch in self.branches], 1)


class Block(nn.Module):
    def __init__(self, layers: list[nn.Module], residual: bool) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers)
        self.residual = residual
        if residual:  # a block that starts as nearly nothing lets a deep network learn far sooner
            for layer in layers[-1].modules():
                if isinstance(layer, nn.BatchNorm2d):
                    nn.init.constant_(layer.weight, 0.1)

    def forward(self, x: Tensor) -> Tensor:
        out: Tensor = self.layers(x)
        return x + out if self.residual else out


class TCSRNet(nn.Module):
    """Maps normalised images [n, 3, height, width] to logits. With no arguments, the paper's network.

    With `inception=False, ghost=False, attention="se"` it is MobileNetV3-Small, where the ablation starts.
    """

    def __init__(
        self, classes: int = 10, *, inception: bool = True, ghost: bool = True, attention: str = "maam"
    ) -> None:
        super().__init__()
        if attention not in ATTENTION:
            raise ValueError(f"attention is {attention!r}; choose from {', '.join(ATTENTION)}.")
        pointwise: Callable[[int, int, Activation], nn.Module] = Ghost if ghost else _convolve
        stages, channels = [_convolve(3, 16, nn.Hardswish, 3, stride=2)], 16
        for kernel, expanded, outputs, attends, activation, stride in BLOCKS:
            layers: list[nn.Module] = []
            if inception:
                layers += [
                    Inception(channels, activation),
                    pointwise(Inception.outputs, expanded, activation),
                ]
            elif expanded != channels:
                layers.append(pointwise(channels, expanded, activation))
            layers.append(_convolve(expanded, expanded, activation, kernel, stride=stride, groups=expanded))
            if attends:
                layers.append(ATTENTION[attention](expanded))
            layers.append(pointwise(expanded, outputs, nn.Identity))
            stages.append(Block(layers, residual=stride == 1 and channels == outputs))
            channels = outputs
        self.features = nn.Sequential(*stages, _convolve(channels, 576, nn.Hardswish))
        self.neck = nn.Sequential(nn.Linear(576, 1024), nn.Hardswish(), nn.Dropout(0.2))
        self.classifier = nn.Linear(1024, classes)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self.neck(self.features(images).mean((2, 3))))
        return logits
