"""What a model file says about itself (format 1)."""

from datetime import UTC, datetime
from typing import Literal, Self, TypeVar

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, JsonValue, ValidationError, model_validator

from postharvest import __version__
from postharvest.errors import InputError
from postharvest.model.arrays import Array
from postharvest.model.intervals import Interval

FORMAT = 1
MOST_CATEGORIES = 100
Job = Literal["moisture", "stage", "rot", "schedule"]
Settings = TypeVar("Settings", bound=BaseModel)


class Target(BaseModel):
    """What a model predicts: a class if it has `classes`, else a number."""

    name: str
    unit: str = ""
    classes: list[str] = []
    ordered: bool = False
    interval: Interval | None = None
    lowest: FiniteFloat | None = None
    highest: FiniteFloat | None = None
    tolerances: tuple[FiniteFloat, FiniteFloat] | None = None
    """Errors under the first count toward the P1 share, and those over the second toward P2."""
    slope: FiniteFloat = 1.0
    offset: FiniteFloat = 0.0
    """`slope` and `offset` correct the graphs' output; only recalibration changes them."""

    def value(self, output: Array) -> Array:
        return self._possible(self.slope * output.astype(np.float64) + self.offset)

    def reading(self, output: Array) -> tuple[Array, Array, Array]:
        """A number's value, and the low and high ends of its 90% interval, from the graphs' output."""
        if self.interval is None:
            raise InputError(f"The model file is damaged: '{self.name}' has no interval. Copy it again.")
        value = self.value(output)
        low, high = self.interval.around(value)
        return value, self._possible(low), self._possible(high)

    def _possible(self, values: Array) -> Array:
        return np.asarray(np.clip(values, self.lowest, self.highest))


class InputColumn(BaseModel):
    """A `--use` column: a number, or a category if it has `categories`."""

    name: str
    categories: list[str] = Field([], max_length=MOST_CATEGORIES)
    coded: bool = False
    """A category as its position in `categories`, not as one 0/1 input each."""
    usual: list[FiniteFloat] = Field(min_length=1)
    """The encoded value that stands in for a blank or unknown cell."""
    lowest: FiniteFloat = 0.0
    highest: FiniteFloat = 0.0

    @property
    def width(self) -> int:
        return len(self.usual)

    @model_validator(mode="after")
    def _usual_fits(self) -> Self:
        if self.width != (len(self.categories) if self.categories and not self.coded else 1):
            raise ValueError("the usual value does not fit the categories")
        return self


class Manifest(BaseModel):
    format: int = FORMAT
    version: str = __version__
    created: datetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    job: Job
    method: str
    targets: list[Target] = Field(min_length=1)
    views: list[str] = []
    inputs: list[InputColumn] = []
    group: str | None = None
    time: str | None = None
    groups: list[str] = []
    """The groups trained on, so that `evaluate` can tell when a test sheet repeats them."""
    rows: int = 0
    simulated: bool = False
    scores: dict[str, JsonValue] = {}
    settings: dict[str, JsonValue] = {}
    """The job's and the method's own, each under a key of its own."""

    def part(self, key: str, kind: type[Settings]) -> Settings:
        """One entry of `settings`, validated."""
        try:
            return kind.model_validate(self.settings.get(key))
        except ValidationError as error:
            raise InputError(f"The model file is damaged (its '{key}' settings). Copy it again.") from error
