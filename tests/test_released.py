"""Model files that a release wrote (from simulated data) must always read the same. Never remake them."""

from pathlib import Path

import pandas as pd
import pytest

import postharvest

FORMAT_1 = Path(__file__).parent / "released" / "format-1"


@pytest.mark.parametrize("job", ["moisture", "stage", "stage-past", "rot", "schedule"])
def test_a_released_model_gives_its_recorded_readings(job):
    recorded = pd.read_csv(FORMAT_1 / f"{job}-readings.csv")
    table = postharvest.load(FORMAT_1 / f"{job}.phm").predict(FORMAT_1 / f"{job}.csv")
    assert recorded.notna().all(axis=None)
    pd.testing.assert_frame_equal(
        table[list(recorded)].astype(recorded.dtypes), recorded, rtol=0.005, atol=0.005
    )
