"""How a network is trained: optimiser, schedule and when to stop."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Protocol

import torch
from torch import nn


class RunOptions(Protocol):
    """What the loop reads from a job's options."""

    @property
    def seed(self) -> int: ...
    @property
    def work_dir(self) -> Path | None: ...
    @property
    def epochs(self) -> int | None: ...
    @property
    def patience(self) -> int | None: ...
    @property
    def batch_size(self) -> int | None: ...
    @property
    def learning_rate(self) -> float | None: ...
    @property
    def device(self) -> str: ...
    @property
    def precision(self) -> str: ...


@dataclass(frozen=True)
class Recipe:
    epochs: int
    batch_size: int
    learning_rate: float
    optimiser: Literal["adam", "adamw", "sgd"] = "adam"
    weight_decay: float = 0.0
    momentum: float = 0.9
    """For SGD."""
    schedule: Literal["constant", "cosine", "step"] = "constant"
    warmup: float = 0.0
    """The share of all steps over which the rate climbs from zero."""
    step_epochs: int = 10
    step_factor: float = 0.1
    """The `step` schedule multiplies the rate by `step_factor` every `step_epochs`."""
    rate_factors: Mapping[str, float] = field(default_factory=dict)
    """Multiples of the rate by parameter-name prefix; the longest prefix wins, and 0 freezes."""
    clip_norm: float | None = None
    patience: int = 0
    """Stop after this many epochs without a better held-out loss; 0 never stops early."""
    keep_best: bool = True
    """With held-out examples, return the best epoch's weights rather than the last's."""
    bf16: bool = True
    """Compute in bfloat16 where the hardware has it."""
    seed: int = 0
    device: str = "auto"
    work_dir: Path | None = None
    """Where checkpoints go. None keeps none."""

    def with_options(self, options: RunOptions) -> "Recipe":
        """This recipe with whatever the user set."""
        names = ("epochs", "patience", "batch_size", "learning_rate", "seed", "device", "work_dir")
        given = {name: value for name in names if (value := getattr(options, name)) is not None}
        return replace(self, **given, bf16=self.bf16 and options.precision == "auto")

    def rate_at(self, step: int, steps_per_epoch: int) -> float:
        total = self.epochs * steps_per_epoch
        climb = self.warmup * total
        if step + 1 < climb:
            return self.learning_rate * (step + 1) / climb
        if self.schedule == "cosine":
            done = max(step - climb, 0) / max(total - climb, 1)
            return self.learning_rate * (1 + math.cos(math.pi * done)) / 2
        if self.schedule == "step":
            return self.learning_rate * self.step_factor ** (step // steps_per_epoch // self.step_epochs)
        return self.learning_rate

    def make_optimiser(self, network: nn.Module) -> torch.optim.Optimizer:
        """Freeze what the recipe freezes and group the rest by rate. Each group keeps its `factor`."""
        grouped: dict[tuple[float, float], list[nn.Parameter]] = {}
        for name, parameter in network.named_parameters():
            prefix = max((p for p in self.rate_factors if name.startswith(p)), key=len, default=None)
            factor = 1.0 if prefix is None else self.rate_factors[prefix]
            if factor == 0:
                parameter.requires_grad_(False)
            if parameter.requires_grad:
                # AdamW by custom spares biases and normalisation gains.
                decay = 0.0 if self.optimiser == "adamw" and parameter.ndim <= 1 else self.weight_decay
                grouped.setdefault((factor, decay), []).append(parameter)
        groups: list[dict[str, Any]] = [
            {"params": parameters, "factor": factor, "weight_decay": decay}
            for (factor, decay), parameters in grouped.items()
        ]
        if self.optimiser == "sgd":
            return torch.optim.SGD(groups, self.learning_rate, momentum=self.momentum, fused=True)
        adam = torch.optim.AdamW if self.optimiser == "adamw" else torch.optim.Adam
        return adam(groups, self.learning_rate, fused=True)
