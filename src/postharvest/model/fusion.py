"""Fuse several sensors into one answer: an expert per set of sensors, and a rule that combines them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from postharvest.model.anfis import ANFIS
from postharvest.model.arrays import Array
from postharvest.model.lssvm import LSSVM, row_blocks

Method = Literal["hybrid", "decision", "feature", "weighted-sum"]
Subset = tuple[int, ...]
"""Some of the sensors, by position."""


class Network(NamedTuple):
    """The rival's expert: one hidden layer."""

    mean: Array
    scale: Array
    hidden: Array
    hidden_bias: Array
    output: Array
    output_bias: Array

    def predict(self, rows: Array) -> Array:
        hidden = np.tanh((rows - self.mean) / self.scale @ self.hidden + self.hidden_bias)
        return np.asarray(hidden @ self.output + self.output_bias)


class WeightedSum(NamedTuple):
    weights: Array

    def predict(self, rows: Array) -> Array:
        return np.asarray(rows @ self.weights)


class Inputs(NamedTuple):
    sensors: list[Array]
    """Each sensor's [rows, features]; a row with a NaN is one where that sensor is missing."""
    context: Array
    """The `--use` columns, which every expert sees."""

    @property
    def present(self) -> Array:
        """[rows, sensors]."""
        return np.column_stack([np.isfinite(block).all(axis=1) for block in self.sensors])

    @property
    def complete(self) -> Array:
        return np.asarray(self.present.all(axis=1))

    @property
    def answerable(self) -> Array:
        return np.asarray(self.present.any(axis=1))

    def has(self, subset: Subset) -> Array:
        return np.asarray(self.present[:, list(subset)].all(axis=1))

    def take(self, rows: Array) -> "Inputs":
        return Inputs([block[rows] for block in self.sensors], self.context[rows])

    def joined(self, subset: Subset) -> Array:
        return np.hstack([self.context, *(self.sensors[sensor] for sensor in subset)])


def advisers(method: Method, sensors: int, context: bool) -> list[Subset]:
    """The experts that are asked when every sensor is there.

    With `context`, one of them reads the `--use` columns alone, so that poor sensors can be outvoted.
    """
    singles, everything = [(sensor,) for sensor in range(sensors)], tuple(range(sensors))
    if method == "feature":
        return [everything]
    return list(dict.fromkeys([*singles, *[everything] * (method == "hybrid"), *[()] * context]))


def stand_ins(sensors: int) -> list[Subset]:
    """The experts that answer when sensors are missing (all but one, and each alone), and their yardstick."""
    but_one = [tuple(other for other in range(sensors) if other != gone) for gone in range(sensors)]
    subsets = [tuple(range(sensors)), *but_one, *((sensor,) for sensor in range(sensors))]
    return list(dict.fromkeys(subsets)) if sensors > 1 else []


@dataclass
class Fusion:
    asked: list[Subset]
    """The experts whose opinions are combined."""
    experts: dict[Subset, LSSVM | Network]
    combiners: list[ANFIS | WeightedSum]
    """One per target; none in feature fusion."""
    fallbacks: list[Subset]
    """The stand-ins that were trained, best first."""

    def routes(self, inputs: Inputs) -> Iterator[tuple[int | None, Array]]:
        """The rows that have every sensor (None), then those that each fallback answers (by its position)."""
        answered = inputs.complete | ~inputs.answerable
        yield None, np.flatnonzero(inputs.complete)
        for position, subset in enumerate(self.fallbacks):
            rows = np.flatnonzero(~answered & inputs.has(subset))
            answered[rows] = True
            yield position, rows

    def opinions(self, inputs: Inputs) -> Array:
        """[rows, experts, targets], for rows that have every sensor."""
        return np.stack(
            [self.experts[subset].predict(inputs.joined(subset)) for subset in self.asked], axis=1
        )

    def combine(self, opinions: Array) -> Array:
        if not self.combiners:
            return opinions[:, 0]
        return np.column_stack(
            [rule.predict(opinions[:, :, target]) for target, rule in enumerate(self.combiners)]
        )

    def predict(self, inputs: Inputs, targets: int) -> Array:
        """[rows, targets]; NaN where no sensor is left."""
        outputs = np.full((len(inputs.context), targets), np.nan)
        for fallback, routed in self.routes(inputs):
            for rows in (routed[part] for part in row_blocks(len(routed))):
                if fallback is None:
                    outputs[rows] = self.combine(self.opinions(inputs.take(rows)))
                else:
                    subset = self.fallbacks[fallback]
                    outputs[rows] = self.experts[subset].predict(inputs.take(rows).joined(subset))
        return outputs

    def to_arrays(self) -> dict[str, Array]:
        parts: dict[str, Any] = {_expert_name(subset): expert for subset, expert in self.experts.items()}
        parts |= {f"combiner{target}": rule for target, rule in enumerate(self.combiners)}
        return {
            f"{name}_{key}": array for name, part in parts.items() for key, array in part._asdict().items()
        }

    @staticmethod
    def from_arrays(
        arrays: Mapping[str, Array],
        method: Method,
        asked: list[Subset],
        targets: int,
        fallbacks: Sequence[Subset],
    ) -> "Fusion":
        def part(kind: Any, name: str) -> Any:
            return kind(*(arrays[f"{name}_{key}"] for key in kind._fields))

        expert, combiner = (Network, WeightedSum) if method == "weighted-sum" else (LSSVM, ANFIS)
        experts = {subset: part(expert, _expert_name(subset)) for subset in [*asked, *fallbacks]}
        combiners = [part(combiner, f"combiner{target}") for target in range(targets * (method != "feature"))]
        return Fusion(asked, experts, combiners, list(fallbacks))


def _expert_name(subset: Subset) -> str:
    return "expert" + "-".join(map(str, subset))
