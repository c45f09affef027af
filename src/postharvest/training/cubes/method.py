"""What a rot method is given and gives back."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from postharvest.model.arrays import Array
from postharvest.reports.page import Section
from postharvest.training.network_splits import NetworkSplit


@dataclass
class Mapper:
    """The parts of a model file that make its maps."""

    settings: dict[str, Any]
    """Fields of `RotSettings`."""
    arrays: dict[str, Array] = field(default_factory=dict)
    graphs: dict[str, bytes] = field(default_factory=dict)


class Method(Protocol):
    def splits(self) -> list[NetworkSplit]:
        """Of the samples' units. The model of the last split is the one to keep."""

    def fit(self, split: NetworkSplit, chosen: Array, label: str) -> Mapper:
        """Train on the split's units, and on the chosen ones of the training bands."""

    def sections(self) -> list[Section]: ...
