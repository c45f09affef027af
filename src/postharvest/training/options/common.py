"""The options that every job shares."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from postharvest.jobs.options import BaseOptions, Names
from postharvest.language import Language


class TrainOptions(BaseOptions):
    """A job's `Options` adds `method`, with its choices and default, and whatever else it needs."""

    target: Names = ()
    """The column to predict."""
    group: str | None
    """The column that names each row's cure or fruit, or `none` if all rows are independent."""
    time: str | None = None
    """The column that orders a group's rows. It feeds the clock-only baseline, not the model."""
    use: Names = ()
    """Columns that the model may read, separated by commas. It reads no others."""
    views: Names = ()
    """The columns that name photos or cubes. Default: all that do."""
    method: str
    seed: int = Field(0, ge=0, lt=2**31)
    """The same seed and data give the same model."""
    as_published: bool = False
    """Undo our departures from the method's paper."""
    language: Language = "en"
    """The language of the report."""
    work_dir: Path | None = None
    """Where decoded photos and checkpoints wait, so that a stopped run resumes. Default: by the output."""

    @field_validator("group")
    @classmethod
    def _none_means_independent(cls, group: str | None) -> str | None:
        return None if group is None or group.strip().lower() == "none" else group


class PhotoOptions(TrainOptions):
    mask: Literal["auto", "paper", "none"] | None = None
    """How to find the leaf; paper is the stacking paper's way. Default: auto, or none with no backdrop."""
    colour_card: bool = False
    """Correct colours by a 24-patch card, which must then be in every photo."""


@dataclass(frozen=True)
class Study:
    """One of a paper's tables: named sets of options, each laid over the user's own."""

    title: str
    """A `phrase`."""
    settings: dict[str, dict[str, Any]]
    """The others are compared with the first. In `views`, `#1` and `#2` stand for the sheet's own."""
