"""What the API returns and the pages show. Numbers are in °C; only sentences follow the reader's unit."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from pydantic import BaseModel

from postharvest.curing.alarms import Level
from postharvest.curing.messages import Message
from postharvest.language import tr
from postharvest.station.alarm_book import Alarm
from postharvest.station.barn import Barn
from postharvest.station.control import describe
from postharvest.station.offers import current_offer
from postharvest.station.settings import Mode
from postharvest.station.state import Entry, Outcome, WriteStatus
from postharvest.station.storage.queries import Record
from postharvest.station.web.context import Visit


class ReadingView(BaseModel):
    value: float | None
    age_seconds: float
    stale: bool
    mark: str | None


class AlarmView(BaseModel):
    id: str
    barn: str | None
    barn_name: str
    kind: str
    level: Level
    title: str
    message: str
    raised: datetime
    cleared: datetime | None
    acknowledged_by: str | None


class AdviceView(BaseModel):
    id: str
    source: str
    action: str
    reason: str
    writes: list[Entry]
    blocked: str | None
    dismissed: bool
    can_accept: bool


class ProgressView(BaseModel):
    id: str
    name: str
    started: datetime
    hours: float
    stage: int | None
    stages: int
    phase: str | None
    stage_hours: float | None
    hours_left_in_stage: float | None
    hours_late: float | None
    leaf_stage: str | None
    leaf_stage_confidence: float | None
    leaf_stage_age_seconds: float | None


class FrameView(BaseModel):
    id: str
    age_seconds: float
    flags: list[str]


class BarnView(BaseModel):
    id: str
    name: str
    kind: str
    mode: Mode
    running: bool | None
    cure: ProgressView | None
    readings: dict[str, ReadingView]
    targets: dict[str, float]
    advice: AdviceView | None
    alarms: list[AlarmView]
    frame: FrameView | None


class CureView(BaseModel):
    id: str
    barn: str
    barn_name: str
    name: str
    kind: str
    simulated: bool
    started: datetime
    ended: datetime | None
    hours: float
    outcome: Outcome | None
    reason: str | None


class EventView(BaseModel):
    time: datetime
    kind: str
    who: str | None
    event: str
    text: str


class WriteView(BaseModel):
    time: datetime
    who: str | None
    why: str
    change: str
    stage: int
    setting: str
    before: float
    value: float
    read_back: float | None
    status: WriteStatus


def _said(visit: Visit, messages: Iterable[Message | dict[str, Any]]) -> str:
    return " ".join(
        (one if isinstance(one, Message) else Message(**one)).text(visit.unit) for one in messages
    )


def _barn_name(visit: Visit, barn_id: str) -> str:
    barn = visit.station.barns.get(barn_id)
    return barn.name if barn else barn_id or visit.station.settings.name


def alarm_view(visit: Visit, alarm: Alarm) -> AlarmView:
    return AlarmView(
        id=alarm.id,
        barn=alarm.barn or None,
        barn_name=_barn_name(visit, alarm.barn),
        kind=alarm.kind,
        level=alarm.level,
        title=tr(alarm.title),
        message=alarm.message.text(visit.unit),
        raised=visit.local(alarm.raised),
        cleared=None if alarm.cleared is None else visit.local(alarm.cleared),
        acknowledged_by=alarm.acknowledged_by,
    )


def _advice_view(visit: Visit, barn: Barn) -> AdviceView | None:
    if (offer := current_offer(barn)) is None:
        return None
    return AdviceView(
        id=offer.id,
        source=offer.source,
        action=_said(visit, offer.actions),
        reason=_said(visit, offer.reasons),
        writes=list(offer.writes),
        blocked=offer.blocked and offer.blocked.text(visit.unit),
        dismissed=offer.dismissed,
        can_accept=offer.open and (barn.state.mode != "watch" or not barn.has_table),
    )


def barn_view(visit: Visit, barn: Barn) -> BarnView:
    state, now, position, progress = barn.state, barn.now(), barn.position(), None
    if cure := state.cure:
        known, seen = bool(cure.preset) or not barn.has_table, cure.seen
        phase = barn.period.name if barn.period else barn.settings.schedule.stages[cure.stage - 1].phase
        step = position and position.step
        progress = ProgressView(
            id=cure.id,
            name=cure.name,
            started=visit.local(cure.started),
            hours=round((now - cure.hour_zero) / 3600, 5),
            stage=cure.stage if known else None,
            stages=barn.stage_count,
            phase=phase if known else None,
            stage_hours=position.stage_hours
            if position
            else None
            if barn.flue
            else (now - cure.stage_since) / 3600,
            hours_left_in_stage=position
            and step
            and step.ramp_hours + step.hold_hours - position.stage_hours,
            hours_late=position and barn.hours_late(position),
            leaf_stage=seen and seen.label,
            leaf_stage_confidence=seen and seen.confidence,
            leaf_stage_age_seconds=seen and now - seen.time,
        )
    readings = {
        channel: ReadingView(
            value=latest.value,
            age_seconds=round(now - latest.time, 1),
            stale=now - latest.time > barn.age_allowed(channel),
            mark=latest.mark,
        )
        for channel, latest in state.latest.items()
    }
    frame = state.frame
    return BarnView(
        id=barn.id,
        name=barn.name,
        kind=barn.settings.kind,
        mode=state.mode,
        running=state.running,
        cure=progress,
        readings=readings,
        targets={} if state.running is False else barn.targets(barn.good(), position),
        advice=_advice_view(visit, barn),
        alarms=[alarm_view(visit, alarm) for alarm in visit.station.book.of(barn.id)],
        frame=frame and FrameView(id=frame.digest, age_seconds=now - frame.time, flags=frame.flags),
    )


def worst_first(visit: Visit) -> list[Barn]:
    """By worst alarm, then barns that wait for a decision, then those in use; else in the file's order."""

    def trouble(barn: Barn) -> tuple[object, ...]:
        alarms, offer = visit.station.book.of(barn.id), current_offer(barn)
        return (
            alarms[0].urgency if alarms else (0, False),
            len(alarms),
            bool(offer and offer.open),
            barn.in_use,
        )

    return sorted(visit.station.barns.values(), key=trouble, reverse=True)


def cure_view(visit: Visit, cure: Record) -> CureView:
    ended = cure["ended"]
    return CureView(
        **{key: cure[key] for key in ("id", "barn", "name", "kind", "simulated", "outcome", "reason")},
        barn_name=_barn_name(visit, cure["barn"]),
        started=visit.local(cure["started"]),
        ended=ended and visit.local(ended),
        hours=round(((ended or visit.station.clock.now()) - cure["started"]) / 3600, 5),
    )


def event_view(visit: Visit, event: Record) -> EventView:
    return EventView(
        time=visit.local(event["time"]),
        kind=event["kind"],
        who=event["who"] or None,
        event=_said(visit, event["messages"]),
        text=event["data"].get("text", ""),
    )


def write_view(visit: Visit, write: Record) -> WriteView:
    entry = Entry(write["stage"], write["setting"], write["value"])
    return WriteView(
        **{key: write[key] for key in ("stage", "setting", "before", "value", "read_back", "status")},
        time=visit.local(write["time"]),
        who=write["who"] or None,
        why=_said(visit, write["why"]),
        change=describe(entry, write["before"]).text(visit.unit),
    )
