"""Pretrained weights: downloaded, or read from a file. A failure is a refusal, never a random network."""

import os
from pathlib import Path
from typing import Any, Protocol

import timm
from torch import nn

from postharvest.errors import InputError

WEIGHT_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin")


class WeightOptions(Protocol):
    @property
    def pretrained(self) -> bool: ...
    @property
    def weights(self) -> Path | None: ...


def _weights_file(name: str, weights: Path) -> Path:
    if weights.is_file():
        return weights
    if not weights.is_dir():
        raise InputError(f"--weights {weights}: there is no such file or folder.")
    architecture = name.partition(".")[0]
    for stem in (name, architecture):
        for path in [
            *(weights / f"{stem}{s}" for s in WEIGHT_SUFFIXES),
            weights / stem / "model.safetensors",
        ]:
            if path.is_file():
                return path
    raise InputError(f"--weights {weights} holds no {architecture}.safetensors. {_where_to_get(name)}")


def _where_to_get(name: str) -> str:
    return (
        f"The file is model.safetensors at https://huggingface.co/{timm.get_pretrained_cfg(name).hf_hub_id}."
    )


def load_backbone(name: str, options: WeightOptions, **settings: Any) -> nn.Module:
    """A timm network, without its classifier unless `num_classes` is among the settings."""
    if not timm.is_model(name):
        raise InputError(f"timm has no network called '{name}'. Try resnet18 or mobilenetv3_small_100.")
    settings = {"num_classes": 0} | settings
    network: nn.Module
    if not options.pretrained:
        if options.weights is not None:
            raise InputError("--weights and --no-pretrained contradict each other. Leave one out.")
        network = timm.create_model(name, **settings)
        return network
    if not timm.models.is_model_pretrained(name):
        raise InputError(f"timm has no pretrained weights for '{name}'. Choose another, or --no-pretrained.")
    file = None if options.weights is None else _weights_file(name, options.weights)
    overlay = None if file is None else {"file": str(file)}
    try:
        network = timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay, **settings)
    except Exception as error:  # the hub, HTTP, safetensors and torch libraries share no base class
        if file is not None:
            raise InputError(
                f"--weights {file} does not hold the weights of {name}. {_where_to_get(name)}"
            ) from error
        raise InputError(
            f"Cannot download the pretrained weights of {name} from "
            f"{os.environ.get('HF_ENDPOINT', 'https://huggingface.co')} ({type(error).__name__}). "
            "Either set HF_ENDPOINT to a mirror that you can reach; or fetch the file on another machine and "
            f"pass --weights FILE; or pass --no-pretrained to start from random weights. {_where_to_get(name)}"
        ) from error
    return network
