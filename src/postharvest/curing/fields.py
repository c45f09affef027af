"""Tables, words and numbers as a person types them: an unknown key, or `true` for a number, is refused."""

import unicodedata
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict


def _not_a_switch(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("write a number, not true or false")
    return value


def plain_word(text: str) -> str:
    """A keyword in any letter case or width."""
    return unicodedata.normalize("NFKC", text).strip().lower()


LOWER_CASE = BeforeValidator(lambda value: plain_word(value) if isinstance(value, str) else value)
CAPITAL = BeforeValidator(
    lambda value: plain_word(value).strip("° ").upper() if isinstance(value, str) else value
)

Number = Annotated[float, BeforeValidator(_not_a_switch)]
Count = Annotated[int, BeforeValidator(_not_a_switch)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
