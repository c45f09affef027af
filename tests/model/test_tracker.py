import json

import numpy as np
import pytest

from postharvest.model.stage_changes import stage_changes, steps_back
from postharvest.model.tracker import Tracker, follow, timelines

NAMES = [str(stage) for stage in range(1, 11)]
BARN = Tracker(shares=(0.1,) * 10, dwell=(14.0,) * 10, gap=0.5, weight=0.15, unsteadiness=1.5)
DAILY = Tracker(shares=(0.2,) * 5, dwell=(72.0,) * 5, gap=24, weight=0.8, unsteadiness=1.5)


def frames_of(stages, count=10, sure=0.97):
    """Chances as a good model gives them. A stage of -1 is a frame to skip."""
    stages = np.asarray(stages)
    chances = (
        np.exp(-4.0 * np.abs(np.arange(count) - stages[:, None])) * (1 - sure) + sure * np.eye(count)[stages]
    )
    return np.where(stages[:, None] < 0, np.nan, chances / chances.sum(axis=1, keepdims=True))


def run(tracker, stages, hours=None):
    hours = np.arange(len(stages)) * tracker.gap if hours is None else np.asarray(hours, float)
    return follow(tracker, frames_of(stages, len(tracker.shares)), hours, [np.arange(len(stages))])


CURE = np.repeat(np.arange(10), 28)


def test_a_clean_cure_is_followed_within_two_hours():
    late = stage_changes(CURE, run(BARN, CURE).stages, np.arange(280) / 2, [np.arange(280)])["hours_late"]
    assert len(late) == 9
    assert late.between(0, 2).all()


def test_flickering_frames_give_a_steady_and_better_stage():
    noisy = np.clip(CURE + np.random.default_rng(0).choice([-1, 0, 1], 280, p=[0.15, 0.7, 0.15]), 0, 9)
    tracked = run(BARN, noisy).stages
    assert steps_back(noisy, [np.arange(280)]) > 30
    assert steps_back(tracked, [np.arange(280)]) == 0
    assert np.mean(tracked == CURE) > np.mean(noisy == CURE) + 0.1


@pytest.mark.parametrize("wrong", [0, 3, 4, 9])
@pytest.mark.parametrize("place", [60, 70, 81])
def test_one_bad_frame_does_not_move_the_stage(wrong, place):
    spoiled = CURE.copy()
    spoiled[place] = wrong
    assert (run(BARN, spoiled).stages[place : place + 2] == 2).all()


def test_daily_photos_may_pass_a_stage_a_day_but_one_odd_photo_is_ignored():
    assert run(DAILY, [0, 0, 1, 2, 3, 4, 4]).stages.tolist() == [0, 0, 1, 2, 3, 4, 4]
    odd = run(DAILY, [0, 0, 4, 0, 1, 1])
    assert odd.stages.tolist() == [0, 0, 0, 0, 1, 1]
    assert odd.verdicts[2] == "ahead"


def test_later_frames_change_nothing_earlier():
    changed = np.append(CURE[:100], np.full(180, 9))
    first, second = run(BARN, CURE), run(BARN, changed)
    assert np.array_equal(first.confidence[:100], second.confidence[:100])
    assert second.stages[130] == 9 != first.stages[130]


def test_a_start_in_mid_cure_is_right_from_its_first_frame():
    assert run(BARN, CURE[150:]).stages[:10].tolist() == [5] * 10


@pytest.mark.parametrize(("first", "truth"), [(8, 1), (0, 6)])
def test_a_wrong_first_frame_does_not_spoil_the_cure(first, truth):
    followed = run(BARN, [first] + [truth] * 6)
    assert followed.stages[2:].tolist() == [truth] * 5
    assert followed.verdicts[2] == "restarted"


def test_a_settled_stage_never_goes_back_and_says_that_the_frames_disagree():
    followed = run(BARN, [6] * 5 + [1] * 40)
    assert (followed.stages == 6).all()
    assert set(followed.verdicts[5:]) == {"behind"}


def test_the_stage_catches_up_after_an_outage():
    assert run(BARN, [1, 1, 1, 5], [0, 0.5, 1, 60]).stages[-1] == 5


@pytest.mark.parametrize("frames_per_stage", [5, 200])
def test_a_rushed_or_stalled_cure_follows_the_frames_not_the_clock(frames_per_stage):
    cure = np.repeat(np.arange(6), frames_per_stage)
    tracked = run(BARN, cure).stages
    assert (tracked <= cure).all()
    assert (cure - tracked).max() <= (2 if frames_per_stage == 5 else 1)
    assert tracked[-1] == 5


def test_skipped_frames_hold_the_stage_while_confidence_falls():
    followed = run(BARN, [-1, 2, 2] + [-1] * 80)
    assert followed.stages.tolist() == [-1] + [2] * 82
    assert followed.confidence[-1] < 0.2 < 0.9 < followed.confidence[2]


def test_timelines_sort_each_group_and_leave_out_rows_with_no_place():
    groups, times = np.array(["b", "a", "b", "", "a", "a"], object), np.array([2, 5, 1, 0, np.nan, 3])
    assert [rows.tolist() for rows in timelines(groups, times)] == [[5, 1], [2, 0]]


def through_json(trackers, stages, state=None, start=0.0, names=NAMES):
    shown = []
    for index, (tracker, frame) in enumerate(zip(trackers, frames_of(stages, len(names)), strict=False)):
        track, _ = tracker.step(tracker.restore(state, names), frame, start + index / 2)
        state = json.loads(json.dumps(tracker.save(track, names), allow_nan=False))
        shown.append(track.stage)
    return shown, state


def test_a_restart_before_every_frame_changes_nothing():
    assert through_json([BARN] * 120, CURE)[0] == run(BARN, CURE[:120]).stages.tolist()


def test_another_model_goes_on_from_the_state():
    other = Tracker(shares=(0.1,) * 10, dwell=(5, 25, 12, 14, 9, 16, 11, 16, 10, 20), gap=1, weight=0.3)
    shown, state = through_json([BARN] * 70 + [other] * 30, CURE)
    assert shown[69:72] == [2, 2, 2]
    assert shown[-1] == 3
    assert DAILY.restore(state, NAMES[:5]).stage == 3
    assert DAILY.restore(state, list("abcde")) is None


def test_an_operators_correction_stands_for_a_while_and_then_the_frames_count_again():
    shown, _ = through_json([BARN] * 60, [4] * 60, BARN.save(BARN.correct(3, 100.0), NAMES), start=100)
    assert shown[:7] == [3] * 7
    assert shown[-1] == 4


def test_a_clock_set_back_does_not_break_tracking():
    followed = run(BARN, [2] * 4, [10, 11, -500, -499])
    assert followed.stages.tolist() == [2] * 4
    assert followed.confidence.min() > 0.8


def test_changes_are_timed_against_the_measured_ones():
    measured, called = np.array([1, 1, 2, 2, 3, np.nan, 4]), np.array([1, 2, 2, 2, 2, 3, 3])
    changes = stage_changes(measured, called, np.array([0, 1, 3, 4, 5, 9, 10.0]), [np.arange(7)])
    assert changes["stage"].tolist() == [2, 3, 4]
    np.testing.assert_array_equal(changes["hours_late"], [-2, 4, np.nan])


def test_frames_overrule_a_clock_in_the_wrong_unit():
    sluggish = BARN.model_copy(update={"weight": 0.03})
    tracked = run(sluggish, CURE, np.arange(280) / 48).stages
    assert (CURE - tracked).max() <= 2
    assert tracked[-1] >= 8
