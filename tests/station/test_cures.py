import pytest

pytestmark = pytest.mark.anyio
HOUR = 3600


async def test_a_cure_is_started_annotated_and_ended_with_its_reason(yard, database):
    await yard.start(database)
    await yard.round()
    cure = (await yard.post("barns/a/cure", name="上部叶 <b>"))["cure"]
    assert (cure["stage"], round(cure["hours"]), round(cure["hours_late"])) == (2, 31, 0)
    await yard.post("barns/a/cure", 409)
    await yard.post("barns/a/notes", text="Yellowing {hours} %s")
    await yard.post("barns/a/stage", 422, stage=11)
    await yard.post("barns/a/cure/end", 422, outcome="faulted")
    await yard.post("barns/a/cure/end", 409, outcome="finished", cure="an-earlier-one")
    await yard.post("barns/a/cure/end", outcome="faulted", reason="fan belt")
    (record,) = await yard.get("cures")
    assert (record["name"], record["outcome"], record["reason"]) == ("上部叶 <b>", "faulted", "fan belt")
    assert "Yellowing {hours} %s" in [event["text"] for event in await yard.get("barns/a/log", language="zh")]
    assert (await yard.http.get("/cures/%00")).status_code == 404


async def test_a_cure_resumes_and_the_outage_is_reported(yard, database):
    await yard.start(database)
    await yard.begin()
    before = (await yard.get())["cure"]
    await yard.stop()
    yard.elapsed += 2 * HOUR
    await yard.restart()
    await yard.round(0)
    after = (await yard.get())["cure"]
    assert (after["id"], after["hours"]) == (before["id"], pytest.approx(before["hours"] + 2, abs=0.01))
    assert after["hours_late"] == pytest.approx(2, abs=0.02)  # the controller stood still too
    (group,) = await yard.get("alarms")
    assert "down for 120 min" in group[0]["message"]


@pytest.mark.parametrize("shift", [HOUR, -HOUR, 4e8, -4e8])
async def test_elapsed_time_survives_any_change_of_the_clock(yard, shift):
    await yard.start()
    started = (await yard.post("barns/posted/cure"))["cure"]["started"]
    yard.wall_shift = shift
    await yard.round(HOUR)
    assert "clock" in await yard.alarms()
    await yard.restart()
    await yard.round(HOUR)
    cure = (await yard.get("barns/posted"))["cure"]
    assert (cure["hours"], cure["stage"], cure["started"]) == (pytest.approx(2, abs=0.01), 1, started)


async def test_a_clock_that_went_back_while_the_station_was_down_loses_no_time(yard):
    await yard.start()
    await yard.post("barns/posted/cure")
    await yard.round(HOUR)
    await yard.stop()
    yard.wall_shift = -4e8
    await yard.restart()
    assert (await yard.get("barns/posted"))["cure"]["hours"] == pytest.approx(1, abs=0.01)


async def test_without_a_controller_the_stage_follows_the_clock_the_advice_and_the_operator(yard):
    await yard.start()
    await yard.post("barns/posted/cure")
    await yard.round(31 * HOUR)
    await yard.send("posted", dry_bulb=38, wet_bulb=36, yellow_share=90, weight_loss=30)
    barn = await yard.get("barns/posted")
    assert (barn["cure"]["stage"], barn["targets"]) == (2, {"dry_bulb": 38, "wet_bulb": 36})
    await yard.post(f"barns/posted/advice/{barn['advice']['id']}/accept")
    await yard.round(600)
    assert (await yard.get("barns/posted"))["cure"]["stage"] == 3
    cure = (await yard.post("barns/posted/stage", stage=2, hours_ago=3))["cure"]
    assert (cure["stage"], round(cure["stage_hours"])) == (2, 3)


async def test_a_correction_informs_the_advice_and_leaves_the_controller_alone(yard):
    await yard.start(mode="approve")
    await yard.begin()
    barn = await yard.post("barns/a/stage", stage=3)
    assert (barn["cure"]["stage"], barn["advice"]["action"]) == (2, "Move on to stage 3.")
    assert yard.bank.written == []


async def test_a_cure_opened_before_the_controller_starts_waits_for_it(yard):
    await yard.start()
    yard.bank.go_to(10, 18)
    yard.bank.set(running=0)
    await yard.begin()
    assert (await yard.get())["cure"]["stage"] is None
    yard.bank.go_to(1, -11)
    yard.bank.set(running=1)
    await yard.round(600)
    cure = (await yard.get())["cure"]
    assert (cure["stage"], cure["hours"]) == (1, pytest.approx(1 / 6, abs=0.02))


async def test_a_normal_end_is_no_emergency_and_a_forgotten_cure_closes_with_the_next_run(yard):
    await yard.start()
    yard.bank.go_to(9, 1)
    await yard.begin()
    yard.bank.go_to(10, 17.9)
    await yard.round(26 * HOUR, ticking=False)
    yard.bank.set(running=0, stage=1, minutes=0)
    await yard.round(600, ticking=False)
    assert await yard.alarms() == {"program_over"}
    yard.bank.set(running=1)
    await yard.round()
    assert (await yard.get("cures"))[0]["outcome"] == "finished"


async def test_an_air_barn_moves_on_by_its_leaf_and_plots_it(yard):
    await yard.start()
    await yard.post("barns/shed/cure")
    for day, percent in ((1, 84), (2.2, 79)):
        await yard.round(24 * HOUR * (1 if day == 1 else 1.2))
        await yard.send("shed", dry_bulb=26, humidity=86)
        for _ in range(2):
            await yard.post("barns/shed/moisture", percent=percent, id=str(day))
    await yard.round()
    assert (await yard.get("barns/shed"))["cure"]["phase"] == "Yellowing"
    dots = (await yard.http.get("/barns/shed")).text.split('class="line leaf dots" d="')[1].split('"')[0]
    assert dots.count("M") == 2


async def test_a_schedule_that_no_longer_fits_an_open_cure_is_refused(yard):
    await yard.start()
    await yard.begin()
    await yard.stop()
    with pytest.raises(ValueError, match="barn a: `schedule`, `air_period` or `kind`"):
        await yard.start(barn='kind = "air"')


@pytest.mark.parametrize(("barn", "kind"), [("shed", "flue"), ("a", "air")])
async def test_a_cure_that_has_no_table_yet_keeps_its_kind_too(yard, barn, kind):
    await yard.start()
    await yard.post(f"barns/{barn}/cure")
    await yard.stop()
    yard.path.write_text(f'[[barn]]\nid = "{barn}"\nkind = "{kind}"', encoding="utf-8")
    with pytest.raises(ValueError, match=f"barn {barn}: `schedule`, `air_period` or `kind`"):
        await yard.restart()


async def test_a_cure_follows_the_file_once_its_silent_controller_is_taken_out(yard):
    await yard.start()
    await yard.post("barns/a/cure")
    await yard.stop()
    yard.path.write_text('[[barn]]\nid = "a"', encoding="utf-8")
    yard.elapsed += 31 * HOUR
    await yard.restart()
    await yard.station.look()
    barn = await yard.get()
    assert (barn["cure"]["stage"], barn["targets"]) == (2, {"dry_bulb": 38, "wet_bulb": 36})


TWO_PERIODS = (
    "[[air_period]]\nname = 'x'\ntemperature = [22, 28]\nhumidity = [85, 90]\ndays = [2, 4]\n"
    "ends_at_moisture = 80\n"
) * 2


async def test_a_sheds_periods_change_between_cures_only(yard):
    await yard.start()
    await yard.post("barns/shed/cure")
    await yard.stop()
    with pytest.raises(ValueError, match="barn shed: `schedule`, `air_period`"):
        await yard.start(more=TWO_PERIODS)
    await yard.start()
    await yard.post("barns/shed/stage", stage=5)
    await yard.send("shed", dry_bulb=36, humidity=45)
    await yard.post("barns/shed/cure/end", outcome="finished")
    await yard.start(more=TWO_PERIODS)
    assert (await yard.http.get("/barns/shed")).status_code == 200
