import numpy as np
import pandas as pd
import pytest

import postharvest
from postharvest.errors import InputError
from postharvest.training.methods import stacking
from tests.helpers import absolute

QUICK = {"method": "stacking", "learners": "LR", "group": "batch"}


def test_the_stack_reads_new_batches_better_than_the_clock(stack, new_leaves):
    # On the five held-out batches: three new ones may all dry at the usual pace, which suits the clock.
    held_out = stack.info()["scores"]["targets"]["moisture"]
    assert held_out["mae"] < held_out["baselines"]["the clock alone"]["mae"]
    scores = stack.evaluate(new_leaves).summary()["targets"]["moisture"]
    assert scores["r2"] > 0.85
    assert scores["coverage"] > 0.7


def test_a_loaded_model_predicts_as_the_trained_one_and_never_reads_the_target(stack, stack_file, new_leaves):
    rows = absolute(new_leaves).set_axis(range(100, 130))
    table = postharvest.load(stack_file).predict(rows.assign(moisture="not yet"))
    assert list(table) == [*rows, "moisture_predicted", "moisture_low", "moisture_high", "flag"]
    assert list(table.index) == list(rows.index)
    assert list(table["moisture_predicted"]) == list(stack.predict(new_leaves)["moisture_predicted"])


def test_a_long_sheet_read_by_processes_gives_the_same_rows_in_order(stack, leaves):
    rows = absolute(leaves)
    rows.loc[7, "back"] = "gone.jpg"
    expected = pd.concat([stack.predict(rows)] * 3)
    pd.testing.assert_frame_equal(stack.predict(pd.concat([rows] * 3)), expected, atol=0.002)


def test_held_out_scores_do_not_profit_from_recognising_a_group(leaves):
    rows = absolute(leaves).head(24)
    rows = pd.concat([rows.assign(batch=range(24), moisture=np.random.default_rng(0).normal(size=24))] * 6)
    options = QUICK | {"learners": "ET", "target": "moisture", "filter": False}
    r2 = {
        group: postharvest.train("moisture", rows, **options | {"group": group})
        .evaluation.outcomes[0]
        .metrics()["r2"]
        for group in ("batch", "none")
    }
    assert r2["batch"] < 0.3
    assert r2["none"] > 0.8


def test_moisture_comes_from_weights_and_unusable_rows_are_counted(leaves):
    rows = absolute(leaves)
    expected = rows.pop("moisture")
    rows.loc[3, "dry_g"], rows.loc[5, "back"] = None, "gone.jpg"
    model = postharvest.train("moisture", rows, fresh="fresh_g", dry="dry_g", tare="tare_g", **QUICK)
    assert model.held_out["moisture"].drop(3).to_numpy() == pytest.approx(expected.drop(3), abs=0.2)
    assert list(np.flatnonzero(model.held_out["moisture_predicted"].isna())) == [3, 5]
    notes = " ".join(model.evaluation.notes)
    assert all(words in notes for words in ("no measured value", "gone.jpg", "wet basis"))
    assert model.evaluate(rows).figures["rows_unreadable"] == 1


def test_three_groups_and_one_view_are_enough(leaves):
    rows = absolute(leaves).head(60)
    model = postharvest.train("moisture", rows, target="moisture", views="back", as_published=True, **QUICK)
    assert model.info()["settings"]["photo"]["recipe"]["mask"] == "paper"
    assert model.predict(rows[["back"]].rename(columns={"back": "photo"}))["moisture_predicted"].notna().all()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"target": "moistrue"}, "moisture"),
        ({"batch": "one"}, {}, "only 1 different values of 'batch'"),
        ({"batch": None}, {}, "is blank"),
        ({"moisture": 50}, {}, "same in every row"),
        ({"front": "gone.jpg"}, {}, "100 of 100 rows cannot be read"),
        ({}, {"use": "moisture"}, "which is the target"),
        ({}, {"mehtod": "x"}, "Did you mean 'method'"),
        ({}, {"learners": "RF,tree"}, "--learners: there is no learner 'tree'"),
    ],
)
def test_refusals(leaves, change, options, message):
    with pytest.raises(InputError, match=message):
        postharvest.train(
            "moisture", absolute(leaves).assign(**change), **QUICK | {"target": "moisture"} | options
        )


def test_a_wrong_export_is_caught(leaves, monkeypatch):
    right = stacking.linear_graph
    monkeypatch.setattr(
        stacking, "linear_graph", lambda names, weights, *rest: right(names, 1.01 * weights, *rest)
    )
    with pytest.raises(InputError, match="exported model differs"):
        postharvest.train("moisture", leaves, target="moisture", **QUICK)


def test_evaluate_reports_groups_shared_with_training(stack, leaves, new_leaves):
    assert "5 groups here were also in training" in stack.evaluate(leaves).notes[0]
    assert stack.evaluate(new_leaves).figures["groups_shared_with_training"] == []
