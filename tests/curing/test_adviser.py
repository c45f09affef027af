import math
from dataclasses import replace

import pytest

from postharvest.curing.adviser import Forecast, Reading, advise
from postharvest.curing.messages import Message
from postharvest.curing.schedule_file import read_schedule
from postharvest.language import speaking

SCHEDULE = read_schedule()
HOLDING, ENDING = SCHEDULE.position_at(32), SCHEDULE.position_at(38.5)  # stage 2 holds from hour 21 to 39
READY = {"yellow_share": Reading(85), "weight_loss": Reading(14)}


def test_ready_leaf_moves_on():
    advice = advise(SCHEDULE, HOLDING, READY)
    assert (advice.source, advice.action(), advice.step.hold_hours) == ("signs", "Move on to stage 3.", 11)
    assert "The yellow share is 85%" in advice.reason()


def test_no_hold_is_cut_below_half():
    advice = advise(SCHEDULE, SCHEDULE.position_at(22), READY)
    assert advice.step.hold_hours == 9
    assert "at least 9 h" in advice.reason()


def test_green_leaf_is_held_longer_once_and_only_near_the_end():
    green = READY | {"yellow_share": Reading(50)}
    assert not advise(SCHEDULE, HOLDING, green).changes
    advice = advise(SCHEDULE, ENDING, green)
    assert advice.action() == "Hold 3 h more, 21 h in all."
    assert not advise(SCHEDULE, replace(ENDING, program=advice.program), green).changes


def test_one_sign_of_two_can_lengthen_a_hold_but_not_cut_it():
    advice = advise(SCHEDULE, HOLDING, {"yellow_share": Reading(99)})
    assert not advice.changes and "does not measure the weight loss" in advice.reason()
    assert advise(SCHEDULE, ENDING, {"yellow_share": Reading(20)}).step.hold_hours == 21


def test_the_cameras_stage_counts_but_never_ends_a_cure():
    assert advise(SCHEDULE, HOLDING, {"seen_stage": Reading(3)}).action() == "Move on to stage 3."
    assert advise(SCHEDULE, ENDING, {"seen_stage": Reading(1)}).step.hold_hours == 21
    late = SCHEDULE.position_at(145)
    assert not advise(SCHEDULE, late, {"seen_stage": Reading(11)}).changes
    assert not advise(SCHEDULE, late, {}, Forecast(switch_hour=140)).changes
    assert advise(SCHEDULE, late, {"stem_moisture": Reading(9)}, Forecast(140)).action() == "End the cure."


def test_offsets_are_from_the_preset_and_do_not_add_up():
    forecast = Forecast(switch_hour=42, dry_offset=1, wet_offset=-1)
    advice = advise(SCHEDULE, HOLDING, {}, forecast)
    assert advice.step == (39, 35, 4, 21)
    assert advice.action("F").startswith("Raise the dry-bulb 1.8 °F, to 102.2 °F. Lower the wet-bulb")
    assert not advise(
        SCHEDULE, replace(SCHEDULE.position_at(35), program=advice.program), {}, forecast
    ).changes


@pytest.mark.parametrize(
    ("readings", "forecast", "reason"),
    [
        (READY | {"yellow_share": Reading(85, 4)}, None, "4 h old"),
        (READY | {"weight_loss": Reading(math.nan)}, None, "no reading of the weight loss"),
        (READY | {"dry_bulb": Reading(85)}, None, "out of range"),
        (READY, Forecast(35, 1, 1, age_hours=3), "3 h old"),
        (READY, Forecast(math.nan, 1, 1), "no answer"),
        (READY, Forecast(35, 1, 1, stage=1), "this stage"),
        (READY, Forecast(35, 1, 1, doubt=Message("Unfamiliar.")), "Unfamiliar."),
    ],
)
def test_doubtful_readings_restore_the_written_schedule(readings, forecast, reason):
    changed = advise(SCHEDULE, HOLDING, {}, Forecast(45, 0.5, -1)).program
    advice = advise(SCHEDULE, replace(HOLDING, program=changed), readings, forecast)
    assert (advice.source, advice.program) == ("schedule", SCHEDULE.program)
    assert reason in advice.reason()


def test_advice_is_shown_later_in_another_language():
    advice = advise(SCHEDULE, HOLDING, READY)
    with speaking("zh"):
        assert advice.action() == "转入第 3 阶段。"
        assert "变黄程度" in advice.reason()
