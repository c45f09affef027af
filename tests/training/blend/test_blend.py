import numpy as np
import pandas as pd
import pytest
import timm
import torch
from safetensors.torch import save_file

import postharvest
from postharvest.errors import InputError
from postharvest.files.sheets import read_sheet
from postharvest.jobs.photo_model import read_rows
from postharvest.training.blend import backbone, tuning

OPTIONS = {"target": "moisture", "group": "batch", "time": "day", "use": "position"}


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "convnext_atto.safetensors"
    torch.manual_seed(0)
    save_file(timm.create_model("convnext_atto").state_dict(), path)
    return path


@pytest.fixture(scope="module")
def table(leaves):
    """Three batches, with photo paths that work from anywhere."""
    frame = pd.read_csv(leaves)
    frame = frame[frame["batch"].isin(frame["batch"].unique()[:3])]
    return frame.assign(
        **{view: [str(leaves.parent / name) for name in frame[view]] for view in ("front", "back")}
    )


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    return tmp_path_factory.mktemp("work")


def test_the_default_reads_new_leaves_and_shows_where_it_looks(table, new_leaves, weights, work, tmp_path):
    trained = postharvest.train("moisture", table, weights_file=weights, size=48, work_dir=work, **OPTIONS)
    trained.save(tmp_path / "blend.phm")
    trained.save_report(tmp_path / "blend.html")
    model = postharvest.load(tmp_path / "blend.phm")
    assert model.file.manifest.method == "blend"
    assert model.evaluate(new_leaves).outcomes[0].metrics()["r2"] > 0.9
    assert trained.held_out["moisture_predicted"].notna().all()
    assert "What is in the blend" in (tmp_path / "blend.html").read_text(encoding="utf-8")
    kept = read_rows(model.file, read_sheet(new_leaves), keep=("heat", "embedding")).kept
    assert kept["heat"].shape == (30, 2, 3, 3) and kept["embedding"].shape == (30, 1120)
    measured = pd.read_csv(new_leaves)["moisture"]
    assert np.corrcoef(kept["heat"].mean((1, 2, 3)), measured)[0, 1] > 0.7


def test_colour_alone_needs_no_weights_and_tells_two_classes_apart(table):
    wet = table.assign(state=np.where(table["moisture"] > 40, "wet", "dry"))
    model = postharvest.train("stage", wet, target="state", group="batch", views="front", effort="colour")
    assert model.evaluation.outcomes[0].metrics()["accuracy"] > 0.85
    assert (model.predict(wet)["state_predicted"] == wet["state"]).mean() > 0.9


def test_weights_that_cannot_be_had_are_refused(table, tmp_path):
    with pytest.raises(InputError, match="no such file"):
        postharvest.train("moisture", table, weights_file=tmp_path / "absent.safetensors", **OPTIONS)


@pytest.mark.parametrize(("large_gain", "last_side"), [(np.inf, 36), (-np.inf, 48)])
def test_a_tuned_network_is_scored_only_on_groups_that_it_has_not_seen(
    table, weights, work, monkeypatch, large_gain, last_side
):
    train, run, judged, sides = tuning.train_network, tuning.run_network, [], []
    monkeypatch.setattr(tuning, "_LARGE_TRIAL_GAIN", large_gain)

    def noting(build, examples, *rest, **settings):
        trained = train(build, examples, *rest, **settings)
        trained.network.seen = getattr(trained.network, "seen", set()) | set(
            table["batch"].iloc[examples.rows]
        )
        sides.append(trained.network.body.side)
        return trained

    def checking(network, examples, **settings):
        assert not network.seen & set(table["batch"].iloc[examples.rows])
        judged.extend(examples.rows)
        return run(network, examples, **settings)

    monkeypatch.setattr(tuning, "train_network", noting)
    monkeypatch.setattr(tuning, "run_network", checking)
    staged = table.assign(stage=pd.qcut(-table["moisture"], 3, labels=False) + 1)
    settings = {"weights_file": weights, "size": 48, "work_dir": work, "epochs": 2}
    model = postharvest.train("stage", staged, target="stage", group="batch", **settings)
    assert sorted(judged) == sorted([*range(60)] * 2)  # after the trial, and after the tuning
    assert sides == [36] * 3 + [last_side] * 4
    assert model.file.manifest.settings["blend"]["tuned"]
    assert (model.predict(staged)["stage_predicted"].astype(int) == staged["stage"]).mean() > 0.8


def test_photos_are_described_once(tmp_path, monkeypatch):
    describer = backbone.Describer(timm.create_model("convnext_atto"))
    pixels = np.random.default_rng(0).integers(0, 256, (4, 2, 32, 32, 3), np.uint8)
    first = backbone.describe_photos(describer, pixels, "cpu", tmp_path)
    monkeypatch.setattr(backbone, "run_network", None)
    np.testing.assert_array_equal(
        backbone.describe_photos(describer, pixels[::-2], "cpu", tmp_path), first[::-2]
    )


def test_augmentation_changes_no_colour():
    colour = torch.tensor([180, 140, 30], dtype=torch.uint8)
    moved = tuning._augment(24, {"pixels": colour.expand(6, 2, 32, 32, 3)})["pixels"]
    torch.testing.assert_close(moved, colour.float().expand(6, 2, 24, 24, 3))
