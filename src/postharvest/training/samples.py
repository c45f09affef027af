"""What a photo method is given, and what it gives back."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from postharvest.jobs.photos import PhotoRecipe
from postharvest.model.arrays import Array
from postharvest.model.manifest import InputColumn, Target
from postharvest.reports.page import Section


@dataclass
class PhotoSamples:
    target: Target
    y: Array
    """Numbers, or class indices."""
    groups: Array
    times: Array | None
    features: Array
    """[rows, views, features]"""
    pixels: Array | None
    """[rows, views, side, side, 3], uint8 RGB."""
    quality: Array
    columns: Array
    """[rows, width]: the `--use` columns, encoded. The width may be 0."""
    inputs: list[InputColumn]
    views: list[str]
    recipe: PhotoRecipe
    paths: list[tuple[Path | None, ...]] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.y)

    def graph_inputs(self, rows: Array | slice) -> dict[str, Array]:
        inputs = {"features": self.features[rows], "columns": self.columns[rows]}
        return inputs if self.pixels is None else inputs | {"pixels": self.pixels[rows]}


class Looks(NamedTuple):
    """Each row's `look`: a short description of it, made without its measured value."""

    final: Array
    by_fold: list[tuple[Array, Array]]
    """A fold's held-out rows, and every row's look as learned without them."""


@dataclass
class Fitted:
    graphs: dict[str, bytes]
    """In running order. The last gives `output`; any may give `embedding`, `heat` and `look`."""
    held_out: Array
    """`output` for each row from a model that never saw its group; NaN for rows never held out."""
    check_rows: Array
    check_outputs: Array
    """The training library's own `output` for `check_rows`, which the graphs must reproduce."""
    tolerance: float = 1e-3
    """The largest difference allowed in that check: in deviations of a number target, or in logits."""
    embedding: Array | None = None
    """Each row's `embedding`, if at hand. Otherwise the graphs are run on some of the rows to get it."""
    looks: Looks | None = None
    """For ordered stages, where the graphs give `look`."""
    arrays: dict[str, Array] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    """Added to the manifest's, under a key of the method's own."""
    sections: list[Section] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
