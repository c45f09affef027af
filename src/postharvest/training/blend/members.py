"""The members that are quick to fit: kernel ridge, boosted trees, and the sheet's columns alone."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from postharvest.language import phrase
from postharvest.model.arrays import Array
from postharvest.model.manifest import Target
from postharvest.training.blend.kernels import Kernel, KernelRidges, Space
from postharvest.training.clock import clock_learner
from postharvest.training.samples import PhotoSamples
from postharvest.training.tabular_export import estimator_graph, linear_graph

ALL_FEATURES = phrase("All photo features, kernel ridge")
COLOUR = phrase("Colour and texture, kernel ridge")
TREES = phrase("Colour and texture, boosted trees")
CLOCK = phrase("No photo: the sheet's columns, or a constant")

_LOOSELY, _CLOSELY = {"categories": 0.15, "numbers": 0.3}, {"categories": 1.0, "numbers": 10.0}
_PHOTO_RATE = 0.4
# The mix chooses among these, so nothing else is searched. Low rates are nearly linear, and suit few groups.
_KERNELS = [
    Kernel({"photos": _PHOTO_RATE, **_LOOSELY}, 0.05),
    Kernel({"photos": 0.15, "categories": 0.05, "numbers": 0.1}, 0.005),
    Kernel({"photos": 0.03, "categories": 0.03, "numbers": 0.03}, 0.1),
    Kernel({"colour": 0.3, **_LOOSELY}, 0.05),
    Kernel({"colour": 0.02, "categories": 0.02, "numbers": 0.02}, 0.01),
]
# These compare a photo with those of the same day and treatment: is this one ahead of them, or behind?
_COLUMN_KERNELS = [
    Kernel({"photos": 0.2, **_CLOSELY}, 0.2),
    Kernel({"colour": 0.15, **_CLOSELY}, 0.2),
    Kernel({"categories": 2.0, "numbers": 20.0}, 0.5),
]
_USUAL_WEIGHTS = {ALL_FEATURES: 4.0, COLOUR: 1.0, TREES: 4.0, CLOCK: 0.1}
_NETWORK_SHARE = 2 / 3  # of the distance between two photos
_LOGITS_PER_SCORE = 8.0
_LEAST_CHANCE = 1e-3
_LOOK_DIRECTIONS = 96


@dataclass(frozen=True)
class Inputs:
    """What the members read from each row."""

    features: Array
    columns: Array
    described: Array | None

    def take(self, rows: Array) -> "Inputs":
        return Inputs(
            self.features[rows], self.columns[rows], None if self.described is None else self.described[rows]
        )

    def tensors(self) -> tuple[Tensor, Tensor, Tensor | None]:
        features, columns = (
            torch.as_tensor(part, dtype=torch.float32) for part in (self.features, self.columns)
        )
        return features, columns, None if self.described is None else torch.as_tensor(self.described)

    @property
    def table(self) -> Array:
        """For the trees: the features averaged over the views, then the columns."""
        return np.hstack([self.features.mean(1), self.columns]).astype(np.float32)

    def table_graph(self) -> bytes:
        (views, width), columns = self.features.shape[1:], self.columns.shape[1]
        keep = np.eye(width + columns)
        weights = np.vstack([*[keep[:width] / views] * views, keep[width:]])
        return linear_graph({"features": views * width, "columns": columns}, weights, 0 * keep[0], "table")


class _Trees:
    """Boosted trees, or a constant where there is nothing to split or nothing to tell apart."""

    def __init__(self, learner: Any, table: Array, y: Array, classes: int) -> None:
        self.width = table.shape[1]
        self.constant = np.bincount(y, minlength=classes) / len(y) if classes else np.array([np.median(y)])
        self.learner = learner.fit(table, y) if np.ptp(table, axis=0).any() and np.ptp(y) > 0 else None

    def predict(self, table: Array) -> Array:
        """A number, or the chance of each class, seen in training or not."""
        output = np.tile(self.constant, (len(table), 1))
        if self.learner is not None:
            scores = self.learner.booster_.predict(table, num_threads=1).reshape(len(table), -1)
            seen = getattr(self.learner, "classes_", [0])
            output[:, seen] = scores if scores.shape[1] == len(seen) else np.hstack([1 - scores, scores])
        return output.astype(np.float32)

    def graph(self, source: str, output: str, table_width: int) -> bytes:
        if self.learner is not None:
            return estimator_graph(self.learner, self.width, source, output)
        return linear_graph(
            {"table": table_width}, np.zeros((table_width, len(self.constant))), self.constant, output
        )


class Members(nn.Module):
    """Fitted on some rows; gives every member's opinion of others, as [rows, opinions, outputs]."""

    def __init__(self, samples: PhotoSamples, inputs: Inputs, rows: Array, seed: int) -> None:
        super().__init__()
        self.target: Target = samples.target
        known, y, classes = inputs.take(rows), samples.y[rows], len(samples.target.classes)
        is_category = np.array(
            [bool(column.categories) for column in samples.inputs for _ in column.usual], bool
        )
        kinds = {"categories": np.flatnonzero(is_category), "numbers": np.flatnonzero(~is_category)}
        self.column_kinds = {kind: positions.tolist() for kind, positions in kinds.items() if len(positions)}

        parts = self._parts(*known.tensors())
        weights = torch.ones(parts["photos"].shape[2])
        if known.described is not None:
            own, deep = known.features.shape[2], known.described.shape[2]
            weights[own:] = (_NETWORK_SHARE / (1 - _NETWORK_SHARE) * own / deep) ** 0.5
        spaces = {name: Space(part) for name, part in parts.items() if name != "photos"}
        spaces["photos"] = Space(parts["photos"], weights, agreed=True)
        self.spaces = spaces
        targets = torch.as_tensor(np.eye(classes)[y] if classes else y[:, None], dtype=torch.float32)
        self.ridges = KernelRidges(
            _KERNELS + (_COLUMN_KERNELS if self.column_kinds else []), spaces, parts, targets
        )

        learner = clock_learner(self.target, len(y), seed).set_params(
            extra_trees=True, max_bin=63, colsample_bytree=0.5
        )
        self.trees = _Trees(learner, known.table, y, classes)
        self.clock = _Trees(clock_learner(self.target, len(y), seed), known.columns, y, classes)

    @property
    def names(self) -> list[str]:
        """The family of each opinion, as a template for `tr`."""
        ridges = [
            ALL_FEATURES if "photos" in kernel.rates else COLOUR if "colour" in kernel.rates else CLOCK
            for kernel in self.ridges.kernels
        ]
        # The clock comes last.
        return [*ridges * (2 if self.target.ordered else 1), TREES, CLOCK]

    @property
    def usual_weights(self) -> Array:
        """Where the mix starts from, and stays near if there are few groups."""
        return np.array([_USUAL_WEIGHTS[name] for name in self.names])

    def _parts(self, features: Tensor, columns: Tensor, described: Tensor | None) -> dict[str, Tensor]:
        photos = features if described is None else torch.cat([features, described], 2)
        by_kind = {kind: columns[:, None, positions] for kind, positions in self.column_kinds.items()}
        return {"photos": photos, "colour": features, **by_kind}

    def forward(
        self, features: Tensor, columns: Tensor, described: Tensor | None, trees: Tensor, clock: Tensor
    ) -> Tensor:
        fits, boosted = self.ridges(self._parts(features, columns, described)), torch.stack([trees, clock], 1)
        if not self.target.classes:
            return torch.cat([fits, boosted], 1)
        opinions = [_LOGITS_PER_SCORE * fits]
        if self.target.ordered:
            # The same fit read as a regression on the stage's position: a bell around that position.
            stages = torch.arange(len(self.target.classes), dtype=torch.float32)
            position = (fits * stages).sum(2, keepdim=True)
            opinions.append(-(stages - position).square())
        return torch.cat([*opinions, (boosted + _LEAST_CHANCE).log()], 1)

    def look(self, features: Tensor, columns: Tensor, described: Tensor | None) -> Tensor:
        """The main directions of the photos' space, then the columns' spaces."""
        parts = self._parts(features, columns, described)
        places = {name: space(parts[name]) for name, space in self.spaces.items()}
        by_kind = [places[kind] * (_LOOSELY[kind] / _PHOTO_RATE) ** 0.5 for kind in self.column_kinds]
        return torch.cat([places["photos"][:, -_LOOK_DIRECTIONS:], *by_kind], 1)

    def tree_outputs(self, inputs: Inputs) -> dict[str, Array]:
        return {"trees": self.trees.predict(inputs.table), "clock": self.clock.predict(inputs.columns)}

    def tree_graphs(self, inputs: Inputs) -> dict[str, bytes]:
        """The graphs that give `tree_outputs` in the model file."""
        width = self.trees.width
        return {
            "blend_table": inputs.table_graph(),
            "blend_trees": self.trees.graph("table", "trees", width),
            "blend_clock": self.clock.graph("columns", "clock", width),
        }

    def opinions(self, inputs: Inputs, rows: Array) -> Array:
        blocks = [inputs.take(block) for block in np.array_split(rows, len(rows) // 2048 + 1)]
        return np.concatenate(
            [
                self(*block.tensors(), *map(torch.as_tensor, self.tree_outputs(block).values())).numpy()
                for block in blocks
            ]
        )
