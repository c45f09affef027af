import os

import pandas as pd
import pytest

import postharvest
from postharvest.errors import InputError
from postharvest.files.sheets import read_sheet
from postharvest.jobs.options import validated
from postharvest.training import compare as comparing
from postharvest.training.api import job_options
from tests.helpers import absolute

OPTIONS = {
    "target": "moisture",
    "group": "batch",
    "time": "day",
    "use": "period",
    "learners": "LR",
    "folds": 3,
}


def test_a_study_pairs_its_settings_and_resumes(leaves, new_leaves, tmp_path, monkeypatch):
    first = postharvest.compare("moisture", leaves, tmp_path, study="features", test=new_leaves, **OPTIONS)
    scores = pd.read_csv(tmp_path / "scores.csv").set_index(["split", "name"])
    folds = scores.loc["cross-validation"]
    assert len(folds) == 8
    assert set(folds["rows"]) == {100}
    assert set(scores.loc["test", "rows"]) == {30}
    assert folds["difference"].to_numpy() == pytest.approx(folds["mae"] - folds["mae"].iloc[0], abs=1e-4)
    assert folds["mae"].nunique() == 8
    assert "kept each batch whole" in (tmp_path / "methods.txt").read_text(encoding="utf-8")
    assert (tmp_path / "figure-2.pdf").read_bytes().startswith(b"%PDF")

    trained, train = [], comparing.train_with
    monkeypatch.setattr(comparing, "train_with", lambda *given: trained.append(1) or train(*given))
    next((tmp_path / "runs").iterdir()).unlink()
    again = postharvest.compare("moisture", leaves, tmp_path, study="features", test=new_leaves, **OPTIONS)
    assert len(trained) == 1
    assert list(again.scores["mae"]) == list(first.scores["mae"])


def test_changed_data_is_not_answered_from_earlier_runs(leaves, tmp_path):
    rows = absolute(leaves)
    maes = [
        postharvest.compare("moisture", table, tmp_path, methods="stacking", **OPTIONS).scores["mae"][0]
        for table in (rows, rows.assign(moisture=rows["moisture"] / 2))
    ]
    assert maes[1] == pytest.approx(maes[0] / 2, rel=0.01)


def test_batches_that_were_never_weighed_make_no_fold(leaves, tmp_path):
    rows = absolute(leaves)
    rows.loc[rows["batch"] == rows["batch"][0], "moisture"] = None
    rows.loc[0, "batch"] = None
    found = postharvest.compare("moisture", rows, tmp_path, methods="stacking", **OPTIONS | {"folds": 5})
    assert (found.folds["fold"].tolist(), found.scores["rows"][0]) == ([1, 2, 3, 4], 80)


def test_the_users_files_in_the_output_folder_are_kept(leaves, tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "work" / "thesis.txt").write_bytes(b"mine")
    absolute(leaves).to_csv(tmp_path / "folds.csv", index=False)
    before = (tmp_path / "folds.csv").read_bytes()
    with pytest.raises(InputError, match="would be overwritten"):
        postharvest.compare("moisture", tmp_path / "folds.csv", tmp_path, methods="stacking", **OPTIONS)
    assert (tmp_path / "folds.csv").read_bytes() == before
    postharvest.compare("moisture", leaves, tmp_path, methods="stacking", **OPTIONS)
    assert (tmp_path / "work" / "thesis.txt").read_bytes() == b"mine"


@pytest.mark.parametrize(
    ("named", "changed"),
    [
        ("x.hdr", "x.raw"),
        ("x.raw", "x.hdr"),
        ("x.npy", "wavelengths.txt"),
        ("x.csv", "x.csv"),
        ("x.npy", "w.raw"),
    ],
)
def test_a_changed_cube_curve_or_reference_is_changed_data(tmp_path, named, changed):
    (tmp_path / named).touch()
    (tmp_path / changed).touch()
    sheet = read_sheet(pd.DataFrame({"file": [str(tmp_path / named)]}))
    options = job_options("rot").Options(group="none", white=str(tmp_path / "w.hdr"))
    before = comparing._fingerprint(sheet, options)
    assert comparing._fingerprint(sheet, options) == before
    os.utime(tmp_path / changed, (1e9, 1e9))
    assert comparing._fingerprint(sheet, options) != before


def test_a_refusal_in_scoring_names_the_setting(leaves, tmp_path):
    unreadable = absolute(leaves)[:3].assign(front="gone.jpg")
    options = OPTIONS | {"methods": "stacking", "folds": 0}
    with pytest.raises(InputError, match=r"^stacking: "):
        postharvest.compare("moisture", leaves, tmp_path, test=unreadable, **options)


def test_a_search_cannot_stand_in_for_each_learner_of_a_study(leaves, tmp_path):
    options = {"target": "moisture", "group": "batch", "search": True}
    with pytest.raises(InputError, match="--search chooses the learners"):
        postharvest.compare("moisture", leaves, tmp_path, study="learners", **options)


def test_an_unknown_study_lists_the_known_ones(leaves, tmp_path):
    with pytest.raises(InputError, match="features, learners, strategies"):
        postharvest.compare("moisture", leaves, tmp_path, study="table9", **OPTIONS)


@pytest.mark.parametrize("job", ["moisture", "stage", "rot", "schedule"])
def test_every_study_is_made_of_valid_and_different_settings(job):
    module = job_options(job)
    for study in module.STUDIES.values():
        options = [
            validated(module.Options, {"group": "g", "target": "t", "use": "u"} | one)
            for one in study.settings.values()
        ]
        assert len({one.model_dump_json() for one in options}) == len(options) > 1
