"""Read a schedule from a TOML file, in °C or °F, and refuse one that breaks its own limits."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError

from postharvest.curing.fields import CAPITAL, LOWER_CASE, Number, Strict, plain_word
from postharvest.curing.messages import Unit, degrees, to_celsius
from postharvest.curing.schedule import LIMITS, PHASES, SLACK, Limits, Phase, Schedule, Stage
from postharvest.errors import InputError
from postharvest.files.settings import read_toml

BUILT_IN = Path(__file__).parent / "schedules"
EXAMPLE = "ten-stage"
COLDEST = 5.0  # °C; no barn cures below it, so a lower figure is a slip

_SPELLINGS = {"color fixing": "colour fixing", "leaf drying": "colour fixing", "变黄": "yellowing"}
_SPELLINGS |= {"定色": "colour fixing", "干筋": "stem drying"}
_TEMPERATURES = ("yellowing_dry", "blade_wet", "stem_wet", "dry", "slow_from", "slow_to")
_RATIOS = ("shortest_hold", "longest_hold")


def _phase(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    word = plain_word(value).replace("-", " ").replace("_", " ").strip(" 期")
    return _SPELLINGS.get(word, word)


Rate = Annotated[Number, Field(ge=0.01)]
Share = Annotated[Number, Field(ge=1, le=100, description="per cent")]
Allowance = Annotated[Number, Field(ge=0)]


class _StageTable(Strict):
    phase: Annotated[Phase, BeforeValidator(_phase)]
    dry: Number
    wet: Number
    ramp: Rate
    hold: Annotated[Number, Field(ge=0, le=240)]
    sign: str = ""
    yellow_share: Share | None = None
    weight_loss: Share | None = None
    stem_moisture: Share | None = None


class _LimitsTable(Strict):
    region: Annotated[Literal["china", "us"], LOWER_CASE]
    yellowing_dry: Number | None = None
    blade_wet: Number | None = None
    stem_wet: Number | None = None
    dry: Number | None = None
    ramp: Rate | None = None
    slow_ramp: Rate | None = None
    slow_from: Number | None = None
    slow_to: Number | None = None
    dry_offset: Allowance | None = None
    wet_offset: Allowance | None = None
    drop: Allowance | None = None
    shortest_hold: Annotated[Number, Field(ge=0, le=1)] | None = None
    longest_hold: Annotated[Number, Field(ge=1, le=10)] | None = None


class _ScheduleFile(Strict):
    name: str = ""
    unit: Annotated[Unit, CAPITAL]
    start: Number | None = None
    limits: _LimitsTable
    stage: list[_StageTable] = Field(min_length=1)


def read_schedule(source: str | Path = EXAMPLE) -> Schedule:
    """Read a schedule file, or the built-in example by its name, "ten-stage"."""
    path = BUILT_IN / f"{EXAMPLE}.toml" if source == EXAMPLE else Path(source)
    try:
        written = _ScheduleFile.model_validate(read_toml(path))
    except ValidationError as error:
        faults = "; ".join(_fault_in_words(fault) for fault in error.errors()[:3])
        raise InputError(f"{path.name}: {faults}.") from error
    schedule = _in_celsius(written, path.stem)
    for number, fault in _faults(schedule):
        raise InputError(f"{path.name}, stage {number}: {fault}.")
    return schedule


def _fault_in_words(fault: Any) -> str:
    place = " ".join(str(part + 1) if isinstance(part, int) else part for part in fault["loc"])
    if fault["type"] == "extra_forbidden":
        tables: dict[str, type[Strict]] = {"stage": _StageTable, "limits": _LimitsTable}
        table = tables.get(fault["loc"][0], _ScheduleFile)
        return f"{place} is not a known key (the keys there are {', '.join(table.model_fields)})"
    if fault["type"] == "missing":
        hints = {
            "limits": ': add a [limits] table with region = "china" or "us"',
            "unit": ': write "C" or "F"',
        }
        return f"{place} is missing{hints.get(place, '')}"
    share = (
        " (it is in per cent)" if fault["loc"][-1] in ("yellow_share", "weight_loss", "stem_moisture") else ""
    )
    return f"{place} is {fault['input']!r:.60}: {fault['msg'].removeprefix('Value error, ')}{share}"


def _in_celsius(written: _ScheduleFile, stem: str) -> Schedule:
    unit = written.unit
    changes = {
        key: value if key in _RATIOS else to_celsius(value, unit, difference=key not in _TEMPERATURES)
        for key, value in written.limits.model_dump(exclude={"region"}, exclude_none=True).items()
    }
    limits: Limits = replace(LIMITS[written.limits.region], **changes)
    stages = tuple(
        replace(
            Stage(**stage.model_dump()),
            dry=to_celsius(stage.dry, unit),
            wet=to_celsius(stage.wet, unit),
            ramp=to_celsius(stage.ramp, unit, difference=True),
        )
        for stage in written.stage
    )
    start = min(Schedule.start, stages[0].dry) if written.start is None else to_celsius(written.start, unit)
    return Schedule(written.name or stem, stages, limits, start, unit)


def _faults(schedule: Schedule) -> list[tuple[int, str]]:
    limits, faults = schedule.limits, []

    def shown(value: float, difference: bool = False) -> str:
        return degrees(value, schedule.unit, difference=difference)

    before = peak = schedule.start
    phase = PHASES[0]
    for number, stage in enumerate(schedule.stages, 1):
        dry, wet = f"the dry-bulb, {shown(stage.dry)},", f"the wet-bulb, {shown(stage.wet)},"
        highest_dry, highest_wet = limits.highest_dry(stage.phase), limits.highest_wet(stage.phase)
        fastest = limits.fastest_ramp(before, stage.dry)
        over = f"is above the limit for {stage.phase}, {{}}. Lower it, or check `unit` and [limits]"
        checks = [
            (stage.wet > stage.dry + SLACK, f"{wet} is above {dry[:-1]}. Swap them, or lower the wet-bulb"),
            (min(stage.wet, before) < COLDEST, f"{shown(min(stage.wet, before))} is too cold. Check `unit`"),
            (max(stage.dry, before) > 100, f"{shown(max(stage.dry, before))} is too hot. Check `unit`"),
            (stage.dry > highest_dry + SLACK, f"{dry} {over.format(shown(highest_dry))}"),
            (stage.wet > highest_wet + SLACK, f"{wet} {over.format(shown(highest_wet))}"),
            (
                stage.dry > before + SLACK and stage.ramp > fastest + SLACK,
                f"the ramp, {shown(stage.ramp, True)}/h, is above the limit, {shown(fastest, True)}/h",
            ),
            (
                stage.phase != "yellowing" and stage.dry < peak - limits.drop - SLACK,
                f"{dry} is more than {shown(limits.drop, True)} below the {shown(peak)} reached before it",
            ),
            (
                PHASES.index(stage.phase) < PHASES.index(phase),
                f"{stage.phase} cannot follow {phase}. The order is {', '.join(PHASES)}",
            ),
        ]
        faults += [(number, fault) for broken, fault in checks if broken]
        before, peak, phase = stage.dry, max(peak, stage.dry), stage.phase
    return faults
