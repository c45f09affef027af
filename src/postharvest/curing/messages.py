"""Sentences kept as a template and its values, to be shown later in either language and either unit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from postharvest.language import tr

Unit = Literal["C", "F"]


def to_celsius(value: float, unit: Unit, *, difference: bool = False) -> float:
    return value if unit == "C" else (value - (0 if difference else 32)) / 1.8


def from_celsius(value: float, unit: Unit, *, difference: bool = False) -> float:
    return value if unit == "C" else value * 1.8 + (0 if difference else 32)


def degrees(celsius: float, unit: Unit, *, difference: bool = False) -> str:
    return f"{round(from_celsius(celsius, unit, difference=difference), 1):g} °{unit}"


@dataclass(frozen=True)
class Message:
    """A value whose name ends in `_c` is a temperature in °C; one ending in `_dc` is a difference of two."""

    template: str
    values: Mapping[str, int | float | str] = field(default_factory=dict)

    def text(self, unit: Unit = "C") -> str:
        return tr(self.template, **{name: _shown(name, value, unit) for name, value in self.values.items()})


def _shown(name: str, value: float | str, unit: Unit) -> str:
    if isinstance(value, str):
        return tr(value)
    if name.endswith(("_c", "_dc")):
        return degrees(value, unit, difference=name.endswith("_dc"))
    return f"{round(value, 1):g}"
