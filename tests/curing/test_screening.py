from postharvest.curing.air import EXAMPLE_PERIODS, period_is_over
from postharvest.curing.alarms import BarnFacts, Debouncer, Finding, Tolerances, find_faults, message
from postharvest.curing.screening import Screen


def marks(values, setpoints=None, seconds=10):
    screen, setpoints = Screen(), setpoints or [None] * len(values)
    readings = [
        {"dry_bulb": value} | ({"dry_setpoint": aim} if aim else {})
        for value, aim in zip(values, setpoints, strict=True)
    ]
    return [screen.marks(reading, seconds * index).get("dry_bulb") for index, reading in enumerate(readings)]


def test_a_power_on_value_and_a_spike_are_marked_and_leave_no_trace():
    assert marks([85, 38, 85, 38.1, 60, 38.2]) == ["range", None, "range", None, "rate", None]


def test_a_jump_that_lasts_is_believed_and_so_is_a_change_across_a_gap():
    assert marks([38, 50, 50.2, 50.1, 50]) == [None, "rate", "rate", None, None]
    assert marks([38, 50], seconds=3600) == [None, None]


def test_steady_is_not_frozen_until_the_set_point_has_left_it_behind():
    assert set(marks([38] * 5000, [38] * 5000)) == {None}
    assert marks([38, 38, 38, 38.1], [38, 40, 41, 41]) == [None, None, "frozen", None]
    assert marks([38, 38], [35, 38]) == [None, None]


def test_a_wet_bulb_above_its_dry_bulb_is_marked():
    assert Screen().marks({"dry_bulb": 38, "wet_bulb": 38.3}, 0) == {}
    assert Screen().marks({"dry_bulb": 38, "wet_bulb": 40}, 0) == {"wet_bulb": "above_dry"}


def kinds(read, asked, **facts):
    good, targets = (dict(zip(("dry_bulb", "wet_bulb"), pair, strict=True)) for pair in (read, asked))
    return [found.kind for found in find_faults(BarnFacts(good=good, targets=targets, **facts), Tolerances())]


def test_the_bulbs_alarms_allow_for_the_stage():
    assert kinds((36, 36), (36, 35)) == []
    assert kinds((47, 46.5), (47, 38)) == ["dry_wick"]
    assert kinds((65, 31), (65, 41), leaf_is_dry=True) == []
    assert kinds((47, 31), (47, 38)) == ["wet_low"]


def test_a_finding_must_last_its_wait_and_does_not_flicker():
    debouncer, high = Debouncer(), [Finding("dry_high", message("x"), wait=100)]
    moments = [(0, high), (50, high), (120, []), (130, high), (230, high), (240, []), (250, high), (320, [])]
    assert [bool(debouncer.standing(found, time)) for time, found in moments] == [0, 0, 0, 0, 1, 1, 1, 0]


def test_an_air_period_ends_by_the_leaf_within_its_range_of_days():
    def ends(days, moisture):
        return period_is_over(EXAMPLE_PERIODS, 1, 24 * days, moisture)

    assert [ends(1.9, 70), ends(2.1, 79), ends(3.9, 85), ends(4, 85)] == [False, True, False, True]
    assert [ends(2.9, None), ends(3, None)] == [False, True]
