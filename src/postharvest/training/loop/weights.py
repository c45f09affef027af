"""Pretrained weights: downloaded, or read from a file. A failure is a refusal, never a random network."""

import os
from pathlib import Path
from typing import Any, Protocol

import timm
from torch import nn
from torchvision.models import GoogLeNet_Weights

from postharvest.errors import InputError
from postharvest.networks.cadffnet import GOOGLENET, GoogLeNetMaps

WEIGHT_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin")
_HUB = "https://huggingface.co"


class WeightOptions(Protocol):
    @property
    def pretrained(self) -> bool: ...
    @property
    def weights_file(self) -> Path | None: ...


def _weights_file(name: str, weights: Path) -> Path:
    if weights.is_file():
        return weights
    if not weights.is_dir():
        raise InputError(f"--weights-file {weights}: there is no such file or folder.")
    architecture = name.partition(".")[0]
    for stem in (name, architecture):
        for path in [
            *(weights / f"{stem}{s}" for s in WEIGHT_SUFFIXES),
            weights / stem / "model.safetensors",
        ]:
            if path.is_file():
                return path
    raise InputError(f"--weights-file {weights} holds no {architecture}.safetensors. {_where_to_get(name)}")


def _where_to_get(name: str) -> str:
    if name == GOOGLENET:
        return f"The file is {GoogLeNet_Weights.DEFAULT.url}."
    return f"The file is model.safetensors at {_HUB}/{timm.get_pretrained_cfg(name).hf_hub_id}."


def _create(name: str, pretrained: bool, file: Path | None, settings: dict[str, Any]) -> nn.Module:
    if name != GOOGLENET:
        overlay = None if file is None else {"file": str(file)}
        if file is not None:
            # timm demands an exact match only while the classifier stays, and else leaves layers random.
            timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay)
        settings = {"num_classes": 0} | settings
        network: nn.Module = timm.create_model(name, pretrained, pretrained_cfg_overlay=overlay, **settings)
        return network
    network = GoogLeNetMaps()
    if pretrained:
        state = timm.models.load_state_dict(str(file)) if file else GoogLeNet_Weights.DEFAULT.get_state_dict()
        network.load_state_dict({key: state[key] for key in network.state_dict() if key in state})
    return network


def load_backbone(name: str, options: WeightOptions, **settings: Any) -> nn.Module:
    """A timm network or GoogLeNet, without its classifier unless `num_classes` is among the settings."""
    tag_exists = "." not in name or name in timm.list_pretrained(name)
    if name != GOOGLENET and not (timm.is_model(name) and tag_exists):
        raise InputError(f"timm has no network called '{name}'. Try resnet18 or mobilenetv3_small_100.")
    if not options.pretrained:
        if options.weights_file is not None:
            raise InputError("--weights-file and --no-pretrained contradict each other. Leave one out.")
        return _create(name, False, None, settings)
    if name != GOOGLENET and not timm.models.is_model_pretrained(name):
        raise InputError(f"timm has no pretrained weights for '{name}'. Choose another, or --no-pretrained.")
    file = None if options.weights_file is None else _weights_file(name, options.weights_file)
    try:
        return _create(name, True, file, settings)
    except TypeError:  # a setting that this network lacks is the caller's to handle
        raise
    except Exception as error:  # the hub, HTTP, safetensors and torch libraries share no base class
        if file is not None:
            raise InputError(
                f"--weights-file {file} does not hold the weights of {name}. {_where_to_get(name)}"
            ) from error
        mirror = (
            f"set HF_ENDPOINT (now {os.environ.get('HF_ENDPOINT', _HUB)}) to a mirror that you can reach; "
        )
        raise InputError(
            f"Cannot download the pretrained weights of {name} ({type(error).__name__}). You can "
            f"{'' if name == GOOGLENET else mirror}fetch the file on another machine and pass --weights-file "
            f"FILE; or pass --no-pretrained to start from random weights. {_where_to_get(name)}"
        ) from error
