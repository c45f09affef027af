import json

import numpy as np
import pandas as pd
import pytest

import postharvest
from postharvest.errors import InputError
from postharvest.files.sheets import read_sheet
from postharvest.jobs.stage import StageReader, Timelines
from postharvest.simulation.frames import simulate

COLUMNS = {"target": "stage", "group": "cure", "time": "hour", "effort": "colour"}


def load(sheet):
    table = pd.read_csv(sheet)
    return table.assign(photo=[str(sheet.parent / name) for name in table["photo"]])


@pytest.fixture(scope="module")
def cures(tmp_path_factory):
    return load(simulate(tmp_path_factory.mktemp("cures"), cures=4, minutes=150, width=96))


@pytest.fixture(scope="module")
def cure(tmp_path_factory):
    return load(simulate(tmp_path_factory.mktemp("cure"), 1, cures=1, minutes=90, width=96)).assign(
        cure="new"
    )


@pytest.fixture(scope="module")
def trained(cures):
    return postharvest.train("stage", cures, **COLUMNS)


@pytest.fixture(scope="module")
def model(trained, tmp_path_factory):
    trained.save(path := tmp_path_factory.mktemp("model") / "stage.phm")
    return postharvest.load(path)


@pytest.fixture(scope="module")
def result(model, cure):
    return model.predict(cure.drop(columns="stage"))


def test_a_new_cure_is_tracked_through_its_stages(result, cure):
    assert list(result.columns[-3:]) == ["stage_predicted", "stage_confidence", "flag"]
    assert result["stage_predicted"].is_monotonic_increasing
    assert ((result["stage_predicted"] - cure["stage"]).abs() <= 1).mean() > 0.95
    assert (result["stage_predicted"] == cure["stage"]).mean() > 0.6


def test_dark_and_fogged_frames_are_flagged_and_hold_the_stage(result):
    for cause in ("too dark", "fogged"):
        spoilt = result["flag"].str.contains(cause)
        assert spoilt.any()
        assert result["flag"][spoilt].str.contains("skipped").all()
        assert (result["stage_predicted"].diff()[spoilt] == 0).all()


def test_neither_the_order_of_rows_nor_later_frames_matter(model, cure, result):
    early = model.predict(cure.head(50).sample(frac=1, random_state=0)).sort_index()
    assert early["stage_predicted"].equals(result["stage_predicted"].head(50))
    np.testing.assert_allclose(early["stage_confidence"], result["stage_confidence"].head(50), atol=1e-3)


def test_one_frame_at_a_time_gives_the_same_readings(model, cure, result):
    reader, state = StageReader(model.file), None
    for row in result.head(45).itertuples():
        reading = reader.read([read_sheet(cure).paths("photo")[row.Index].read_bytes()], row.hour, state)
        state = json.loads(json.dumps(reading.state))
        assert reading.stage == str(row.stage_predicted)
        assert reading.confidence == pytest.approx(row.stage_confidence, abs=2e-3)
    assert "past" in state
    broken = reader.read([b"not a photo"], 70, reader.correct("2", 69.5))
    assert (broken.stage, broken.used, broken.flags[0].kind) == ("2", False, "unreadable")
    with pytest.raises(InputError, match="no stage '11'"):
        reader.correct("11", 0)


def test_bad_rows_cost_only_themselves(model, cure):
    rows = cure.head(6).copy()
    rows.loc[2, "photo"], rows.loc[4, "hour"] = "lost.jpg", np.nan
    read = model.predict(rows)
    assert read["stage_predicted"].isna().tolist() == [False, False, True, False, False, False]
    assert "unreadable" in read["flag"][2]
    assert "no time" in read["flag"][4]


def test_tracking_can_be_turned_off_or_pointed_at_other_columns(model, cure, result):
    backwards = cure.iloc[::10].assign(hour=lambda table: -table["hour"])
    assert model.predict(backwards)["stage_predicted"].nunique() <= 2
    assert model.predict(backwards, tracking=False)["stage_predicted"].nunique() > 5
    renamed = model.predict(cure.head(30).rename(columns={"cure": "barn"}), group="barn", time="time")
    assert renamed["stage_predicted"].equals(result["stage_predicted"].head(30))


@pytest.mark.parametrize(
    ("name", "hours"),
    [("hour", 2), ("Day", 48), ("天数", 48), ("time_min", 2 / 60), ("elapsed", 2), ("today_h", 2)],
)
def test_a_time_columns_name_gives_its_unit(name, hours):
    sheet = read_sheet(pd.DataFrame({"cure": ["a", "a"], name: [0, 2]}))
    assert Timelines.of(sheet, "cure", name).hours[1] == pytest.approx(hours)


def test_evaluation_times_the_changes_and_names_an_unknown_stage(model, cure):
    summary = model.evaluate(cure).summary()
    assert summary["tracking"]["changes"] == 9
    assert summary["tracking"]["steps_back"] == 0
    assert summary["tracking"]["mean_hours_off"] < 6
    assert list(summary["targets"]["stage"]["baselines"]) == ["the clock alone", "each frame alone"]
    with pytest.raises(InputError, match=r"row \d+: stage '11' is missing from training"):
        model.evaluate(cure.replace({"stage": {10: 11}}))


def test_the_report_shows_each_cure_and_the_hours(trained, tmp_path):
    trained.save_report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(
        words in page for words in ("The stage over time", "Mean hours late", "Specificity", "simulated")
    )


def test_stages_that_go_backwards_are_not_tracked(cures):
    two_loads = pd.concat([cures.iloc[::4], cures.iloc[1::4].assign(hour=lambda table: table["hour"] + 300)])
    model = postharvest.train("stage", two_loads, **COLUMNS)
    assert any("goes backwards" in note for note in model.evaluation.notes)
    assert "tracking" not in model.evaluation.figures


def test_tcsrnet_learns_from_a_teacher_and_explains_itself(cures, tmp_path, monkeypatch):
    import timm
    import torch

    from postharvest.reports.stage import explain
    from postharvest.training import classifiers

    taught_on, train_network = [], classifiers.train_network
    monkeypatch.setattr(
        classifiers, "train_network", lambda *a, **k: taught_on.append(a[1].rows) or train_network(*a, **k)
    )
    torch.save(timm.create_model("test_resnet").state_dict(), weights := tmp_path / "teacher.pt")
    rows = cures.iloc[::3].assign(stage=lambda table: np.where(table["stage"] < 3, "green", "yellow"))
    small = {
        "size": 32,
        "epochs": 1,
        "scoring_folds": 1,
        "inception": False,
        "ghost": False,
        "attention": "none",
    }
    options = {
        "method": "tcsrnet",
        "teacher": "test_resnet",
        "weights_file": weights,
        "order": "green,yellow",
    }
    model = postharvest.train("stage", rows, **COLUMNS, **options, **small)
    scored = np.flatnonzero(model.held_out["stage_predicted"].notna())
    assert len(scored)
    assert not set(scored) & set(taught_on[0])
    assert set(model.predict(rows.head(3))["stage_predicted"]) <= {"green", "yellow"}
    assert len(explain(model.file, read_sheet(rows.head(2))).sections[-1].blocks) >= 3
