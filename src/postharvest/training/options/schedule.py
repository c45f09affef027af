"""The options of `train schedule`, and the fusion paper's comparison as a study."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from postharvest.jobs.options import Names, split_names
from postharvest.language import phrase
from postharvest.training.options.common import Study, TrainOptions


def _as_texts(value: object) -> object:
    """Python callers may give a mapping from sensor to columns."""
    if isinstance(value, dict):
        return [f"{name}={','.join(split_names(columns))}" for name, columns in value.items()]
    return [value] if isinstance(value, str) else value


class Options(TrainOptions):
    target: Names = ()
    """The columns to predict. To give advice they need their roles: switch=COL,dry=COL,wet=COL."""
    sensor: Annotated[tuple[str, ...], BeforeValidator(_as_texts)] = ()
    """NAME=COL,COL, once per sensor; * matches any text. Cells hold numbers, or name photos or curves."""
    method: Literal["hybrid", "decision", "feature", "weighted-sum"] = "hybrid"
    """The paper's three ways of fusing sensors, or its rival: neural networks under a weighted sum."""
    schedule: str = "ten-stage"
    """The preset schedule's file, for the baseline that changes nothing. Default: the built-in example."""
    unit: Literal["C", "F"] | None = None
    """The unit of the dry and wet targets. Default: C; it must be given if the schedule is in F."""
    odour_window: Annotated[tuple[float, ...], BeforeValidator(split_names)] = (15.0, 40.0)
    """The minutes of a raw odour curve to integrate: from barn air entering to the end of the purge."""
    smoothing: float = Field(4.5, ge=0, allow_inf_nan=False)
    """Smooth the sensor named moisture over this much of its past, in the --time column's unit. 0: do not."""
    centres: int = Field(400, ge=10, le=10_000)
    """A log of over twice this many rows is fitted with this many kernel centres. More is slower."""


STUDIES = {
    "fusion": Study(
        phrase("Fusion schemes (the paper's Table 3, with its rival)"),
        {method: {"method": method} for method in ("hybrid", "decision", "feature", "weighted-sum")},
    ),
    "departures": Study(
        phrase("Hybrid fusion, with and without our departures from the paper"),
        {"hybrid": {"method": "hybrid"}, "as published": {"method": "hybrid", "as_published": True}},
    ),
}
