"""What users can set when predicting, and the checking of any options."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from postharvest.errors import InputError

Checked = TypeVar("Checked", bound=BaseModel)


def split_names(value: object) -> tuple[str, ...]:
    parts = value if isinstance(value, list | tuple) else [] if value is None else [value]
    return tuple(name.strip() for part in parts for name in re.split("[,，]", str(part)) if name.strip())


Names = Annotated[tuple[str, ...], BeforeValidator(split_names)]
"""Given as a list, or as one text with commas."""


class BaseOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True)


class PredictOptions(BaseOptions):
    tracking: bool = True
    """Stage: use each group's earlier frames, where rows have a group and a time."""
    group: str | None = None
    """Stage: the group column to track by, if it is not the training sheet's."""
    time: str | None = None
    """Stage: the time column to track by, if it is not the training sheet's."""
    overlays: Path | None = None
    """Rot: the folder for lesion maps."""
    recall: float | None = Field(None, gt=0, lt=1)
    """Rot: set the threshold so that this share of rotten fruit is caught, such as 0.95."""
    white: Path | None = None
    """Rot: a white reference for every cube."""
    dark: Path | None = None
    """Rot: a dark reference for every cube."""


def first_problem(error: ValidationError) -> str:
    """The first wrong option, by its name on the command line."""
    problem = error.errors()[0]
    reason = problem["msg"].removeprefix("Value error, ")
    return f"--{str(problem['loc'][0]).replace('_', '-')}: {reason}" if problem["loc"] else reason


def validated(kind: type[Checked], options: Mapping[str, Any]) -> Checked:
    """Build options, or refuse with the first wrong one named."""
    try:
        return kind.model_validate(options)
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["type"] == "extra_forbidden":
            name = str(problem["loc"][0])
            nearest = get_close_matches(name, list(kind.model_fields), n=1, cutoff=0)
            raise InputError(f"There is no option '{name}'. Did you mean '{nearest[0]}'?") from error
        raise InputError(first_problem(error)) from error
