import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.station_rig import EXAMPLE_MAP, barn_entry
from postharvest.errors import InputError
from postharvest.files.settings import read_toml
from postharvest.station.devices.registers import RegisterMap
from postharvest.station.settings import EXAMPLES, Settings, read_settings, validated

BARN = '[[barn]]\nid = "a"\n'
WIRED = barn_entry("a", "127.0.0.1:5020")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("prot = 1\n" + BARN, "prot is not a known key. Did you mean `port`?"),
        (BARN + "port = 1", "barn 1, port is not a known key. Move it above"),
        ("port = 70000\n" + BARN, "port: "),
        ("poll_seconds = true\n" + BARN, "poll_seconds: write a number"),
        ("keep_frames_days = 0\n" + BARN, "keep_frames_days: "),
        ("database = 'mysql://me:secret@host/x'\n" + BARN, "database: write postgresql://"),
        ("[alarms]\nwebhook = 'host/path'\n" + BARN, "alarms.webhook: write a whole address"),
        ("[alarms]\nsiren = { address = '127.0.0.1:502' }\n" + BARN, "alarms.siren.coil: missing"),
        ("[models]\nstage = 'none.phm'\n" + BARN, "models.stage: there is no file"),
        ('data = "D:\\barn"\n' + BARN, "data: write a path with backslashes in single quotes"),
        ("name = 'x'", "barn is needed once for each barn"),
        ("[barn]\nid = 'a'", "written [[barn]]"),
        (BARN + '[[barn]]\nid = "A"', "barn 2: `id` 'A' is also that of barn 1"),
        ('[[barn]]\nid = "../a"', "barn 1, id: use up to 40"),
        (BARN + 'mode = "manual"', "barn 1, mode: "),
        (BARN + 'mode = "auto"', 'barn 1: `mode` "auto" needs'),
        (BARN + "simulated = true", "barn 1, simulated is not a known key"),
        (BARN + 'schedule = "none.toml"', "barn 1, schedule: Cannot read"),
        (BARN + "camera = { folder = 'none' }", "barn 1, camera: `folder`"),
        (BARN + "camera = {}", "barn 1, camera: give either"),
        (
            WIRED.replace("address", "adress"),
            "barn 1, controller.adress is not a known key. Did you mean `address`?",
        ),
        (WIRED.replace(":5020", "：5020"), "barn 1, controller.address: write a host"),
        (WIRED.replace("device = 1", "device = 0"), "barn 1, controller.device: "),
        (WIRED + barn_entry("b", "127.0.0.1:5020"), "barn 2: `controller.device` 1 is also that of barn 1"),
        (
            WIRED + barn_entry("b", "127.0.0.1:5020", 2, controller=", baud = 4800"),
            "barn 2: `controller.baud` differs",
        ),
        (
            BARN + "[[air_period]]\nname = 'x'\ntemperature = [30, 20]",
            "air_period 1, temperature: give the lower",
        ),
    ],
)
def test_a_wrong_station_file_is_refused_with_the_key_named(tmp_path, cli, text, said):
    (tmp_path / "station.toml").write_text(text, encoding="utf-8")
    status, _, error = cli("serve", tmp_path / "station.toml")
    assert (status, said in error, "secret" in error) == (2, True, False), error
    assert [path.name for path in tmp_path.iterdir()] == ["station.toml"]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("0x48, step = 2", "0x48, step = 1", "program.hold and program.ramp both use address 0x49"),
        ("0x29, scale", "0x29, scael", "readings.dry_bulb.scael is not a known key. Did you mean `scale`?"),
        ("stages = 10", "stages = 8", "`schedule` has 10 stages"),
        ("dry_bulb = ", "dry_blub = ", "readings: dry_blub is not a known reading. Did you mean dry_bulb?"),
    ],
)
def test_a_wrong_register_map_is_refused(tmp_path, old, new, said):
    (tmp_path / "map.toml").write_text(
        EXAMPLE_MAP.read_text(encoding="utf-8").replace(old, new), encoding="utf-8"
    )
    (tmp_path / "station.toml").write_text(WIRED.replace(str(EXAMPLE_MAP), "map.toml"), encoding="utf-8")
    with pytest.raises(InputError) as refusal:
        read_settings(tmp_path / "station.toml")
    assert said in str(refusal.value)


def test_the_example_is_valid_safe_and_relative_to_its_own_folder(tmp_path, cli):
    assert cli("station", "init", tmp_path / "北场")[0] == 0
    read = read_settings(tmp_path / "北场" / "station.toml")
    assert (read.host, read.keep_frames_days, read.data) == (
        "127.0.0.1",
        None,
        tmp_path / "北场" / "station-data",
    )
    assert {barn.mode for barn in read.barn} == {"watch"}
    assert "exists already" in cli("station", "init", tmp_path / "北场")[2]


def test_a_file_as_people_type_it(tmp_path):
    text = '\ufeffunit = "°f"\r\nlanguage = "ZH"\r\n[[barn]]\r\nid = 3\r\nname = "三号"\r\nkind = "Air"\r\n'
    (tmp_path / "station.toml").write_bytes(text.encode())
    read = read_settings(tmp_path / "station.toml")
    assert (read.unit, read.language, read.barn[0].id, read.barn[0].kind) == ("F", "zh", "3", "air")


VALUES = st.recursive(
    st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=6)
    | st.sampled_from(["~none/x", "http://[", "a\0"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["url", "folder", "id", "stage", "webhook"]), inner)
    ),
    max_leaves=3,
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.data(), VALUES)
def test_any_value_under_any_key_is_taken_or_refused_but_never_crashes(data, value):
    written = read_toml(EXAMPLES / "station.toml")
    barn = written["barn"][0]
    barn |= {"schedule": "ten-stage", "camera": {"url": "http://127.0.0.1/"}}
    table = data.draw(st.sampled_from([written, barn, barn["controller"]]))
    table[data.draw(st.sampled_from(sorted(table)))] = value
    with contextlib.suppress(InputError):
        assert validated(Settings, written, EXAMPLES / "station.toml").barn


def test_a_register_maps_words_may_be_in_any_case_or_width(tmp_path):
    written = read_toml(EXAMPLE_MAP) | {"unit": "℉", "table": "Ｈolding"}
    written["program"]["first_stage"] = "0"
    read = validated(RegisterMap, written, tmp_path / "map.toml")
    assert (read.unit, read.table, read.program.first_stage) == ("F", "holding", 0)
