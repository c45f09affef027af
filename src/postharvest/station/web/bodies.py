"""What the API accepts."""

import math
from datetime import datetime
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from postharvest.curing.fields import Count, Number, Strict
from postharvest.curing.messages import Unit, to_celsius
from postharvest.curing.screening import TEMPERATURES
from postharvest.station.clock import Clock
from postharvest.station.credentials import Role
from postharvest.station.devices.registers import ChannelName
from postharvest.station.readings import Posted
from postharvest.station.settings import Mode, whole_number_as_text
from postharvest.station.state import Outcome

MOST_IN_A_BATCH = 1000


def _plain_text(text: str) -> str:
    if any(character < " " and character not in "\n\r\t" for character in text):
        raise ValueError("control characters are not allowed")
    return text.strip()


def _from_a_set_clock(moment: datetime) -> datetime:
    if not 2000 <= moment.year < 2200:
        raise ValueError("the sender's clock is not set. Set it, or leave the time out")
    return moment


Line = Annotated[
    str, BeforeValidator(whole_number_as_text), Field(max_length=80), AfterValidator(_plain_text)
]
Paragraph = Annotated[str, Field(max_length=4000), AfterValidator(_plain_text)]
Moment = Annotated[datetime, AfterValidator(_from_a_set_clock)]


class ReadingBody(BaseModel):
    """Give `id`, `time` or both: they are what makes a second sending harmless."""

    model_config = ConfigDict(
        extra="forbid",
        json_schema_extra={"examples": [{"id": "a-1041", "values": {"dry_bulb": 38.2, "wet_bulb": 36.1}}]},
    )

    id: Line | None = None
    time: Moment | None = Field(
        None, description="ISO 8601 or Unix seconds. Without it, the time of arrival."
    )
    unit: Unit = "C"
    values: dict[ChannelName, Number | None] = Field(min_length=1, max_length=100)

    @model_validator(mode="after")
    def _named(self) -> Self:
        if not self.id and self.time is None:
            raise ValueError("give the reading an `id` or a `time`, so that sending it twice does no harm")
        return self

    def posted(self, clock: Clock) -> Posted:
        values = {
            name: None
            if value is None or not math.isfinite(value)
            else round(to_celsius(value, self.unit), 4)
            if name in TEMPERATURES
            else value
            for name, value in self.values.items()
        }
        unix_time = self.time.timestamp() if self.time else None
        return Posted(self.id or f"at {unix_time}", unix_time and clock.seconds_at(unix_time), values)


class StartBody(Strict):
    name: Line = ""
    fresh_kg: Number | None = Field(
        None, gt=0, description="The load's fresh weight, for a barn with a scale."
    )
    inputs: dict[Line, float | Line] = Field(
        {}, max_length=20, description="Values of the models' --use columns."
    )


class EndBody(Strict):
    outcome: Outcome
    reason: Paragraph = ""
    cure: Line | None = Field(None, description="If given, only the cure with this id is ended.")


class NoteBody(Strict):
    text: Annotated[Paragraph, Field(min_length=1)]


class StageBody(Strict):
    stage: Count
    hours_ago: Number = Field(0.0, ge=0, le=2000, description="How long the leaf has been at this stage.")


class ModeBody(Strict):
    mode: Mode


class MoistureBody(Strict):
    percent: Number = Field(ge=0, le=100, description="Wet basis.")
    id: Line | None = None


class AcknowledgeBody(Strict):
    ids: list[str] = Field(min_length=1)


class KeyBody(Strict):
    name: Line
    role: Role = "viewer"
    barn: Line | None = None
