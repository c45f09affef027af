import pytest
from pymodbus.simulator import DataType, SimData, SimDevice

from benchmarks.station_rig import EXAMPLE_MAP, barn_entry, gateways
from postharvest.curing.schedule_file import read_schedule
from postharvest.station import control
from postharvest.station.demo import REGISTERS, SimulatedController, demo_map

pytestmark = pytest.mark.anyio


async def test_auto_takes_a_simulated_barn_through_a_cure_with_no_false_alarm_and_restores_its_table(yard):
    barn = SimulatedController(demo_map(), seed=1)
    device = SimDevice(1, SimData(0, count=REGISTERS, datatype=DataType.REGISTERS), action=barn.answer)
    with gateways([device]) as (yard.address,):
        await yard.start(mode="auto")
        await yard.begin()
        alarms = set()
        while barn.controller.running[0]:
            barn.advance(0.4)
            await yard.send(
                **{sign: barn.values[sign] for sign in ("yellow_share", "weight_loss", "stem_moisture")}
            )
            await yard.round(0.4 * 3600)
            alarms |= {alarm.kind for alarm in yard.station.book.all()}
            assert (
                (offer := yard.barn.offer) is None or offer.blocked is None or not barn.controller.running[0]
            )
        assert alarms == {"program_over"}
        writes = await yard.get("barns/a/writes", limit=1000)
        assert {write["status"] for write in writes} == {"confirmed"}
        assert 3 < len(writes) < 60
        assert "hand" not in {event["kind"] for event in await yard.get("barns/a/log")}
        await yard.post("barns/a/cure/end", outcome="finished")
        await yard.round()
        assert barn.controller.position().program == read_schedule().program
        await yard.stop()


async def test_a_controller_in_whole_fahrenheit_keeps_its_own_figures(yard):
    """Rounding to tenths of a °C must neither rewrite the table nor put 105 °F over a limit of 105 °F."""
    stages = [
        ("yellowing", 100, 96, 20),
        ("yellowing", 105, 98, 20),
        ("leaf drying", 130, 105, 10),
        ("stem drying", 160, 110, 20),
    ]
    schedule = 'unit = "F"\nstart = 80\n[limits]\nregion = "us"\n'
    schedule += "".join(
        f'[[stage]]\nphase="{phase}"\ndry={dry}\nwet={wet}\nramp=2\nhold={hold}\nyellow_share=80\n'
        for phase, dry, wet, hold in stages
    )
    registers = EXAMPLE_MAP.read_text(encoding="utf-8").replace('unit = "C"', 'unit = "F"')
    (yard.folder / "us.toml").write_text(schedule, encoding="utf-8")
    (yard.folder / "map.toml").write_text(
        registers.replace("0x33, scale = 0.1", "0x33").replace("0x3D, scale = 0.1", "0x3D"), encoding="utf-8"
    )
    yard.bank.table = [
        (dry / 10, wet / 10, ramp, hold)
        for (_, dry, wet, hold), ramp in zip(stages, (10, 2.5, 12.5, 15), strict=True)
    ]
    yard.bank.set(minutes=60 * 14.5, dry=105, wet=98, dry_lower=105, wet_lower=98, dry_set=105, wet_set=98)
    entry = barn_entry("a", yard.address, more='mode = "auto"\nschedule = "us.toml"')
    yard.path.write_text(entry.replace(str(EXAMPLE_MAP), "map.toml"), encoding="utf-8")
    await yard.restart()
    await yard.begin(yellow_share=95)
    await control.poll(yard.barn, yard.station.book.notice)
    for _ in range(2):
        await yard.round(70, ticking=False)
    assert yard.bank.written == [(0x4A, 120)]
    assert await yard.get("alarms") == []
    assert "105.0 °F" in (await yard.http.get("/?unit=F")).text
