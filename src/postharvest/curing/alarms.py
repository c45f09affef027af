"""What is wrong with a barn now, and whether it has been wrong for long enough to tell somebody."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from postharvest.curing.air import AirPeriod
from postharvest.curing.messages import Message
from postharvest.curing.screening import BULBS, MARK_NAMES, TIERS, meant_by
from postharvest.language import phrase

Level = Literal["notice", "warning", "critical"]
SEVERITY: dict[str, int] = {"notice": 1, "warning": 2, "critical": 3}

# Alarms of one kind are shown, sent and acknowledged together. A notice reports something that has
# happened, so it stays until it is acknowledged; the others clear with their cause.
KINDS: dict[str, tuple[Level, str]] = {
    "link_lost": ("critical", phrase("No readings")),
    "controller_frozen": ("critical", phrase("Controller frozen")),
    "controller_off": ("critical", phrase("Controller off during a cure")),
    "controller_fault": ("critical", phrase("Controller fault")),
    "sensor_fault": ("critical", phrase("Sensor fault")),
    "over_limit": ("critical", phrase("Over the schedule's limit")),
    "dry_high": ("critical", phrase("Dry-bulb high")),
    "dry_low": ("critical", phrase("Dry-bulb low")),
    "wet_high": ("critical", phrase("Wet-bulb high")),
    "wet_low": ("warning", phrase("Wet-bulb low")),
    "dry_wick": ("warning", phrase("Wet-bulb closing on dry-bulb")),
    "hold_overrun": ("warning", phrase("Hold overrun")),
    "schedule_invalid": ("warning", phrase("Schedule breaks its limits")),
    "program_over": ("warning", phrase("Schedule complete")),
    "sensor_silent": ("warning", phrase("Sensor silent")),
    "camera_silent": ("warning", phrase("No camera frames")),
    "air_temperature": ("warning", phrase("Temperature outside its band")),
    "air_humidity": ("warning", phrase("Humidity outside its band")),
    "storage": ("critical", phrase("Cannot store readings")),
    "disk_low": ("warning", phrase("Disk nearly full")),
    "model": ("warning", phrase("Model not usable")),
    "siren": ("warning", phrase("Siren not answering")),
    "webhook": ("warning", phrase("Alarms not delivered")),
    "write_failed": ("notice", phrase("Change not taken by the controller")),
    "stage_went_back": ("notice", phrase("Controller went back a stage")),
    "outage": ("notice", phrase("Station was down")),
    "clock": ("notice", phrase("Clock changed")),
}
CHANNEL_NAMES = {
    "dry_bulb": phrase("Dry-bulb"),
    "wet_bulb": phrase("Wet-bulb"),
    "humidity": phrase("Humidity"),
    "dry_bulb_lower": phrase("Lower dry-bulb"),
    "wet_bulb_lower": phrase("Lower wet-bulb"),
    "humidity_lower": phrase("Lower humidity"),
    "dry_setpoint": phrase("Dry-bulb set-point"),
    "wet_setpoint": phrase("Wet-bulb set-point"),
    "weight": phrase("Load weight"),
    "weight_loss": phrase("Weight loss"),
    "yellow_share": phrase("Yellow share"),
    "stem_moisture": phrase("Stem moisture"),
}
FAULT_NAMES = {
    "barn": phrase("barn"),
    "fan": phrase("fan"),
    "voltage": phrase("voltage"),
    "sensor": phrase("sensor"),
    "compressor_1": phrase("compressor 1"),
    "compressor_2": phrase("compressor 2"),
}
HUMIDITY_MARGIN = 3.0  # points of RH; about a hygrometer's error
AIR_MARGIN_C = 1.0
WICK_NEEDS_GAP_C = 2.0  # early in yellowing the schedule itself asks for nearly equal bulbs


@dataclass(frozen=True)
class Finding:
    kind: str
    message: Message
    part: str = ""  # which probe or fault, where a barn can have several alarms of one kind
    wait: float = 0.0  # seconds for which it must last


@dataclass(frozen=True)
class Tolerances:
    band: float = 2.0  # °C either side of a set-point
    wait: float = 900.0  # seconds outside the band
    overrun_hours: float = 1.0


@dataclass(frozen=True)
class BarnFacts:
    """One barn at one moment. Temperatures are in °C and ages in seconds."""

    good: Mapping[str, float] = field(default_factory=dict)  # fresh, and not marked
    marked: Mapping[str, tuple[str, float | None]] = field(default_factory=dict)  # fresh: mark, value
    stale: Mapping[str, float] = field(default_factory=dict)  # channel: age
    silent_for: float | None = None  # set once nothing at all has arrived for too long
    faults: Mapping[str, int] = field(default_factory=dict)
    switched_off: bool = False  # during a cure
    timer_still_for: float = 0.0  # the running controller's own minute counter
    targets: Mapping[str, float] = field(default_factory=dict)  # by channel
    ceilings: Mapping[str, float] = field(default_factory=dict)
    stage: int = 0
    hours_over: float | None = None  # beyond the stage's ramp and hold; negative before their end
    program_over: bool = False
    leaf_is_dry: bool = False  # with no water left to give, it lets the wet-bulb sink
    broken_limit: Message | None = None
    period: AirPeriod | None = None
    camera_silent_for: float | None = None


def message(template: str, /, **values: float | str) -> Message:
    return Message(template, values)


def find_faults(facts: BarnFacts, tolerances: Tolerances) -> list[Finding]:
    """Everything that is wrong with a barn in use. A cause is reported in place of what follows from it."""
    if facts.silent_for is not None:
        text = phrase("Nothing has arrived for {minutes} min. Check the power, the fan and the cable.")
        return [Finding("link_lost", message(text, minutes=max(1, round(facts.silent_for / 60))))]
    found = [*_controller(facts, tolerances), *_sensors(facts), *_limits(facts)]
    if facts.period:
        found += _air_bands(facts.good, facts.period, tolerances)
    elif not facts.switched_off:
        found += _bulbs(facts, tolerances)
    return found


def _controller(facts: BarnFacts, tolerances: Tolerances) -> Iterator[Finding]:
    for name, code in facts.faults.items():
        text = phrase("The controller reports a fault: {name} (code {code}).")
        yield Finding("controller_fault", message(text, name=FAULT_NAMES.get(name, name), code=code), name)
    over = facts.hours_over
    if facts.program_over:
        yield Finding(
            "program_over", message(phrase("The last hold is over. Check the leaf and end the cure."))
        )
    elif facts.switched_off:
        text = phrase(
            "The controller is off. Without the fan the leaf heats itself: restart it or end the cure."
        )
        yield Finding("controller_off", message(text))
    elif over is not None and over > tolerances.overrun_hours:
        text = phrase("Stage {stage} has run {hours} h past its ramp and hold.")
        yield Finding("hold_overrun", message(text, stage=facts.stage, hours=round(over, 1)))
    elif facts.timer_still_for > tolerances.wait:
        text = phrase("The controller answers, but its timer has stood still for {minutes} min.")
        yield Finding("controller_frozen", message(text, minutes=round(facts.timer_still_for / 60)))
    if facts.broken_limit:
        yield Finding("schedule_invalid", facts.broken_limit, wait=60)


def _sensors(facts: BarnFacts) -> Iterator[Finding]:
    for channel, (mark, value) in facts.marked.items():
        name = CHANNEL_NAMES.get(channel, channel)
        if channel in BULBS and value is not None:
            text = phrase("{name} reads {value_c}: {mark}. It is not used. Check the barn and the probe.")
            said = message(text, name=name, value_c=value, mark=MARK_NAMES[mark])
        else:
            said = message(phrase("{name}: {mark}. It is not used."), name=name, mark=MARK_NAMES[mark])
        yield Finding("sensor_fault" if channel in BULBS else "sensor_silent", said, channel, wait=30)
    for channel, age in facts.stale.items():
        text = phrase("{name} has sent nothing for {minutes} min.")
        said = message(text, name=CHANNEL_NAMES.get(channel, channel), minutes=round(age / 60))
        yield Finding("sensor_fault" if channel in BULBS else "sensor_silent", said, channel)
    heard = {*facts.good, *facts.marked, *facts.stale}
    for channel in facts.good:
        if (meant := meant_by(channel)) and meant not in heard:
            text = phrase("A sensor sends {name}, which is stored but not watched. Should it be {meant}?")
            said = message(text, name=channel, meant=meant)
            yield Finding("sensor_fault" if meant in BULBS else "sensor_silent", said, meant, wait=60)
    if facts.camera_silent_for is not None:
        text = phrase("No new frame for {minutes} min.")
        yield Finding("camera_silent", message(text, minutes=round(facts.camera_silent_for / 60)))


def _limits(facts: BarnFacts) -> Iterator[Finding]:
    for channel, value in facts.good.items():
        ceiling = facts.ceilings.get(channel.removesuffix("_lower"))
        # A set-point may sit right on its limit, and a controller swings about a degree around it.
        if ceiling is not None and value > ceiling + 1.5:
            text = phrase("{name} is {value_c}; the limit now is {limit_c}.")
            said = message(text, name=CHANNEL_NAMES[channel], value_c=value, limit_c=ceiling)
            yield Finding("over_limit", said, channel, wait=60)


def dry_wicks(good: Mapping[str, float], targets: Mapping[str, float]) -> dict[str, Message]:
    """The wet-bulbs that read far closer to their dry-bulb than the schedule asks at this point."""
    asked = targets.get("dry_bulb", 0.0) - targets.get("wet_bulb", float("inf"))
    gaps = {wet: good[dry] - good[wet] for wet, dry in TIERS.items() if wet in good and dry in good}
    text = phrase("The bulbs are {gap_dc} apart and should be {asked_dc}. Check the wick and its water.")
    return {
        wet: message(text, gap_dc=gap, asked_dc=asked)
        for wet, gap in gaps.items()
        if asked >= WICK_NEEDS_GAP_C and gap < asked / 4
    }


def _bulbs(facts: BarnFacts, tolerances: Tolerances) -> Iterator[Finding]:
    wicks = dry_wicks(facts.good, facts.targets)
    yield from (Finding("dry_wick", said, wet, tolerances.wait) for wet, said in wicks.items())
    for channel, target in facts.targets.items():
        value = facts.good.get(channel)
        if value is None or channel in wicks or abs(value - target) <= tolerances.band:
            continue
        text = phrase("{name} is {value_c}; the set-point is {target_c}.")
        said = message(text, name=CHANNEL_NAMES[channel], value_c=value, target_c=target)
        if value > target:
            yield Finding(f"{channel[:3]}_high", said, wait=tolerances.wait)
        elif channel == "dry_bulb" or not facts.leaf_is_dry:
            # Cold leaf takes hours to warm up at the start, and comes to no harm
            warming_up = facts.stage == 1
            yield Finding(f"{channel[:3]}_low", said, wait=tolerances.wait * (16 if warming_up else 2))


def _air_bands(good: Mapping[str, float], period: AirPeriod, tolerances: Tolerances) -> Iterator[Finding]:
    low, high = period.temperature
    if "dry_bulb" in good and not low - AIR_MARGIN_C <= good["dry_bulb"] <= high + AIR_MARGIN_C:
        text = phrase("It is {value_c}; {period} wants {low_c} to {high_c}.")
        said = message(text, value_c=good["dry_bulb"], period=period.name, low_c=low, high_c=high)
        yield Finding("air_temperature", said, wait=tolerances.wait)
    low, high = period.humidity
    if "humidity" in good and not low - HUMIDITY_MARGIN <= good["humidity"] <= high + HUMIDITY_MARGIN:
        text = phrase("Humidity is {value}%; {period} wants {low}% to {high}%.")
        said = message(text, value=round(good["humidity"]), period=period.name, low=low, high=high)
        yield Finding("air_humidity", said, wait=tolerances.wait)


class Debouncer:
    """Passes a finding once it has lasted its wait, and keeps it through a short lapse: nothing flickers."""

    LAPSE = 60.0

    def __init__(self) -> None:
        self._seen: dict[tuple[str, str], tuple[Finding, float, float]] = {}  # finding, first and last seen

    def resume(self, findings: Iterable[Finding], until: float) -> None:
        """Take up alarms that were standing before a restart, and keep them at least until then."""
        self._seen |= {(found.kind, found.part): (found, float("-inf"), until) for found in findings}

    def standing(self, findings: Sequence[Finding], seconds: float) -> list[Finding]:
        for found in findings:
            key = (found.kind, found.part)
            self._seen[key] = (found, self._seen[key][1] if key in self._seen else seconds, seconds)
        # Silence is no evidence that an earlier fault has gone.
        if not any(found.kind == "link_lost" for found in findings):
            self._seen = {key: seen for key, seen in self._seen.items() if seconds - seen[2] <= self.LAPSE}
        return [found for found, first, last in self._seen.values() if last - first >= found.wait]
