import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from postharvest.curing.limits import enforce
from postharvest.curing.schedule_file import BUILT_IN, read_schedule
from postharvest.errors import InputError

EXAMPLE = (BUILT_IN / "ten-stage.toml").read_text(encoding="utf-8")
AMERICAN = """unit = "°F"
start = 80
stage = [
  {phase = "Yellowing", dry = 105, wet = 100, ramp = 2, hold = 48},
  {phase = "leaf drying", dry = 130, wet = 105, ramp = 2, hold = 30},
  {phase = "stem drying", dry = 170, wet = 110, ramp = 2, hold = 30},
]
[limits]
region = "US"
dry_offset = 9
"""


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("schedules") / "烘烤.toml"

    def read(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return read_schedule(path)

    return read


def test_the_example_is_the_ten_stage_table():
    schedule = read_schedule()
    assert [step.dry for step in schedule.program] == [36, 38, 40, 42, 44, 47, 50, 54, 60, 65]
    assert schedule.program[5] == (47, 38, 7.5, 9)
    assert 147 <= schedule.hours <= 157


def test_fahrenheit_at_the_limits_is_accepted_and_rounds_to_their_safe_side(read):
    schedule = read(AMERICAN)
    assert [(step.dry, step.wet) for step in schedule.program] == [(40.5, 37.8), (54.4, 40.5), (76.6, 43.3)]
    assert schedule.limits.dry_offset == pytest.approx(5)
    assert not enforce(schedule, schedule.position_at(0), schedule.program).breaches


def test_a_file_saved_by_notepad_is_the_same(read):
    assert read(EXAMPLE.replace("\n", "\r\n"), "utf-8-sig") == read_schedule()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "dry = 40\nwet = 37",
            "dry = 40\nwet = 40.5",
            "stage 3: the wet-bulb, 40.5 °C, is above the dry-bulb",
        ),
        ("dry = 42", "dry = 43", "stage 4: the dry-bulb, 43 °C, is above the limit for yellowing, 42 °C"),
        ("wet = 39", "wet = 42", "stage 8: the wet-bulb, 42 °C, is above the limit"),
        ("dry = 65", "dry = 69", "stage 10: the dry-bulb"),
        (
            "wet = 38\nramp = 0.4",
            "wet = 38\nramp = 0.8",
            "stage 6: the ramp, 0.8 °C/h, is above the limit, 0.5",
        ),
        ("dry = 50", "dry = 45", "stage 7: the dry-bulb, 45 °C, is more than 1 °C below"),
        ('"stem drying"\ndry = 65', '"colour fixing"\ndry = 65', "stage 10: colour fixing cannot follow"),
        ("hold = 6", "hlod = 6", "stage 1 hlod is not a known key"),
        ("hold = 6", "hold = nan", "stage 1 hold"),
        ("hold = 6", "hold = true", "stage 1 hold"),
        ("yellow_share = 70", "yellow_share = 0.7", "stage 2 yellow_share .*per cent"),
        ('unit = "C"', "", "unit is missing"),
        ('unit = "C"', 'unit = "F"', "too cold. Check `unit`"),
        ('unit = "C"', "unit = “C”", "line 5.*straight quotes"),
        ('region = "china"', 'region = "china"\ndry = 60', "stage 10: .* 60 °C"),
    ],
)
def test_a_wrong_schedule_is_refused_with_the_place_named(read, old, new, message):
    assert old in EXAMPLE
    with pytest.raises(InputError, match=message):
        read(EXAMPLE.replace(old, new, 1))


def test_other_encodings_and_missing_files_are_named(read, tmp_path):
    with pytest.raises(InputError, match="UTF-8"):
        read(EXAMPLE, "utf-16")
    with pytest.raises(InputError, match="Cannot read"):
        read_schedule(tmp_path / "none.toml")


VALUES = st.one_of(
    st.floats(0, 80).map(repr), st.floats().map(repr), st.integers().map(str),
    st.text(max_size=8).map(json.dumps), st.sampled_from(["true", "[]", "{}", "1979-05-27", "", "9" * 400]),
)  # fmt: skip


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.tuples(st.integers(0, len(EXAMPLE.splitlines()) - 1), VALUES), min_size=1, max_size=2))
def test_any_edit_is_refused_or_gives_a_schedule_within_its_limits(read, edits):
    lines = EXAMPLE.splitlines()
    for line, value in edits:
        lines[line] = f"{lines[line].split('=')[0]}= {value}"
    try:
        schedule = read("\n".join(lines))
    except InputError as error:
        assert "烘烤.toml" in str(error)
    else:
        assert all(step.wet <= step.dry <= 68 for step in schedule.program)
        assert not enforce(schedule, schedule.position_at(0), schedule.program).breaches
