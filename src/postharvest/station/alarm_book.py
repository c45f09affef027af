"""The alarms that stand. They live in memory first, so that they work while the database does not."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Literal

from postharvest.curing.alarms import (
    KINDS,
    SEVERITY,
    BarnFacts,
    Debouncer,
    Finding,
    Level,
    Tolerances,
    find_faults,
)
from postharvest.curing.messages import Message
from postharvest.station.barn import AIR_CHANNELS, Barn, Site, new_id
from postharvest.station.storage import tables
from postharvest.station.storage.queries import Record
from postharvest.station.storage.store import Row

THE_STATION = ""  # in place of a barn's id
START_GRACE_SECONDS = 1800.0  # between opening a cure and switching its controller on


@dataclass
class Alarm:
    id: str
    barn: str
    kind: str
    part: str
    message: Message
    raised: float
    cleared: float | None = None
    acknowledged: float | None = None
    acknowledged_by: str | None = None
    unsent: Literal["raised", "cleared", ""] = ""

    @property
    def level(self) -> Level:
        return KINDS[self.kind][0]

    @property
    def title(self) -> str:
        return KINDS[self.kind][1]

    @property
    def urgency(self) -> tuple[int, bool]:
        return SEVERITY[self.level], self.acknowledged is None

    @staticmethod
    def from_record(record: Record) -> "Alarm":
        fields: Record = record | {"message": Message(**record["message"])}
        return Alarm(**fields)


def grouped(alarms: Iterable[Alarm]) -> list[list[Alarm]]:
    """By kind, worst first: one power cut is one entry, however many barns it stops."""
    groups: dict[str, list[Alarm]] = defaultdict(list)
    for alarm in alarms:
        groups[alarm.kind].append(alarm)
    return sorted(groups.values(), key=lambda group: max(alarm.urgency for alarm in group), reverse=True)


class AlarmBook:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._standing: dict[str, dict[tuple[str, str], Alarm]] = defaultdict(dict)
        self._debouncers: dict[str, Debouncer] = defaultdict(Debouncer)
        self.unsent: dict[str, Alarm] = {}

    def resume(self, records: Iterable[Record], barns: dict[str, Barn]) -> None:
        now = self._site.clock.now()
        for alarm in map(Alarm.from_record, records):
            if alarm.unsent and self._site.settings.alarms.webhook:
                self.unsent[alarm.id] = alarm
            if alarm.cleared is not None:
                continue
            self._standing[alarm.barn][alarm.kind, alarm.part] = alarm
            if alarm.barn != THE_STATION and alarm.barn not in barns:
                self._clear(alarm)
            elif alarm.level != "notice":
                grace = barns[alarm.barn].silence_allowed if alarm.barn else 0.0
                self._debouncers[alarm.barn].resume(
                    [Finding(alarm.kind, alarm.message, alarm.part)], now + grace
                )

    def of(self, barn: str) -> list[Alarm]:
        return sorted(self._standing[barn].values(), key=lambda alarm: alarm.urgency, reverse=True)

    def all(self) -> list[Alarm]:
        return [alarm for alarms in self._standing.values() for alarm in alarms.values()]

    def update(self, barn: str, findings: Sequence[Finding]) -> None:
        """Raise and clear a barn's alarms to match what is wrong with it now."""
        standing = self._standing[barn]
        lasting = self._debouncers[barn].standing(findings, self._site.clock.now())
        keys = {(found.kind, found.part) for found in lasting}
        for key, alarm in list(standing.items()):
            if key not in keys and alarm.level != "notice":
                self._clear(alarm)
        for found in lasting:
            if known := standing.get((found.kind, found.part)):
                known.message = found.message
            else:
                self._raise(barn, found)

    def notice(self, barn: Barn | None, kind: str, message: Message) -> None:
        """Report something that has happened. It takes the place of an earlier notice of its kind."""
        owner = barn.id if barn else THE_STATION
        if earlier := self._standing[owner].get((kind, "")):
            self._clear(earlier)
        self._raise(owner, Finding(kind, message))

    def acknowledge(self, ids: Collection[str], who: str) -> int:
        """Only the alarms named, so that one raised since the page was drawn still sounds."""
        chosen = [alarm for alarm in self.all() if alarm.id in ids and alarm.acknowledged is None]
        for alarm in chosen:
            alarm.acknowledged, alarm.acknowledged_by = self._site.clock.now(), who
            if alarm.level == "notice":
                self._clear(alarm)
            else:
                self._save(alarm)
        return len(chosen)

    def calls_for_siren(self, level: Level) -> bool:
        return any(
            alarm.acknowledged is None and SEVERITY[alarm.level] >= SEVERITY[level] for alarm in self.all()
        )

    def sent(self, alarm: Alarm, news: str) -> None:
        still_owed = news == "raised" and alarm.cleared is not None and alarm.level != "notice"
        alarm.unsent = "cleared" if still_owed else ""
        if not still_owed:
            del self.unsent[alarm.id]
        self._save(alarm)

    def _raise(self, barn: str, found: Finding) -> None:
        alarm = Alarm(new_id(), barn, found.kind, found.part, found.message, self._site.clock.now())
        self._standing[barn][found.kind, found.part] = alarm
        self._owe(alarm, "raised")

    def _clear(self, alarm: Alarm) -> None:
        del self._standing[alarm.barn][alarm.kind, alarm.part]
        alarm.cleared = self._site.clock.now()
        self._owe(alarm, "" if alarm.level == "notice" else "cleared")

    def _owe(self, alarm: Alarm, news: Literal["raised", "cleared", ""]) -> None:
        if news and not alarm.unsent and self._site.settings.alarms.webhook and alarm.kind != "webhook":
            alarm.unsent = news
            self.unsent[alarm.id] = alarm
        self._save(alarm)

    def _save(self, alarm: Alarm) -> None:
        self._site.store.later(Row(tables.alarms, asdict(alarm), replace=True))


def _silent_for(barn: Barn, now: float) -> float | None:
    cure, latest = barn.state.cure, barn.state.latest
    heard = [latest[channel].time for channel in AIR_CHANNELS if channel in latest]
    if barn.controller:
        heard = [barn.heard_at] if barn.snapshot else heard
    elif not heard and barn.settings.camera:
        return None  # a barn with only a camera
    last = max(heard, default=cure.started if cure else barn.awake_since)
    waited = now - max(last, barn.awake_since, cure.started if cure and not barn.controller else last)
    return now - last if waited > barn.silence_allowed else None


def _camera_silent_for(barn: Barn, now: float) -> float | None:
    cure, frame = barn.state.cure, barn.state.frame
    if cure is None or not (barn.settings.camera or (frame and frame.time >= cure.started)):
        return None
    last = max(cure.started, frame.time if frame else cure.started)
    # A camera that sends its own frames keeps its own pace, which may be hourly.
    fetched = barn.settings.camera is not None and barn.settings.camera.url is not None
    allowed = max(3 * 60 * barn.site.settings.frame_minutes, 0 if fetched else 7200)
    return now - last if now - max(last, barn.awake_since) > allowed else None


def _facts(barn: Barn) -> BarnFacts:
    now, cure, snapshot = barn.now(), barn.state.cure, barn.fresh_snapshot
    if (silent_for := _silent_for(barn, now)) is not None:
        return BarnFacts(silent_for=silent_for)
    good, position, marked, stale = barn.good(), barn.position(), {}, {}
    for channel, latest in barn.state.latest.items():
        if channel in good:
            continue
        if now - max(latest.time, barn.awake_since) > barn.age_allowed(channel):
            stale[channel] = now - latest.time
        elif latest.mark:
            marked[channel] = (latest.mark, latest.value)
    stage = (snapshot.stage if snapshot and barn.has_table else cure and cure.stage) or 0
    ceilings, leaf_is_dry = {}, False
    if barn.flue:
        limits, stages = barn.settings.schedule.limits, barn.settings.schedule.stages
        phase = stages[min(stage, len(stages)) - 1].phase  # an unknown stage gets the last one's, the loosest
        ceilings = {"dry_bulb": limits.highest_dry(phase), "wet_bulb": limits.highest_wet(phase)}
        leaf_is_dry = any(later.phase == "stem drying" for later in stages[: stage + 1])
    has_run = cure is not None and barn.has_table and bool(cure.preset)
    expected_on = has_run or (cure is not None and now - cure.started > START_GRACE_SECONDS)
    off = barn.state.running is False
    over = position.stage_hours - position.step.ramp_hours - position.step.hold_hours if position else None
    return BarnFacts(
        good=good,
        marked=marked,
        stale=stale,
        faults=snapshot.faults if snapshot else {},
        switched_off=off and expected_on,
        timer_still_for=barn.heard_at - barn.timer_moved_at if snapshot else 0.0,
        targets={} if off else barn.targets(good, position),
        ceilings=ceilings,
        stage=stage,
        hours_over=over,
        program_over=(over is not None and over >= 0 and stage == barn.stage_count)
        or (cure is not None and cure.complete and (off or position is None)),
        leaf_is_dry=leaf_is_dry,
        broken_limit=barn.broken_limit,
        period=barn.period,
        camera_silent_for=_camera_silent_for(barn, now),
    )


def faults_of(barn: Barn, tolerances: Tolerances) -> list[Finding]:
    if barn.in_use:
        return find_faults(_facts(barn), tolerances)
    if barn.controller is None:
        return []
    # An idle barn may be switched off at the wall, but one never heard from is wrongly set up.
    kinds = ("controller_fault",) if barn.state.latest else ("link_lost",)
    return [found for found in find_faults(_facts(barn), tolerances) if found.kind in kinds]
