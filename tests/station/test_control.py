from itertools import product

import pytest

from postharvest.curing.adviser import Forecast
from postharvest.curing.limits import enforce, with_change
from postharvest.curing.schedule import Position
from postharvest.curing.schedule_file import read_schedule
from postharvest.station.offers import safe_order
from postharvest.station.state import differences
from postharvest.station.storage.store import StorageError

pytestmark = pytest.mark.anyio
RIPE = {"yellow_share": 90, "weight_loss": 30}
GREEN = {"yellow_share": 20, "weight_loss": 2}
PRESET = read_schedule().program


def accept(yard, advice, status=200):
    return yard.post(f"barns/a/advice/{advice['id']}/accept", status)


async def test_watch_is_the_default_and_never_writes(yard):
    await yard.start()
    advice = await yard.begin(**RIPE)
    assert advice["action"] == "Move on to stage 3."
    assert "yellow share is 90%" in advice["reason"]
    assert not advice["can_accept"]
    await accept(yard, advice, 409)
    await yard.round()
    assert yard.bank.written == []
    assert (await yard.get("barns/posted"))["mode"] == "watch"


async def test_approve_writes_only_what_is_accepted_and_logs_who_and_why(yard, database):
    await yard.start(database, mode="approve")
    advice = await yard.begin(**RIPE)
    await yard.round()
    assert yard.bank.written == []
    await accept(yard, advice)
    assert yard.bank.written == [(0x4A, 100)]
    (write,) = await yard.get("barns/a/writes")
    assert write | {"time": 0, "why": write["why"][:19]} == {
        "time": 0,
        "who": "Li",
        "why": "Move on to stage 3.",
        "change": "Stage 2 hold time: 18 h to 10 h.",
        "stage": 2,
        "setting": "hold",
        "before": 18,
        "value": 10,
        "read_back": 10,
        "status": "confirmed",
    }
    await accept(yard, advice, 409)
    assert len(yard.bank.written) == 1


async def test_auto_lengthens_a_hold_once_and_never_beyond_twice_its_preset(yard):
    await yard.start(mode="auto")
    yard.bank.go_to(2, 17.5)
    await yard.begin(**GREEN)
    for _ in range(3):
        await yard.round()
    assert yard.bank.written == [(0x4A, 210)]
    for _ in range(8):
        yard.bank.go_to(2, yard.bank.table[1].hold_hours - 0.5)
        await yard.round(61)
    assert yard.bank.table[1].hold_hours == 36
    assert {write["who"] for write in await yard.get("barns/a/writes")} == {None}


@pytest.mark.parametrize(
    "what", ["next stage", "silence", "signs changed", "signs old", "restart", "cure ended", "hand"]
)
async def test_stale_advice_cannot_be_accepted(yard, what):
    await yard.start(mode="approve")
    advice = await yard.begin(**RIPE)
    if what == "next stage":
        yard.bank.go_to(3, 5)  # and the station has not polled since
    elif what == "silence":
        yard.elapsed += 120
    elif what == "signs changed":
        await yard.send(**GREEN)
    elif what == "signs old":
        await yard.round(2 * 3600)
    elif what == "restart":
        await yard.restart()
        await yard.round()
    elif what == "cure ended":
        await yard.post("barns/a/cure/end", outcome="finished")
    else:
        yard.bank.edit(2, hold_hours=20)
    await accept(yard, advice, 409)
    assert yard.bank.written == []


async def test_moving_on_can_be_accepted_minutes_later(yard):
    await yard.start(mode="approve")
    advice = await yard.begin(**RIPE)
    await yard.round(1200)
    await accept(yard, advice)
    assert yard.bank.table[1].hold_hours == 10.4


@pytest.mark.parametrize(
    "change", [lambda bank: bank.edit(2, hold_hours=25), lambda bank: bank.set(dry_set=39)]
)
async def test_a_change_by_hand_wins_until_the_next_stage(yard, change):
    await yard.start(mode="auto")
    await yard.begin()
    change(yard.bank)
    await yard.send(**RIPE)
    await yard.round()
    await yard.round(130)
    await yard.restart()
    await yard.round()
    assert yard.bank.written == []
    assert "by hand" in (await yard.get())["advice"]["blocked"]
    assert [event["kind"] for event in await yard.get("barns/a/log")].count("hand") == 1
    yard.bank.go_to(3, 5)
    await yard.round()
    assert yard.bank.written == [(0x4C, 50)]


async def test_a_knob_turned_while_the_write_is_being_logged_wins(yard, monkeypatch):
    await yard.start(mode="auto")
    await yard.begin(**RIPE)
    commit = yard.station.store.commit
    monkeypatch.setattr(
        yard.station.store, "commit", lambda *rows: yard.bank.edit(2, hold_hours=25) or commit(*rows)
    )
    await yard.round()
    assert (yard.bank.written, (await yard.get("barns/a/writes"))[0]["status"]) == ([], "overruled")


async def test_a_write_that_is_not_taken_is_reported_and_not_hammered(yard):
    await yard.start(mode="auto")
    yard.bank.deaf = True
    await yard.begin(**RIPE)
    for _ in range(3):
        await yard.round(70)
    (write,) = await yard.get("barns/a/writes")
    assert (write["status"], write["read_back"]) == ("not_taken", 18)
    assert (await yard.get("barns/a/program"))[1]["hold_hours"] == 18
    assert await yard.alarms() == {"write_failed"}


@pytest.mark.parametrize(("holds", "status"), [(10, "confirmed"), (18, "not_taken"), (22, "overruled")])
async def test_a_write_cut_short_is_read_back_after_a_restart_and_not_sent_again(yard, holds, status):
    await yard.start(mode="approve")
    advice = await yard.begin(**RIPE)

    async def lose_the_line(*_):
        yard.bank.silent = True

    yard.barn.controller.write = lose_the_line
    await accept(yard, advice, 409)
    assert (await yard.get("barns/a/writes"))[0]["status"] == "pending"
    await yard.restart()
    yard.bank.silent = False
    yard.bank.edit(2, hold_hours=holds)
    await yard.round()
    assert (await yard.get("barns/a/writes"))[0]["status"] == status
    assert (await yard.get("barns/a/program"))[1]["hold_hours"] == holds
    assert yard.bank.written == []


async def test_what_cannot_be_logged_is_not_written_but_control_can_still_be_taken_away(yard, monkeypatch):
    await yard.start(mode="auto")
    await yard.begin(**RIPE)

    async def refuse(*_):
        raise StorageError("full")

    monkeypatch.setattr(yard.station.store, "commit", refuse)
    await yard.round()
    assert (await yard.post("barns/a/mode", mode="watch"))["mode"] == "watch"
    monkeypatch.undo()
    await yard.round(70)
    assert yard.bank.written == []


@pytest.mark.parametrize("fault", [{"dry": 85}, {"wet": -50}, {"wet": 38}, {"fault": 1}, {"running": 0}])
async def test_nothing_is_written_while_the_barn_is_in_doubt(yard, fault):
    await yard.start(mode="auto")
    await yard.begin(**RIPE)
    yard.bank.set(**fault)
    await yard.round()
    assert yard.bank.written == []
    yard.bank.go_to(2, 10)
    yard.bank.set(fault=0, running=1)
    await yard.round(70)
    assert len(yard.bank.written) == 1


async def test_one_wild_sign_neither_ends_a_hold_nor_undoes_a_longer_one(yard):
    await yard.start(mode="auto")
    yard.bank.go_to(2, 17.5)
    await yard.begin(**GREEN)
    await yard.round()
    yard.bank.go_to(2, 19)
    assert (await yard.send(yellow_share=999, weight_loss=999))["marks"] == {
        "yellow_share": "range",
        "weight_loss": "range",
    }
    await yard.round()
    assert yard.bank.written == [(0x4A, 210)]


async def test_advice_turned_down_stays_down_even_in_auto(yard):
    await yard.start(mode="approve")
    advice = await yard.begin(**RIPE)
    await yard.post(f"barns/a/advice/{advice['id']}/dismiss")
    await yard.post("barns/a/mode", mode="auto")
    await yard.round(600)
    assert yard.bank.written == []


async def test_a_table_that_breaks_a_limit_is_reported_and_left_to_its_owner(yard):
    await yard.start(mode="auto")
    yard.bank.edit(6, ramp_hours=1)
    await yard.begin(**RIPE)
    await yard.round()
    await yard.round(70)
    assert yard.bank.written == [(0x4A, 100)]
    (group,) = await yard.get("alarms")
    assert group[0]["message"] == "Stage 6: the ramp takes at least 6 h."


async def test_adjustments_do_not_carry_over_into_the_next_cure(yard):
    await yard.start(mode="auto")
    await yard.begin(**RIPE)
    await yard.round()
    yard.bank.edit(9, hold_hours=5)
    await yard.post("barns/a/cure/end", outcome="finished")
    await yard.round(70)
    assert yard.bank.table[1].hold_hours == 10  # still running, so left alone
    yard.bank.set(running=0)
    await yard.round()
    assert [step.hold_hours for step in yard.bank.table] == [6, 18, 8, 10, 5, 9, 5, 10, 5, 18]


@pytest.mark.parametrize("simulated", [False, True])
async def test_a_model_moves_the_set_points_unless_it_was_trained_on_simulated_data(yard, simulated):
    await yard.start(mode="approve")
    await yard.begin()
    barn = yard.barn
    barn.forecast, barn.forecast_at = Forecast(dry_offset=-9.0, wet_offset=-1.0), barn.now()
    barn.forecast_simulated = simulated
    await yard.round(70)
    await accept(yard, (await yard.get())["advice"], 409 if simulated else 200)
    assert yard.bank.table[1][:2] == ((38, 36) if simulated else (35, 35))
    assert yard.bank.table[2].ramp_hours == (4 if simulated else 10)


async def test_the_mode_last_set_holds_whether_on_the_page_or_in_the_file(yard):
    await yard.start(mode="approve")
    await yard.post("barns/a/mode", mode="auto")
    await yard.restart()
    assert (await yard.get())["mode"] == "auto"
    await yard.start(mode="watch")
    assert (await yard.get())["mode"] == "watch"
    await yard.post("barns/posted/mode", 409, mode="auto")


@pytest.mark.parametrize("stage", range(1, 11))
def test_the_table_is_valid_after_every_single_write(stage):
    schedule, step = read_schedule(), PRESET[stage - 1]
    for share, dry, wet, hold in product((0.2, 0.98), (-5, -1, 0, 0.5, 5), (-5, 0, 5), (0, 40)):
        position = Position(stage, step.ramp_hours + share * step.hold_hours, 50.0, PRESET, step.dry)
        goal = with_change(schedule, position, step.dry + dry, step.wet + wet, hold).program
        table = PRESET
        for entry in safe_order(schedule, position, table, differences(PRESET, goal)):
            table = entry.put_in(table)
            assert enforce(schedule, position, table).breaches == ()
        assert table == goal


async def test_stages_that_the_controller_was_set_back_to_are_not_cut_short(yard):
    await yard.start(mode="auto")
    yard.bank.go_to(4, 1)
    await yard.begin()
    for stage in (2, 3):
        yard.bank.go_to(stage, 6)
        await yard.round()
        await yard.send(yellow_share=95, weight_loss=40)
        await yard.round(70)
    assert yard.bank.written == []
    yard.bank.go_to(4, 6)
    await yard.round(ticking=False)
    assert yard.bank.written == [(0x4E, 60)]


@pytest.mark.parametrize("change", [{"stage": 3, "minutes": 0}, {"fault": 1}, {"running": 0}])
async def test_a_write_is_dropped_if_the_barn_changes_while_it_is_being_logged(yard, monkeypatch, change):
    await yard.start(mode="auto")
    await yard.begin(**RIPE)
    commit = yard.station.store.commit
    monkeypatch.setattr(yard.station.store, "commit", lambda *rows: yard.bank.set(**change) or commit(*rows))
    await yard.round()
    assert (yard.bank.written, (await yard.get("barns/a/writes"))[0]["status"]) == ([], "not_taken")


@pytest.mark.parametrize(("percent", "written"), [(0, []), (9, [(0x5A, 100)])])
async def test_a_stem_pin_that_has_fallen_out_does_not_end_the_cure(yard, percent, written):
    await yard.start(mode="auto")
    yard.bank.go_to(10, 10)
    await yard.begin(stem_moisture=percent)
    await yard.round()
    assert yard.bank.written == written


async def test_a_write_is_dropped_if_control_is_taken_away_just_before_it(yard, monkeypatch):
    await yard.start(mode="auto")
    await yard.begin(**RIPE)
    read = yard.barn.controller.read

    async def read_while_an_operator_acts():
        if yard.barn.state.pending:
            await yard.post("barns/a/mode", mode="watch")
        return await read()

    monkeypatch.setattr(yard.barn.controller, "read", read_while_an_operator_acts)
    await yard.round()
    assert (yard.bank.written, yard.barn.state.mode) == ([], "watch")
