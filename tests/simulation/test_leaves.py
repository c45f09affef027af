import pandas as pd
import pytest

from postharvest.errors import InputError
from postharvest.files.photos import read_photo
from postharvest.simulation.leaves import PERIODS, simulate


def test_leaves_dry_and_brown_through_the_five_periods(tmp_path):
    table = pd.read_csv(simulate(tmp_path, batches=3, leaves=20, height=96))
    assert len(table) == 60 and set(table["simulated"]) == {"yes"}
    water = (table["fresh_g"] - table["dry_g"]) / (table["fresh_g"] - table["tare_g"])
    assert table["moisture"].to_list() == pytest.approx((100 * water).to_list(), abs=0.01)
    by_period = table.groupby("period")["moisture"].mean()[list(PERIODS)]
    assert by_period.is_monotonic_decreasing and by_period.iloc[0] > 80 and by_period.iloc[-1] < 25
    assert table.groupby("batch")["day"].max().nunique() > 1
    for side in ("front", "back"):
        fresh, cured = (
            read_photo(tmp_path / table[side][row])[35:50, 26:38].mean(axis=(0, 1)) for row in (0, 19)
        )
        assert fresh[1] > fresh[0] and cured[0] > cured[1]


def test_a_seed_fixes_the_leaves_and_names_the_batches(tmp_path):
    first, again, other = (
        pd.read_csv(simulate(tmp_path / name, seed, batches=1, leaves=3, height=96))
        for name, seed in (("a", 0), ("b", 0), ("c", 1))
    )
    assert first.equals(again) and set(first["batch"]).isdisjoint(other["batch"])
    assert (tmp_path / "a" / first["back"][1]).read_bytes() == (
        tmp_path / "b" / first["back"][1]
    ).read_bytes()


def test_impossible_sizes_are_refused(tmp_path):
    with pytest.raises(InputError, match="--height"):
        simulate(tmp_path, height=5)
