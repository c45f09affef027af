from pathlib import Path

import pytest

from postharvest.model.file import read_model_file

FORMAT_1 = Path(__file__).parents[1] / "released" / "format-1"


@pytest.mark.parametrize("job", ["moisture", "stage", "rot", "schedule"])
def test_each_jobs_scores_are_printed(cli, job):
    status, printed, _ = cli("info", FORMAT_1 / f"{job}.phm")
    assert status == 0
    for scores in read_model_file(FORMAT_1 / f"{job}.phm").manifest.scores["targets"].values():
        assert f"{scores.get('mae', scores.get('accuracy')):.5g}" in printed
        assert all(name in printed for name in scores["baselines"])


@pytest.mark.parametrize(
    "scores",
    [
        {"targets": 3},
        {"targets": {"moisture": None}},
        {"targets": {"moisture": {"mae": "low", "baselines": {}}}},
        {"targets": {"moisture": {"mae": 10**400, "baselines": {}}}},
        {"targets": {"moisture": {"mae": 1, "baselines": {"clock": [1, 2]}}}},
        {"recalibration": {}},
    ],
)
def test_malformed_scores_are_refused_before_anything_is_printed(cli, tmp_path, scores):
    file = read_model_file(FORMAT_1 / "moisture.phm")
    file.manifest.scores = scores
    file.save(tmp_path / "odd.phm")
    status, printed, error = cli("info", tmp_path / "odd.phm")
    assert (status, printed) == (2, "")
    assert "odd.phm is damaged (its scores)" in error
