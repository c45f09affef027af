import numpy as np
import pandas as pd
import pytest

from postharvest.errors import InputError
from postharvest.files.sheets import read_sheet
from postharvest.files.weights import moisture_from_weights, weight_problems


def weighed(*rows):
    return read_sheet(pd.DataFrame(rows, columns=["fresh", "dry", "tin"]))


def test_moisture_is_on_the_wet_basis():
    sheet = weighed((60, 20, 10), (60, None, 10), (60, 30, None))
    np.testing.assert_allclose(moisture_from_weights(sheet, "fresh", "dry", "tin"), [80, np.nan, np.nan])
    np.testing.assert_allclose(moisture_from_weights(sheet, "fresh", "dry"), [200 / 3, np.nan, 50])


def test_impossible_weights_are_named_by_row():
    sheet = weighed((60, 20, 10), (20, 60, 10), (60, 8, 10), (0, 0, 0), ("6o", 20, 10))
    problems = weight_problems(sheet, "fresh", "dry", "tin")
    assert list(problems) == [1, 2, 3, 4]
    for problem, cause in zip(problems.values(), ["swapped", "tare is", "zero", "not a number"], strict=True):
        assert cause in problem
    with pytest.raises(InputError, match=r"row 2: .*fresh 20, dry 60"):
        moisture_from_weights(sheet, "fresh", "dry", "tin")
