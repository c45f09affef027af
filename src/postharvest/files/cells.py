"""What one cell says: nothing, a name or a figure, however it was typed."""

import re
import unicodedata
from datetime import date, datetime, time
from typing import Any, Self

import numpy as np
import pandas as pd

FORMULA_START = r"\s*[=+\-@＝＋－＠]|[\t\r]"
"""How text starts that a spreadsheet would run."""

_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u202a\u202c\u2060\ufeff\x00")) | {0x2212: "-"}
# "None" and "无" are left out: they are also the names of classes, such as no rot.
_BLANKS = frozenset(
    {"", "-", "--", "---", "–", "—", "——", "/", "\\", ".", "?", "na", "n/a", "n.a.", "nan", "nat", "<na>"}
    | {"null", "缺", "缺失", "未测", "#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0{1,2}|(-?\d+)\.0+")
_EXPONENT = re.compile(r"-?\d(\.\d+e[+-]?|e[+-])\d{1,2}", re.IGNORECASE)


class TypedNumber(float):
    """A number that remembers its spelling, so that 85.20 or 85% is written back as it came."""

    __slots__ = ("text",)
    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text.removesuffix("%"))
        number.text = text
        return number

    def __str__(self) -> str:
        return self.text

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self.text,)


def as_typed(cell: Any) -> str:
    """The cell as text, spelled as the user spelled it."""
    if isinstance(cell, str | TypedNumber):
        return str(cell)
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return ""
    if isinstance(cell, float | np.floating):
        return str(cell).removesuffix(".0")
    if isinstance(cell, datetime):
        return cell.isoformat(sep=" ")
    return cell.isoformat() if isinstance(cell, date | time) else str(cell)


def tidy(cell: Any) -> str:
    """The cell's text without full-width forms, invisible marks or stray spaces."""
    text = as_typed(cell)
    if not text.isascii() or "\x00" in text:
        text = unicodedata.normalize("NFKC", text).translate(_INVISIBLE)
    return " ".join(text.split())


def tidy_all(texts: list[str]) -> list[str]:
    """Most columns need no tidying, which one look at all their cells together shows."""
    joined = " ".join(filter(None, texts))
    return texts if tidy(joined) == joined else list(map(tidy, texts))


def is_blank(text: str) -> bool:
    """Whether tidied text is one of the ways people and spreadsheets write "no value"."""
    return len(text) < 8 and text.lower() in _BLANKS


def label_text(cell: Any) -> str:
    """The cell as the name of a class or group: 1, 1.0 and " 1" agree, while 007 and 1.10 stay as typed."""
    text = tidy(cell)
    if is_blank(text):
        return ""
    if text[-1] in ".。" and text[-2:-1].isalpha():
        return text[:-1]
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return whole[1] or whole[2]
    return as_typed(float(text)) if _EXPONENT.fullmatch(text) else text


def label_key(cell: Any) -> str:
    """Equal for two spellings of one label. Use it to match a sheet's labels with a model's."""
    return label_text(cell).casefold()


def header_key(name: Any) -> str:
    """Equal for `days_left`, `Days Left` and `days-left`."""
    return re.sub(r"[\s_-]+", "", tidy(name).casefold())


def quoted(cell: Any) -> str:
    """The cell for a message, cut short."""
    text = " ".join(as_typed(cell).split())
    return f"'{text}'" if len(text) <= 60 else f"'{text[:57]}...'"
