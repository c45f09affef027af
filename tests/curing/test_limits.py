"""The limits are restated here from the curing guides, and checked on what a controller would really do."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from postharvest.curing.adviser import READINGS, Forecast, Reading, advise
from postharvest.curing.limits import enforce, with_change
from postharvest.curing.schedule import LIMITS, Position, Schedule, Stage, Step
from postharvest.curing.schedule_file import read_schedule
from postharvest.errors import InputError

CHINESE = read_schedule()
AMERICAN = Schedule(
    "us",
    tuple(
        Stage(phase, (dry - 32) / 1.8, (wet - 32) / 1.8, 2 / 1.8, hold, yellow_share=80, stem_moisture=20)
        for phase, dry, wet, hold in [
            ("yellowing", 100, 100, 12),
            ("yellowing", 105, 99, 0.3),
            ("colour fixing", 130, 105, 10),
            ("colour fixing", 130, 104, 0),
            ("stem drying", 168, 110, 9),
        ]
    ),
    LIMITS["us"],
)
# Dry-bulb in yellowing, wet-bulb until the blade is dry, wet-bulb after, dry-bulb overall, ramp.
GUIDES = {CHINESE.name: (42, 41, 43, 68, 1), "us": (40.5556, 40.5556, 43.3334, 76.6667, 1.1112)}
TINY = 1e-6
ANY_NUMBER = st.one_of(st.floats(), st.floats(-10, 100))


def check_table(schedule, program, first=0):
    yellowing, blade, stem, overall, ramp = GUIDES[schedule.name]
    for index in range(first, len(program)):
        stage, step = schedule.stages[index], program[index]
        assert step.dry <= (yellowing if stage.phase == "yellowing" else overall)
        assert step.wet <= min(stem if stage.phase == "stem drying" else blade, step.dry)
        assert abs(step.dry - stage.dry) <= 3 + TINY and abs(step.wet - stage.wet) <= 2 + TINY
        assert stage.hold / 2 - TINY <= step.hold_hours <= 2 * stage.hold + TINY
        if index > first:
            before = program[index - 1].dry
            slow = schedule is CHINESE and before < 48 and step.dry > 42
            assert step.dry - before <= (0.5 if slow else ramp) * step.ramp_hours + TINY
        if stage.phase != "yellowing":
            assert step.dry >= max(earlier.dry for earlier in program[:index]) - 1 - TINY


def run_cure(schedule, decide, every):
    """A controller in tenths of an hour, which asks `decide` for a table now and then."""
    position, trace, tick = schedule.position_at(0), [], 0
    while True:
        if tick % every == 0:
            program = decide(position)
            check_table(schedule, program, position.stage - 1)
            raised = program[position.stage - 1].dry > position.step.dry
            since = 0.0 if raised else position.hours_since_raise
            position = replace(position, program=program, hours_since_raise=since)
            assert not enforce(schedule, position, program).breaches
        while position.stage_hours >= sum(position.step[2:]) - TINY:
            if position.stage == len(schedule.stages):
                return trace
            position = replace(position, stage=position.stage + 1, stage_hours=0.0)
        dry, wet = schedule.set_points(position)
        trace.append((dry, wet, schedule.stages[position.stage - 1].phase != "yellowing"))
        tick += 1
        times = round(position.stage_hours + 0.1, 1), tick / 10
        position = Position(
            position.stage,
            *times,
            position.program,
            max(position.peak_dry, dry),
            position.hours_since_raise + 0.1,
        )


def check_trace(schedule, trace):
    dry, wet, fixing = np.array(trace).T
    rise = dry[10:] - dry[:-10]
    assert (wet <= dry + TINY).all()
    assert rise.max() <= GUIDES[schedule.name][4] + TINY
    if schedule is CHINESE:
        assert (dry.clip(42, 48)[10:] - dry.clip(42, 48)[:-10]).max() <= 0.5 + TINY
    peak = np.maximum.accumulate(dry * fixing)
    assert (dry >= peak - 1 - TINY).all()


READING = st.builds(Reading, ANY_NUMBER, st.one_of(st.just(0.0), st.just(0.0), st.floats()))
OFFSET = st.one_of(st.floats(-5, 5), st.floats(-5, 5), st.none(), st.floats())
FORECAST = st.builds(Forecast, st.one_of(st.floats(0, 300), st.none(), st.floats()), OFFSET, OFFSET)
EVENT = st.one_of(
    st.tuples(st.just({}), FORECAST),
    st.tuples(st.dictionaries(st.sampled_from(list(READINGS)), READING), st.none() | FORECAST),
)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.sampled_from([CHINESE, AMERICAN]),
    st.lists(EVENT, min_size=1, max_size=6),
    st.integers(3, 25),
    st.integers(0, 99),
)
def test_no_model_output_or_sensor_fault_breaks_a_limit(schedule, events, every, seed):
    random = np.random.default_rng(seed)

    def decide(position):
        advice = advise(schedule, position, *events[random.integers(len(events))])
        assert advice.action("F") and advice.reason()
        return advice.program

    check_trace(schedule, run_cure(schedule, decide, every))


@pytest.mark.parametrize("seed", range(12))
def test_no_series_of_whole_tables_breaks_a_limit(seed):
    schedule, random = [CHINESE, AMERICAN][seed % 2], np.random.default_rng(seed)

    def decide(position):
        table = np.array(schedule.program) + random.normal(size=(len(schedule.stages), 4)) * [4, 3, 5, 20]
        table[random.random(table.shape) < 0.05] = random.choice([np.nan, np.inf, -1e300])
        return enforce(schedule, position, [Step(*row) for row in table.tolist()]).program

    check_trace(schedule, run_cure(schedule, decide, 2 + seed))


def test_the_written_schedule_passes_untouched_at_every_hour():
    for hour in range(152):
        assert enforce(CHINESE, CHINESE.position_at(hour), CHINESE.program).program == CHINESE.program


def test_a_breach_is_named_in_either_unit():
    checked = with_change(CHINESE, CHINESE.position_at(60), 45, 37, 10)
    assert checked.program == CHINESE.program
    assert [breach.text("F") for breach in checked.breaches] == [
        "Stage 4: the dry-bulb may not go above 107.6 °F."
    ]


def test_a_lower_dry_bulb_lengthens_the_next_ramp():
    program = with_change(CHINESE, CHINESE.position_at(30), 36, 35, 18).program
    assert (program[1], program[2]) == ((36, 35, 4, 18), (40, 37, 8, 8))


def test_a_value_set_by_hand_above_a_ceiling_is_brought_down_at_once():
    position = CHINESE.position_at(145)
    position = replace(position, program=(*position.program[:9], Step(80, 50, 5, 18)), peak_dry=80)
    assert enforce(CHINESE, position, position.program).program[9] == (68, 43, 5, 18)


def test_a_table_of_another_length_is_refused():
    with pytest.raises(InputError, match="10 stages"):
        enforce(CHINESE, CHINESE.position_at(1), [Step(36, 35, 1, math.nan)])
