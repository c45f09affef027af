import pandas as pd
import pytest

from postharvest.errors import InputError
from postharvest.files.sheets import read_sheet
from postharvest.model.columns import describe_columns, encode_columns, read_clock


def sheet(**columns):
    return read_sheet(pd.DataFrame(columns))


def test_unknown_cells_get_the_usual_value_and_a_flag():
    columns = describe_columns(sheet(place=["top", "top", "top", "low"], day=[1, 2, 4, 9]), ["place", "day"])
    values, flags = encode_columns(sheet(Day=[2, None, 40], place=["LOW", "top", "side"]), columns)
    assert values.tolist() == [[0, 1, 2], [1, 0, 3], [0.75, 0.25, 40]]
    assert [[flag.kind for flag in row] for row in flags] == [[], ["missing"], ["new_category", "unfamiliar"]]


def test_a_typing_error_does_not_turn_numbers_into_categories():
    with pytest.raises(InputError, match="1O"):
        describe_columns(sheet(day=[*map(str, range(9)), "1O"]), ["day"])


def test_dates_are_a_clock_within_each_group_but_never_an_input():
    dated = sheet(cure=["a", "a", "b"], at=["2026-07-01 08:00", "2026-07-02 10:00", "2026-08-01 00:00"])
    assert read_clock(dated, "at", "cure").tolist() == [0, 26, 0]
    with pytest.raises(InputError, match="holds dates"):
        describe_columns(dated, ["at"])
