"""Tables and numbers as a person types them: an unknown key, or `true` for a number, is refused."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict


def _not_a_switch(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("write a number, not true or false")
    return value


Number = Annotated[float, BeforeValidator(_not_a_switch)]
Count = Annotated[int, BeforeValidator(_not_a_switch)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
