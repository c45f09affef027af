"""Follow a controller, and write to it: log first, one register at a time, and read everything back."""

import math
from collections.abc import Callable

from postharvest.curing.messages import Message
from postharvest.curing.schedule import Program
from postharvest.language import phrase, tr
from postharvest.station.barn import Barn, ConflictError, new_id, stored
from postharvest.station.devices.modbus import NoAnswerError
from postharvest.station.devices.registers import BULB_SETTINGS, Snapshot
from postharvest.station.offers import Offer, current_offer, original_table
from postharvest.station.readings import take_reading
from postharvest.station.state import Entry, Outcome, Write, WriteStatus, differences
from postharvest.station.storage import tables
from postharvest.station.storage.store import Row, StorageError

STATION = ""  # who acts in auto mode; no person's name is empty
RETRY_SECONDS = 1800.0  # auto mode leaves a controller alone this long after it has not taken a write
OFF_TABLE_C = 0.6  # above the rounding of a controller that counts in whole °F
SETTING_NAMES = {
    "dry": phrase("dry-bulb"),
    "wet": phrase("wet-bulb"),
    "ramp": phrase("ramp time"),
    "hold": phrase("hold time"),
}
OUTCOME_NAMES = {"finished": phrase("Finished"), "stopped": phrase("Stopped"), "faulted": phrase("Faulted")}
Notify = Callable[[Barn, str, Message], None]


def describe(entry: Entry, before: float) -> Message:
    shared: dict[str, float | str] = {"stage": entry.stage, "setting": SETTING_NAMES[entry.setting]}
    if entry.setting in BULB_SETTINGS:
        template = phrase("Stage {stage} {setting}: {before_c} to {value_c}.")
        return Message(template, shared | {"before_c": before, "value_c": entry.value})
    template = phrase("Stage {stage} {setting}: {before} h to {value} h.")
    return Message(template, shared | {"before": before, "value": entry.value})


def _write_row(barn: Barn, write: Write, status: WriteStatus, read_back: float | None = None) -> Row:
    values = {"id": write.id, "barn": barn.id, "time": write.time, "who": write.who, "why": stored(write.why)}
    values |= write.entry._asdict() | {"before": write.before, "read_back": read_back, "status": status}
    return Row(tables.writes, values, replace=True)


def _settle(barn: Barn, write: Write, program: Program, notify: Notify) -> Row:
    """Close the books on a write from what the controller holds. This is also all that a restart does."""
    state, entry = barn.state, write.entry
    held = entry.held_in(program)
    state.pending = None
    if held != entry.value:
        barn.write_failed_at = barn.now()
        notify(barn, "write_failed", describe(entry, write.before))
        return _write_row(barn, write, "not_taken" if held == write.before else "overruled", held)
    original = next(
        (old for old in state.borrowed if old[:2] == entry[:2]), entry._replace(value=write.before)
    )
    state.borrowed = [old for old in state.borrowed if old[:2] != entry[:2]]
    state.borrowed += [original] if original.value != entry.value else []
    state.program = entry.put_in(state.program)
    if state.cure and entry[:2] == (state.cure.stage, "dry") and entry.value > write.before:
        state.cure.raised_at = write.time
    return _write_row(barn, write, "confirmed", held)


def _yield_to_hand(barn: Barn, program: Program) -> list[Row]:
    """Any change that the station did not make was made by a person, and becomes the new preset."""
    state, cure = barn.state, barn.state.cure
    changed = differences(state.program, program)
    said = [describe(entry, entry.held_in(state.program)) for entry in changed]
    state.program = program
    state.borrowed = [old for old in state.borrowed if all(old[:2] != entry[:2] for entry in changed)]
    if cure and cure.preset:
        for entry in changed:
            cure.preset = entry.put_in(cure.preset)
        cure.by_hand = sorted({*cure.by_hand, *(entry.stage for entry in changed)})
    return [barn.event("hand", Message(phrase("Changed by hand at the controller.")), *said)] if said else []


def enter_stage(barn: Barn, stage: int, since: float, who: str = "") -> Row:
    cure = barn.state.cure
    assert cure is not None
    if stage < cure.stage:
        cure.peak_dry = 0.0
    cure.stage, cure.stage_since = stage, since
    said = Message(phrase("Stage {stage} began."), {"stage": stage})
    return barn.event("stage", said, who=who, at=max(since, cure.started), stage=stage)


def close_cure(barn: Barn, outcome: Outcome, reason: str, who: str, *why: Message) -> list[Row]:
    cure = barn.state.cure
    assert cure is not None
    template = phrase("Cure ended in stage {stage} of {count}: {outcome}.")
    said = Message(
        template, {"stage": cure.stage, "count": barn.stage_count, "outcome": OUTCOME_NAMES[outcome]}
    )
    rows = [barn.event("end", said, *why, who=who, text=reason), barn.cure_row(cure, outcome, reason)]
    barn.state.cure, barn.forecast = None, None
    return rows


def follow_stage(barn: Barn, notify: Notify | None = None) -> list[Row]:
    """Keep an open cure in step with the controller, joining it wherever it is found running."""
    cure, snapshot = barn.state.cure, barn.fresh_snapshot
    if cure is None or snapshot is None or snapshot.stage is None or snapshot.stage > barn.stage_count:
        return []
    if snapshot.running is False:  # some controllers show stage 1 as soon as they stop
        return []
    since = barn.heard_at - 3600 * snapshot.hours
    # A cure opened while the controller still showed the end of the last one starts over with it.
    restarted = snapshot.stage == 1 < cure.stage == barn.stage_count and cure.stage_since <= cure.started
    if restarted or not cure.preset:
        cure.complete = False
        cure.preset = cure.first_preset = original_table(barn)
        before = cure.preset[: snapshot.stage - 1]
        cure.hour_zero = since - 3600 * sum(step.ramp_hours + step.hold_hours for step in before)
        return [enter_stage(barn, snapshot.stage, since), barn.cure_row(cure)]
    if cure.complete and snapshot.stage == 1 < cure.stage:
        return close_cure(
            barn, "finished", "", STATION, Message(phrase("The controller has begun a new run."))
        )
    last = barn.state.program[-1]
    cure.complete = (
        snapshot.stage == barn.stage_count and snapshot.hours > last.ramp_hours + last.hold_hours - 0.25
    )
    if notify and snapshot.stage < cure.stage:
        # Somebody wants these stages run again, or this is another load. Signs must not cut them short.
        cure.by_hand = sorted({*cure.by_hand, *range(snapshot.stage, cure.stage)})
        template = phrase("It went from stage {before} to stage {stage}. If nobody did that, check it.")
        notify(barn, "stage_went_back", Message(template, {"before": cure.stage, "stage": snapshot.stage}))
    if snapshot.stage != cure.stage:
        return [enter_stage(barn, snapshot.stage, min(max(since, cure.stage_since + 1), barn.heard_at))]
    return []


def _watch_set_points(barn: Barn) -> list[Row]:
    """A knob may move the live set-points without touching the table. That too is a change by hand."""
    position, cure, good = barn.position(), barn.state.cure, barn.good()
    if position is None or cure is None:
        return []
    aims, step = barn.targets(good, position), position.step
    cure.peak_dry = max(cure.peak_dry, barn.schedule.set_points(position)[0])
    apart = max(abs(aims["dry_bulb"] - step.dry), abs(aims["wet_bulb"] - step.wet))
    if position.held < 0.1 or apart <= OFF_TABLE_C or barn.state.running is False:
        barn.off_table_since = None
        return []
    barn.off_table_since = barn.off_table_since or barn.heard_at
    # A controller may take a moment to act on a new table, so only a lasting difference counts.
    if barn.heard_at - barn.off_table_since < max(120, barn.silence_allowed) or cure.stage in cure.by_hand:
        return []
    cure.by_hand.append(cure.stage)
    template = phrase("Set by hand at the controller: dry-bulb {dry_c}, wet-bulb {wet_c}.")
    return [barn.event("hand", Message(template, {"dry_c": aims["dry_bulb"], "wet_c": aims["wet_bulb"]}))]


def take_snapshot(barn: Barn, snapshot: Snapshot, notify: Notify, *, as_reading: bool = True) -> None:
    """Bring the barn, whose lock is held, into line with what its controller holds."""
    state, earlier, now, rows = barn.state, barn.snapshot, barn.now(), list[Row]()
    ticking = earlier is None or (earlier.stage, earlier.hours) != (snapshot.stage, snapshot.hours)
    if ticking or snapshot.running is False or not barn.has_table:
        barn.timer_moved_at = now
    barn.snapshot, barn.heard_at, barn.link_problem = snapshot, now, ""
    changed = state.running != snapshot.running
    state.running = snapshot.running
    if barn.has_table and snapshot.program:
        program = snapshot.program[: barn.stage_count]
        if state.pending:
            rows.append(_settle(barn, state.pending, program, notify))
        if program != state.program:
            rows += _yield_to_hand(barn, program)
            changed = True
        rows += follow_stage(barn, notify)
    if as_reading:
        reading = take_reading(barn, snapshot.values, now)
        rows += _watch_set_points(barn) if barn.has_table else []
        barn.site.store.later(*reading, *([barn.state_row()] if len(reading) > 1 else []), expendable=True)
    if rows or changed:
        barn.keep(*rows)
        barn.advised_at = -math.inf


async def _read(barn: Barn, notify: Notify, *, as_reading: bool) -> None:
    assert barn.controller is not None
    snapshot = await barn.controller.read()
    async with barn.lock:
        take_snapshot(barn, snapshot, notify, as_reading=as_reading)


def _footing(snapshot: Snapshot) -> object:
    """What an offer takes for granted, beside the table."""
    return snapshot.stage, snapshot.running, snapshot.faults


async def _carry_out(barn: Barn, offer: Offer, who: str, notify: Notify) -> bool:
    """Write an offer, with the wire held and the controller just read. Stops at the first surprise."""
    assert barn.controller is not None and barn.snapshot is not None
    expected, footing = barn.state.program, _footing(barn.snapshot)
    cure_id = barn.state.cure and barn.state.cure.id

    def still_wanted() -> bool:
        state = barn.state
        allowed = state.mode == "auto" or (state.mode == "approve" and who != STATION)
        return allowed and (state.cure and state.cure.id) == cure_id

    for entry in offer.writes:
        async with barn.changing() as rows:
            state = barn.state
            if not still_wanted() or state.program != expected or _footing(barn.snapshot) != footing:
                return False
            why = [*offer.actions, *offer.reasons]
            state.pending = Write(
                id=new_id(), time=barn.now(), who=who, why=why, entry=entry, before=entry.held_in(expected)
            )
            rows.append(_write_row(barn, state.pending, "pending"))
        # Logging can take seconds on a slow disk: time enough for a knob, a fault or the next stage.
        last_look = await barn.controller.read()
        if not still_wanted() or last_look.program != barn.snapshot.program or _footing(last_look) != footing:
            await _read(barn, notify, as_reading=False)
            return False
        try:
            await barn.controller.write(*entry)
        except NoAnswerError as error:
            barn.link_problem = str(error)  # it may have arrived all the same; the reading back will tell
        await _read(barn, notify, as_reading=False)
        expected = entry.put_in(expected)
        if entry.held_in(barn.state.program) != entry.value:
            return False
    return True


async def poll(barn: Barn, notify: Notify) -> None:
    """One round: read the controller and, in auto mode, follow the advice."""
    assert barn.controller is not None
    try:
        # A silent controller waits for its turn outside the wire, so that operators are not kept waiting.
        async with barn.controller.turn(), barn.wire:
            snapshot = await barn.controller.poll()
            async with barn.lock:
                take_snapshot(barn, snapshot, notify)
            if barn.state.mode != "auto" or barn.now() - barn.write_failed_at < RETRY_SECONDS:
                return
            offer = current_offer(barn)
            if offer and offer.open and (offer := current_offer(barn, afresh=True)) and offer.open:
                await _carry_out(barn, offer, STATION, notify)
    except NoAnswerError as error:
        barn.link_problem = str(error)
    except StorageError:
        pass  # what cannot be logged is not written; the storage alarm says so


def _still_open(barn: Barn, offer_id: str) -> Offer:
    offer = current_offer(barn, afresh=True)
    if offer is None or offer.id != offer_id or not offer.writes:
        raise ConflictError(tr("That advice has gone stale. Look at the barn's present advice."))
    return offer


def _decision(barn: Barn, offer: Offer, who: str, accepted: bool) -> Row:
    said = Message(phrase("Advice accepted:") if accepted else phrase("Advice turned down:"))
    return barn.event("decision", said, *offer.actions, *offer.reasons, who=who, accepted=accepted)


async def accept(barn: Barn, offer_id: str, who: str, notify: Notify) -> None:
    """Follow an offer if it still stands on a fresh look. With no table, the operator has done it."""
    if barn.has_table and barn.state.mode == "watch":
        raise ConflictError(
            tr("This barn is in watch mode, which never writes. Make the change at the controller.")
        )
    _still_open(barn, offer_id)
    async with barn.wire:
        try:
            if barn.has_table:
                await _read(barn, notify, as_reading=True)
            async with barn.changing() as rows:
                offer = _still_open(barn, offer_id)
                if offer.blocked:
                    raise ConflictError(offer.blocked.text())
                rows.append(_decision(barn, offer, who, accepted=True))
                if not barn.has_table:
                    _follow_by_hand(barn, offer)
                    return
            done = await _carry_out(barn, offer, who, notify)
        except NoAnswerError as error:
            raise ConflictError(
                tr("The controller does not answer. Check its set-points at the barn.")
            ) from error
    if not done:
        raise ConflictError(tr("The controller did not take the whole change. The log shows what it holds."))


def _follow_by_hand(barn: Barn, offer: Offer) -> None:
    state = barn.state
    assert state.cure is not None
    for entry in offer.writes:
        if entry[:2] == (state.cure.stage, "dry") and entry.value > entry.held_in(state.program):
            state.cure.raised_at = barn.now()
        state.program = entry.put_in(state.program)


async def dismiss(barn: Barn, offer_id: str, who: str) -> None:
    async with barn.changing() as rows:
        offer = _still_open(barn, offer_id)
        rows.append(_decision(barn, offer, who, accepted=False))
        if offer.source == "restore":  # the table stays as it is, and is the preset from now on
            barn.state.borrowed = []
            if cure := barn.state.cure:
                cure.preset = barn.state.program
        elif barn.state.cure:
            barn.state.cure.dismissed = offer.gist
