from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.barn_fit import PUBLISHED, figures
from postharvest.curing.schedule_file import read_schedule
from postharvest.simulation.barn import Barn, Constants, Loads
from postharvest.simulation.controller import HOLD, Controllers
from postharvest.simulation.cures import cure_by_advice, simulate

SCHEDULE = read_schedule()


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return pd.read_csv(simulate(tmp_path_factory.mktemp("cures"), seed=3, cures=4))


def test_the_published_figures_are_reproduced():
    for (name, (published, _)), simulated in zip(PUBLISHED.items(), figures(Constants()), strict=True):
        assert simulated == pytest.approx(published, abs=9 if name.startswith("heat") else 3.5), name


def test_each_mistake_spoils_leaf_in_its_own_way():
    controllers = Controllers(SCHEDULE, Barn(Loads.typical(5)))
    controllers.tables[1, :4] = [40, 28, 2, 12]  # dried before it could yellow
    controllers.tables[2, :4] = [46, 45, 2, 2]  # heated while turgid
    controllers.tables[3, 1] = [38, 37.5, 4, 90]  # kept wet
    controllers.tables[4, 9, HOLD] = 2  # ended early
    outcome = controllers.cure()
    faults = np.array([outcome.green, outcome.scalded, outcome.browned, outcome.wet_stem])
    assert outcome.spoiled[0] < 0.06
    assert (np.diag(faults[:, 1:]) > 0.4).all()


def test_the_size_of_a_step_hardly_matters_and_barns_do_not_affect_each_other():
    alone, together = Barn(Loads.typical()), Barn(replace(Loads.typical(2), water=np.array([0.85, 0.9])))
    together.step(40, 36, 30)
    for _ in range(300):
        alone.step(40, 36, 0.1)
    assert alone.water_lost[0] == pytest.approx(together.water_lost[0], rel=0.02)
    assert alone.heat[0] == pytest.approx(together.heat[0], rel=0.03)


def test_a_log_says_when_each_stage_really_ended(log):
    assert set(log.simulated) == {"yes"} and log.cure.nunique() == 4
    stages = (
        log.assign(began=log.hour - log.stage_hours)
        .groupby(["cure", "stage"])[["began", "switch_hour"]]
        .first()
    )
    following = stages.groupby("cure").began.shift(-1).dropna()
    assert following.to_numpy() == pytest.approx(stages.switch_hour[following.index].to_numpy(), abs=0.01)
    assert log.dry_offset.abs().max() <= 3 and 0 < log.wet_offset.abs().max() <= 2


def test_odour_peaks_in_leaf_drying_and_rises_again_at_the_end(log):
    odour = log.assign(odour=log.filter(like="odour").mean(axis=1)).groupby("stage").odour
    assert odour.mean().idxmax() in (6, 7, 8)
    assert (
        odour.mean()[2] < odour.mean()[9] < log.groupby("cure").tail(1).filter(like="odour").mean(axis=None)
    )


def test_advice_from_the_leafs_signs_spoils_less_than_the_written_schedule():
    loads = Loads.draw(12, seed=7)
    advised = cure_by_advice(Controllers(SCHEDULE, Barn(loads)))
    assert advised.spoiled.mean() < 0.8 * Controllers(SCHEDULE, Barn(loads)).cure().spoiled.mean()
