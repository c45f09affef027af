"""Advice as an operator meets it: what would be written, in what order, or why nothing may be."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

from postharvest.curing.adviser import OLDEST_HOURS, SIGNS, Reading, advise
from postharvest.curing.alarms import dry_wicks
from postharvest.curing.limits import enforce
from postharvest.curing.messages import Message
from postharvest.curing.schedule import Position, Program, Schedule
from postharvest.language import phrase
from postharvest.station.barn import Barn, in_tenths, new_id, with_preset
from postharvest.station.state import Entry, differences

ADVISE_EVERY_SECONDS = 60.0
RAMP_ROUNDING_HOURS = 0.25  # a table in °F can seem this far off once it is put in tenths of a °C

_BY_HAND = phrase("This stage was changed by hand at the controller, so the station leaves it alone.")
_SIMULATED = phrase("This comes from a model trained on simulated data, which never writes to a real barn.")
_BULBS_IN_DOUBT = phrase("Nothing is changed while a bulb's reading is missing or in doubt.")
_CONTROLLER_IN_DOUBT = phrase("Nothing is changed while the controller is off, frozen or reporting a fault.")
_OUTSIDE_LIMITS = phrase("The controller's table cannot be brought to this within the limits.")
_RESTORE = phrase("Put the controller's schedule back as it was before the station changed it.")
_RESTORE_REASON = phrase("{count} values still hold the last cure's adjustments.")


@dataclass(frozen=True)
class Offer:
    id: str  # stays the same for as long as the gist does
    gist: str
    source: str
    actions: tuple[Message, ...]
    reasons: tuple[Message, ...]
    writes: tuple[Entry, ...] = ()  # in a safe order; none when the advice is to carry on
    blocked: Message | None = None
    dismissed: bool = False

    @property
    def open(self) -> bool:
        """Whether there is something to decide."""
        return bool(self.writes) and self.blocked is None and not self.dismissed


def _breached(schedule: Schedule, position: Position, program: Program) -> set[tuple[int, str]]:
    program = in_tenths(program)
    return {entry[:2] for entry in differences(program, enforce(schedule, position, program).program)}


def safe_order(
    schedule: Schedule,
    position: Position,
    program: Program,
    wanted: list[Entry],
    as_held: Callable[[Entry], Entry] = lambda entry: entry,
) -> list[Entry] | None:
    """Order single writes so that each passes the limits and leaves a table that does.

    The station may die between any two, and the controller then runs what it has. A limit that the table
    broke beforehand is its owner's affair, and is only not made worse.
    """

    def part_way(entry: Entry) -> Entry:
        allowed = enforce(schedule, position, in_tenths(entry.put_in(program))).program
        return as_held(entry._replace(value=entry.held_in(allowed)))

    def is_safe(entry: Entry) -> bool:
        moves = entry.value != entry.held_in(program)
        return moves and _breached(schedule, position, entry.put_in(program)) <= tolerated - {entry[:2]}

    tolerated, ordered, left = _breached(schedule, position, program), list[Entry](), list(wanted)
    while left:
        # Two values can each wait for the other, as a lower dry-bulb and the longer ramp after it do.
        step = next(filter(is_safe, chain(left, map(part_way, left))), None)
        if step is None or len(ordered) > 3 * len(wanted):
            return None
        program, left = step.put_in(program), [entry for entry in left if entry != step]
        tolerated.discard(step[:2])
        ordered.append(step)
    return ordered


def _signs(barn: Barn) -> dict[str, Reading]:
    """The newest good value of each sign. One marked reading thus changes nothing."""
    now, cure, readings = barn.now(), barn.state.cure, {}
    for channel in ("dry_bulb", "wet_bulb", *SIGNS):
        latest = barn.state.latest.get(channel)
        # A sign that was sent late may be the last load's.
        if latest and (channel not in SIGNS or cure is None or latest.time >= cure.started):
            value = math.nan if latest.good_value is None else latest.good_value
            readings[channel] = Reading(value, (now - latest.good_time) / 3600)
    if cure and (seen := cure.seen) and seen.number:
        age = (now - seen.time) / 3600
        # A camera that falls silent is a fault. An operator's word just lapses.
        if seen.confidence is not None or age <= OLDEST_HOURS:
            readings["seen_stage"] = Reading(seen.number, age)
    return readings


def _obstacle(barn: Barn, position: Position, wanted: list[Entry]) -> Message | None:
    cure, snapshot = barn.state.cure, barn.snapshot
    assert cure is not None
    good = barn.good()
    if not {"dry_bulb", "wet_bulb"} <= good.keys() or dry_wicks(good, barn.targets(good, position)):
        return Message(_BULBS_IN_DOUBT)
    if not barn.has_table:
        return None
    assert snapshot is not None
    frozen = barn.heard_at - barn.timer_moved_at > max(barn.silence_allowed, 900)
    if snapshot.faults or snapshot.running is False or frozen:
        return Message(_CONTROLLER_IN_DOUBT)
    stages = {position.stage, *(entry.stage for entry in wanted)}
    if barn.off_table_since is not None or stages & set(cure.by_hand):
        return Message(_BY_HAND)
    simulated = barn.forecast_simulated if barn.forecast else cure.seen is not None and cure.seen.simulated
    return Message(_SIMULATED) if simulated and not barn.site.simulated else None


def _in_its_steps(barn: Barn, entry: Entry) -> Entry:
    if barn.controller and barn.has_table:
        return entry._replace(value=barn.controller.map.as_held(*entry))
    return entry


def _as_held(barn: Barn, entries: list[Entry]) -> list[Entry]:
    """The entries in the controller's own steps, less those that it holds already."""
    entries = [_in_its_steps(barn, entry) for entry in entries]
    return [entry for entry in entries if entry.value != entry.held_in(barn.state.program)]


def _advice(barn: Barn, position: Position) -> Offer | None:
    schedule, forecast = barn.schedule, barn.forecast
    assert barn.state.cure is not None
    if barn.has_schedule_model and barn.forecast_basis[1:] != (barn.state.cure.id, position.stage):
        return None  # the model has yet to speak on this stage
    if forecast:
        forecast = replace(
            forecast, age_hours=forecast.age_hours + max(barn.now() - barn.forecast_at, 0) / 3600
        )
    advice = advise(schedule, position, _signs(barn), forecast)
    as_it_is = enforce(schedule, position, position.program)
    hold = (position.stage, "hold")
    # What the limits would mend without any advice is reported, and left to the table's owner.
    owners = [entry for entry in differences(position.program, as_it_is.program) if entry[:2] != hold]
    stages = {
        entry.stage
        for entry in owners
        if entry.setting != "ramp" or abs(entry.value - entry.held_in(position.program)) > RAMP_ROUNDING_HOURS
    }
    barn.broken_limit = next(
        (breach for breach in as_it_is.breaches if breach.values["stage"] in stages), None
    )
    wanted = [entry for entry in differences(position.program, advice.program) if entry not in owners]
    moving_on = not position.ramping and advice.step.hold_hours - position.held < 0.1
    if moving_on and position.held >= position.step.hold_hours - 0.1:
        wanted = []  # the controller is about to, and a longer hold would only keep it back
    wanted = _as_held(barn, wanted)

    # "Move on" means the same from one minute to the next, though its hold time does not.
    gist = repr(
        [position.stage, moving_on, [entry for entry in wanted if not (moving_on and entry[:2] == hold)]]
    )
    offer = Offer("", gist, advice.source, advice.actions, advice.reasons, tuple(wanted))
    if not wanted:
        return offer
    if obstacle := _obstacle(barn, position, wanted):
        return replace(offer, blocked=obstacle)
    ordered = safe_order(schedule, position, barn.state.program, wanted, partial(_in_its_steps, barn))
    if ordered is None or position.stage in stages:
        return replace(offer, blocked=Message(_OUTSIDE_LIMITS))
    return replace(offer, writes=tuple(ordered), dismissed=barn.state.cure.dismissed == gist)


def original_table(barn: Barn) -> Program:
    program = barn.state.program
    for entry in barn.state.borrowed:
        program = entry.put_in(program)
    return program


def _restoration(barn: Barn, position: Position | None) -> Offer | None:
    """Undo the last cure's adjustments, lest they pile up: once the barn is off, or as it starts."""
    snapshot, state = barn.fresh_snapshot, barn.state
    if snapshot is None or state.mode == "watch" or not state.borrowed:
        return None
    if state.cure is None and snapshot.running is False:
        position = Position(1, 0.0, 0.0, in_tenths(state.program))
        wanted = list(state.borrowed)
    elif state.cure and position and position.stage == 1 and position.ramping:
        untouched = {1, *state.cure.by_hand}
        wanted = [entry for entry in state.borrowed if entry.stage not in untouched]
    else:
        return None
    schedule = with_preset(barn.settings.schedule, original_table(barn))
    ordered = safe_order(
        schedule, position, state.program, _as_held(barn, wanted), partial(_in_its_steps, barn)
    )
    gist = repr(["restore", sorted(wanted)])
    if not ordered:
        return None
    reason = Message(_RESTORE_REASON, {"count": len(ordered)})
    return Offer("", gist, "restore", (Message(_RESTORE),), (reason,), tuple(ordered))


def current_offer(barn: Barn, *, afresh: bool = False) -> Offer | None:
    """The advice that stands now. It is worked out again when something has changed, and every minute."""
    silent = barn.has_table and barn.fresh_snapshot is None
    if afresh or silent or barn.now() - barn.advised_at >= ADVISE_EVERY_SECONDS:
        position, barn.broken_limit = barn.position(), None
        offer = _restoration(barn, position) or (_advice(barn, position) if position else None)
        same = offer and barn.offer and barn.offer.gist == offer.gist
        barn.offer = offer and replace(offer, id=barn.offer.id if barn.offer and same else new_id())
        barn.advised_at = -math.inf if silent else barn.now()
    return barn.offer
