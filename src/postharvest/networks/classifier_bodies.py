"""Image classifiers as `PhotoNetwork` bodies. One network reads every view; its summaries are averaged."""

from collections.abc import Callable
from math import isqrt
from typing import Any

import torch
from torch import Tensor, nn

from postharvest.networks.tcsrnet import TCSRNet

_TORCHVISION_HEADS = {"avgpool", "fc", "classifier", "head", "heads"}


class ClassifierBody(nn.Module):
    """`trunk` turns images into maps, and `summary` turns maps into what the last layer reads."""

    def __init__(self, trunk: nn.Module, summary: nn.Module, size: int) -> None:
        super().__init__()
        self.trunk, self.summary = trunk, summary
        with torch.no_grad():
            self.width = self.eval().pool(self.maps(torch.zeros(1, 1, 3, size, size))).shape[1]
        self.train()

    def maps(self, images: Tensor) -> Tensor:
        maps: Tensor = self.trunk(images.flatten(0, 1))
        return maps.reshape(-1, images.shape[1], *maps.shape[1:])

    def pool(self, maps: Tensor) -> Tensor:
        summaries: Tensor = self.summary(maps.flatten(0, 1))
        return summaries.reshape(-1, maps.shape[1], summaries.shape[1]).mean(1)


class _Step(nn.Module):
    """A function of a network and a tensor, as a layer."""

    def __init__(self, network: nn.Module, function: Callable[[Any, Tensor], Tensor]) -> None:
        super().__init__()
        self.network, self.function = network, function

    def forward(self, x: Tensor) -> Tensor:
        return self.function(self.network, x)


def _average() -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten()]


def tcsrnet_body(network: TCSRNet, size: int) -> ClassifierBody:
    return ClassifierBody(network.features, nn.Sequential(*_average(), network.neck), size)


def _channels_last(network: Any) -> bool:
    return getattr(network, "output_fmt", "") == "NHWC"


def _timm_maps(network: Any, images: Tensor) -> Tensor:
    features: Tensor = network.forward_features(images)
    if features.ndim == 4:
        return features.permute(0, 3, 1, 2) if _channels_last(network) else features
    side = isqrt(features.shape[1])  # a transformer's patches follow its few class tokens
    return torch.unflatten(features[:, -side * side :].transpose(1, 2), 2, (side, side))


def _timm_summary(network: Any, maps: Tensor) -> Tensor:
    features = maps.permute(0, 2, 3, 1) if _channels_last(network) else maps
    summary: Tensor = network.forward_head(features, pre_logits=True)
    return summary


def timm_body(network: Any, size: int) -> ClassifierBody:
    """A transformer is read from the mean of its patches, since a class token has no place in a map."""
    with torch.no_grad():
        has_tokens = network.eval().forward_features(torch.zeros(1, 3, size, size)).ndim == 3
    summary = nn.Sequential(*_average()) if has_tokens else _Step(network, _timm_summary)
    return ClassifierBody(_Step(network, _timm_maps), summary, size)


def torchvision_body(network: nn.Module, size: int) -> ClassifierBody:
    """For the networks that run their parts one after another: all but ViT and MaxViT."""
    parts = {name: part for name, part in network.named_children() if not name.lower().startswith("aux")}
    names = list(parts)
    trunk = [
        parts[name] for name in names[: min(names.index(name) for name in _TORCHVISION_HEADS & set(names))]
    ]
    summary, head = _average(), parts.get("classifier")
    if isinstance(head, nn.Sequential) and isinstance(head[-1], nn.Linear):
        flattens = any(isinstance(layer, nn.Flatten) for layer in head)
        summary = [parts.get("avgpool", summary[0]), *([] if flattens else [nn.Flatten()]), head[:-1]]
    return ClassifierBody(nn.Sequential(*trunk), nn.Sequential(*summary), size)
