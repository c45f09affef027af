"""Air-curing: bands of temperature and humidity, period by period."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import AfterValidator, Field

from postharvest.curing.fields import Number, Strict
from postharvest.language import phrase


def _ordered(band: tuple[float, float]) -> tuple[float, float]:
    if not band[0] <= band[1]:
        raise ValueError("give the lower end first, as in [22, 28]")
    return band


Band = Annotated[tuple[Number, Number], AfterValidator(_ordered)]


class AirPeriod(Strict):
    name: str
    temperature: Band
    humidity: Band
    days: Band
    ends_at_moisture: Number = Field(ge=0, le=100)

    @property
    def usual_hours(self) -> float:
        return 12 * (self.days[0] + self.days[1])


def _period(name: str, temperature: Band, humidity: Band, days: Band, moisture: float) -> AirPeriod:
    return AirPeriod(
        name=name, temperature=temperature, humidity=humidity, days=days, ends_at_moisture=moisture
    )


# Assumed figures for cigar leaf, not a published standard. A real barn should have its owner's.
EXAMPLE_PERIODS = (
    _period(phrase("Wilting"), (22, 28), (85, 90), (2, 4), 80),
    _period(phrase("Yellowing"), (25, 30), (80, 85), (3, 6), 70),
    _period(phrase("Browning"), (28, 32), (70, 80), (5, 8), 45),
    _period(phrase("Fixing"), (30, 35), (55, 70), (5, 8), 25),
    _period(phrase("Stem drying"), (35, 40), (35, 55), (5, 10), 13),
)


def period_is_over(periods: Sequence[AirPeriod], number: int, hours: float, moisture: float | None) -> bool:
    """Whether period `number` (from 1) has ended after this long.

    The leaf's moisture decides within the period's range of days; with no reading, the range's middle does.
    """
    period = periods[number - 1]
    if number == len(periods) or hours < 24 * period.days[0]:
        return False
    if moisture is None:
        return hours >= period.usual_hours
    return moisture <= period.ends_at_moisture or hours >= 24 * period.days[1]
