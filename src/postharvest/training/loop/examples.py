"""The rows that a network trains on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

Batch = dict[str, torch.Tensor]
Rows = NDArray[np.intp]


def _gather(arrays: Mapping[str, NDArray[Any]], rows: Rows) -> dict[str, NDArray[Any]]:
    return {name: array[rows] for name, array in arrays.items()}


@dataclass(frozen=True)
class Examples:
    """Row numbers, and a way to turn some of them into a batch of named arrays."""

    make: Callable[[Rows], Mapping[str, Any]]
    """Gives arrays or tensors with one entry per row. It may draw from torch's random numbers."""
    rows: Rows
    """Repeat a row to show it more than once in an epoch."""
    inputs: Sequence[str]
    """The arrays given to the network, in the order of its arguments. The others are for the loss."""
    identity: object = None
    """What tells this data from other data in a checkpoint's name. None looks inside `make`."""

    @classmethod
    def of(cls, inputs: Mapping[str, NDArray[Any]], **targets: NDArray[Any]) -> "Examples":
        """Every row of arrays in memory (or memory-mapped), which are never copied whole."""
        count = len(next(iter(inputs.values())))
        return cls(partial(_gather, {**inputs, **targets}), np.arange(count), tuple(inputs))

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: NDArray[Any]) -> "Examples":
        """A subset, by position or by a boolean mask."""
        return replace(self, rows=self.rows[positions])

    def batch(self, rows: Rows, device: torch.device) -> Batch:
        tensors = {name: torch.as_tensor(array) for name, array in self.make(rows).items()}
        return {
            name: tensor.to(device, torch.float32 if tensor.is_floating_point() else None)
            for name, tensor in tensors.items()
        }


def even_batches(rows: Rows, batch_size: int) -> list[Rows]:
    """Batches of nearly one size: a last batch of one row would break batch normalisation."""
    count = min(-(-len(rows) // batch_size), len(rows) // 2)
    return np.array_split(rows, max(count, 1))
