import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import postharvest
from postharvest.errors import InputError
from postharvest.features.scan import Scan
from postharvest.jobs import rot as rot_job
from postharvest.jobs.cubes import maps
from postharvest.jobs.cubes.labels import block_classes
from postharvest.jobs.cubes.opening import CubeFiles
from postharvest.jobs.cubes.reading import recall_threshold
from postharvest.jobs.cubes.settings import Blocks, Legend, rot_settings
from postharvest.simulation.fruit import WAVELENGTHS, draw_scan, simulate
from postharvest.training import rot
from postharvest.training.cubes import held_out, samples
from postharvest.training.cubes.cutouts import mirror_crop_and_shade
from postharvest.training.methods import dbsacaps
from tests.cube_helpers import write_envi

SIZE = 32


@pytest.fixture(scope="module", autouse=True)
def few_pixels():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(samples, "PIXELS", 2400)
        patch.setattr(samples, "_PROBES", 240)
        patch.setattr(
            "postharvest.training.cubes.kernel_ridge.fit_kernels.__kwdefaults__",
            {"balanced": False, "landmarks": 100},
        )
        yield


def fruit_table(folder, seed, fruit):
    table = pd.read_csv(simulate(folder, seed, fruit=fruit, days=2, size=SIZE))
    return table.assign(
        **{name: [str(folder / cell) for cell in table[name]] for name in ("cube", "mask", "white", "dark")}
    )


@pytest.fixture(scope="module")
def fruit(tmp_path_factory):
    return fruit_table(tmp_path_factory.mktemp("fruit"), 0, 12)


@pytest.fixture(scope="module")
def new_fruit(tmp_path_factory):
    return fruit_table(tmp_path_factory.mktemp("new-fruit"), 1, 9)


def train(table, **options):
    return postharvest.train(
        "rot", table, **{"target": "mask", "group": "fruit", "scoring_folds": 2} | options
    )


@pytest.fixture(scope="module")
def model(fruit):
    return train(fruit, time="day", scoring_folds=3)


def reflectance(row):
    return Scan(*CubeFiles(*(Path(row[name]) for name in ("cube", "white", "dark"))).open()).rows(0, SIZE)


def small_cubes(folder, labels, bands=12):
    """Featureless cubes without wavelengths or references, whose classes differ in one band."""
    random, rows = np.random.default_rng(0), []
    for number, label in enumerate(labels):
        values = random.normal(100, 3, (6, 7, bands)) * random.uniform(0.8, 1.2)
        values[..., sorted(set(labels)).index(label)] *= 1.1
        np.save(folder / f"{number}.npy", values)
        rows.append({"cube": str(folder / f"{number}.npy"), "kind": label})
    return pd.DataFrame(rows)


def test_masks_give_maps_and_verdicts_on_new_fruit(model, new_fruit, tmp_path):
    model.save(tmp_path / "m.phm")
    loaded = postharvest.load(tmp_path / "m.phm")
    scores = loaded.evaluate(new_fruit).summary()
    assert scores["by_class"]["mask"]["classes"]["rot"]["f1"] > 0.6
    assert scores["targets"]["mask (cubes)"]["accuracy"] > 0.75
    assert list(scores["targets"]["mask (cubes)"]["baselines"]) == ["the clock alone"]
    table = loaded.predict(new_fruit.drop(columns="mask"), overlays=tmp_path)
    assert list(table.columns[-5:]) == [
        "mask_predicted",
        "mask_confidence",
        "affected_share",
        "overlay",
        "flag",
    ]
    assert not table["flag"].any()
    masks = np.array([np.array(Image.open(path)) for path in new_fruit["mask"]])
    true_shares = (masks == 2).sum(axis=(1, 2)) / (masks > 0).sum(axis=(1, 2))
    assert np.abs(table["affected_share"] - true_shares).mean() < 0.03
    mapped = np.array(
        [np.array(Image.open(path.replace(".overlay", ".classes"))) for path in table["overlay"]]
    )
    assert np.mean(mapped == masks) == pytest.approx(scores["targets"]["mask"]["accuracy"])


def test_a_fruit_rotten_all_over_is_found_once_training_has_shown_late_lesions(tmp_path):
    model = train(simulate(tmp_path, fruit=12, days=3, size=SIZE))
    np.save(tmp_path / "x.npy", draw_scan(5, SIZE, 3, 14).reflectance())
    row = model.predict([tmp_path / "x.npy"]).iloc[0]
    assert row["mask_predicted"] == "rot"
    assert row["affected_share"] > 0.5


def test_a_kind_of_rot_that_training_never_showed_is_flagged(model, new_fruit, tmp_path):
    paths = [tmp_path / f"{seed}.npy" for seed in range(5, 10)]
    for seed, path in enumerate(paths, 5):
        np.save(path, draw_scan(seed, SIZE, 3, 14).reflectance())
    assert set(model.predict(paths)["flag"]) == {"unlike the training cubes"}
    assert (model.predict(new_fruit)["flag"] != "").mean() < 0.1


def test_a_large_cube_is_mapped_from_every_second_pixel_to_the_same_result(model, new_fruit, monkeypatch):
    shares = model.predict(new_fruit)["affected_share"]
    monkeypatch.setattr(maps, "_EVERY_PIXEL_UP_TO", 0)
    np.testing.assert_allclose(model.predict(new_fruit)["affected_share"], shares, atol=0.04)


def test_a_higher_recall_calls_more_fruit_rotten(model, new_fruit, caplog):
    called = [
        (model.predict(new_fruit, recall=recall)["mask_predicted"] == "rot").sum() for recall in (0.3, 0.99)
    ]
    assert called[0] < called[1]
    assert "needs 99 affected training cubes" in caplog.text
    draws = np.random.default_rng(0).random((2000, 20))
    assert np.mean([row[0] >= recall_threshold(row[1:], 0.9) for row in draws]) == pytest.approx(
        0.9, abs=0.02
    )


@pytest.mark.parametrize("recall", [0.6, 0.99])
def test_asking_for_a_recall_catches_no_less_than_the_plain_verdict(recall):
    thresholds = [recall_threshold(np.array(held_out), recall) for held_out in ([0.9, 0.8], [0.9, 0.3])]
    assert thresholds == [0.5, 0.3]


def test_bad_cubes_are_flagged_and_the_rest_are_read(model, new_fruit, tmp_path):
    good = reflectance(new_fruit.iloc[3])
    holed = good.copy()
    holed[:8] = np.nan
    cubes = {
        "": (good, WAVELENGTHS),
        "all zeros": (np.zeros_like(good, "u2"), WAVELENGTHS),
        "saturated in 100%": (np.full_like(good, 4095, "u2"), WAVELENGTHS),
        "no numbers": (np.full_like(good, np.nan), WAVELENGTHS),
        "missing (NaN) in 25%": (holed, WAVELENGTHS),
        "not covered": (good[..., :100], WAVELENGTHS[:100]),
        "no fruit": (np.tile(good[:2, :2], (8, 8, 1)), WAVELENGTHS),
        "unlike the training cubes": (good[..., ::-1], WAVELENGTHS),
        "times as bright": (good / 100, WAVELENGTHS),
        "raw counts": ((good[:, :9] * 3000).astype("u2"), WAVELENGTHS),
    }
    table = model.predict([write_envi(tmp_path / f"{n}.hdr", *cube) for n, cube in enumerate(cubes.values())])
    assert [cause for cause, flag in zip(cubes, table["flag"], strict=True) if cause not in flag] == []
    assert table["flag"][0] == ""
    assert table["mask_predicted"].notna().tolist()[:7] == [True, False, False, False, True, False, False]


def test_other_bands_and_missing_references(model, new_fruit, tmp_path):
    row = new_fruit.iloc[3]
    expected = model.predict(new_fruit.iloc[[3]]).iloc[0]
    write_envi(tmp_path / "falling.hdr", reflectance(row)[..., ::-1], WAVELENGTHS[::-1])
    table = model.predict([tmp_path / "falling.hdr", row["cube"]])
    np.testing.assert_allclose(table["affected_share"], expected["affected_share"], atol=0.02)
    assert "references from training" in table["flag"][1]
    given = model.predict([row["cube"]], white=row["white"], dark=row["dark"]).iloc[0]
    assert (given["mask_confidence"], given["flag"]) == (expected["mask_confidence"], "")


def test_one_label_per_cube_finds_the_lesions(fruit, new_fruit):
    trained = train(fruit, target="state")
    table = trained.predict(new_fruit)
    late = table[table["day"] == 3]
    assert np.mean(late["state_predicted"] == late["state"]) > 0.75
    shares = late.groupby("state")["affected_share"].mean()
    assert shares["healthy"] < shares["rot"] / 2


def test_few_plain_cubes_of_any_classes_and_one_with_an_extra_band(tmp_path):
    table = small_cubes(tmp_path, ["甲", "乙", "丙"] * 4)
    np.save(table["cube"][0], np.ones((6, 7, 13)))
    trained = train(table, target="kind", group="none", scoring_folds=3)
    assert trained.evaluation.outcomes[0].metrics()["accuracy"] > 0.8
    assert any("0.npy has 13 bands where 12 are expected" in note for note in trained.evaluation.notes)
    assert trained.held_out["kind_predicted"].isna().tolist() == [True] + [False] * 11
    with pytest.raises(InputError, match="--healthy"):
        trained.predict(table, recall=0.9)


@pytest.mark.parametrize("shape", [(1, 1, 12), (6, 7, 1)])
def test_four_cubes_of_one_pixel_or_one_band_are_enough(tmp_path, shape):
    table = small_cubes(tmp_path, ["healthy", "rot"] * 2)
    for path in table["cube"]:
        np.save(path, np.load(path)[: shape[0], : shape[1], : shape[2]])
    readings = train(table, target="kind", group="none", scoring_folds=None).predict(table)
    assert readings["kind_confidence"].between(0.5, 0.99).all()


def test_labels_that_only_name_the_fruit_score_at_chance(tmp_path):
    table = small_cubes(tmp_path, list(range(20)) * 2, bands=20).rename(columns={"kind": "fruit"})
    trained = train(table.assign(kind=np.where(table["fruit"] % 2, "a", "b")), target="kind")
    assert trained.evaluation.outcomes[0].metrics()["accuracy"] < 0.75


@pytest.mark.parametrize(
    ("recode", "classes", "healthy"),
    [
        ([0, 1, 2], ["1", "2", "background"], 0),
        ([0, 255, 128], ["128", "255", "background"], 1),
        ([0, 0, 255], ["healthy", "affected"], 0),
        ([255, 1, 2], ["1", "2"], 0),
    ],
)
def test_masks_without_names_are_understood(fruit, tmp_path, recode, classes, healthy):
    paths = [str(tmp_path / f"{row}.png") for row in range(len(fruit))]
    for source, path in zip(fruit["mask"], paths, strict=True):
        Image.fromarray(np.uint8(recode)[np.array(Image.open(source))]).save(path)
    sheet, options = (
        postharvest.files.sheets.read_sheet(fruit.assign(mask=paths)),
        rot.Options(target="mask", group="fruit"),
    )
    legend = rot.load_cubes(sheet, options).settings.legend
    assert (legend.classes, legend.healthy) == (classes, healthy)


def test_three_fruit_are_enough_and_the_notes_say_how_much_rot_is_found(fruit):
    trained = train(fruit[:6])
    assert trained.held_out["mask_predicted"].notna().all()
    recall = trained.evaluation.figures["by_class"]["mask"]["classes"]["rot"]["recall"]
    assert f"find {recall:.0%} of the affected pixels" in trained.evaluation.notes[0]


def test_many_cubes_of_two_groups_are_not_scored_as_scenes(fruit):
    with pytest.raises(InputError, match="only 2 different values of 'fruit'"):
        train(fruit[:4])


def test_workers_in_another_folder_find_references_and_write_maps(model, new_fruit, tmp_path, monkeypatch):
    rows, over_cubes = new_fruit[:2], rot_job.over_cubes
    (tmp_path / "worker").mkdir()
    shutil.copytree(Path(rows["white"][0]).parent, tmp_path / "refs")
    expected = model.predict(rows)["mask_confidence"].tolist()

    def elsewhere(*given):
        with chdir(tmp_path / "worker"):
            return over_cubes(*given)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(rot_job, "over_cubes", elsewhere)
    table = model.predict(rows, white="refs/white.hdr", overlays="maps")
    assert table["mask_confidence"].tolist() == expected
    assert [Path(path).is_file() for path in table["overlay"]] == [True, True]


def test_training_names_the_row_of_a_mask_of_another_size(fruit, tmp_path):
    Image.new("L", (9, 9)).save(tmp_path / "small.png")
    with pytest.raises(InputError, match=r"row .*small.png is 9 x 9 .* is 32 x 32"):
        train(fruit.assign(mask=[*fruit["mask"][:-1], str(tmp_path / "small.png")]))


def test_bands_are_chosen_inside_the_folds_and_are_enough(fruit, new_fruit, tmp_path, monkeypatch):
    seen, choose = [], held_out.choose_bands
    monkeypatch.setattr(held_out, "choose_bands", lambda *given: seen.append(len(given[0])) or choose(*given))
    monkeypatch.setattr(rot, "CURVE_BANDS", (1,))
    trained = train(fruit, bands=4)
    assert seen[0] + seen[1] == seen[2]
    curve = trained.evaluation.figures["accuracy_by_bands"]
    assert list(curve) == ["1", "4", "150"]
    assert curve["1"]["mask"] < curve["4"]["mask"]
    bands = rot_settings(trained.file).bands
    assert max(bands.wavelengths) > 760
    write_envi(tmp_path / "four.hdr", reflectance(new_fruit.iloc[3])[..., bands.positions], bands.wavelengths)
    few, every = trained.predict([tmp_path / "four.hdr"]), trained.predict(new_fruit.iloc[[3]])
    assert few["mask_confidence"].tolist() == every["mask_confidence"].tolist()
    trained.save_report(tmp_path / "report.html")
    assert "How many bands are needed" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """Stripes of three crops, too noisy to tell by one pixel; the top trains and the bottom tests."""
    folder, crops = tmp_path_factory.mktemp("scene"), np.tile(np.arange(48) // 16, (48, 1))
    np.save(
        folder / "scene.npy", 10 + np.eye(8)[crops] + np.random.default_rng(0).normal(0, 0.7, (48, 48, 8))
    )
    for name, rows in (("train", np.arange(48) < 26), ("test", np.arange(48) > 30)):
        Image.fromarray(np.uint8((crops + 1) * rows[:, None])).save(folder / f"{name}.png")
        (folder / f"{name}.csv").write_text(f"cube,mask\nscene.npy,{name}.png\n", encoding="utf-8")
    return folder


def test_a_single_scene_gains_from_its_neighbourhood(scene):
    trained = train(scene / "train.csv", group="none")
    assert rot_settings(trained.file).window > 1
    assert (
        0 < len(trained.evaluation.outcomes[0].measured) < 26 * 48
    )  # pixels near training ones are not scored
    tested = trained.evaluate(scene / "test.csv")
    assert (len(tested.outcomes[0].measured), tested.figures["masks_trained_on"]) == (17 * 48, 0)
    assert tested.outcomes[0].metrics()["accuracy"] > 0.95
    assert trained.evaluate(scene / "train.csv").figures["masks_trained_on"] == 1


def test_compare_scores_a_network_on_patches_beside_spectra(scene, cli, tmp_path):
    options = ["--target", "mask", "--group", "none", "--epochs", 1, "--patch", 5, "-o", tmp_path]
    words = [
        "compare",
        "rot",
        scene / "train.csv",
        "--test",
        scene / "test.csv",
        "--methods",
        "spectra,dbsacaps",
    ]
    status, _, errors = cli(*words, *options)
    assert status == 0, errors
    scores = pd.read_csv(tmp_path / "scores.csv").query("not baseline")
    assert scores["name"].tolist() == ["spectra", "dbsacaps"]
    assert scores["accuracy"].min() > 0.85


def test_a_block_model_gives_the_networks_own_block_labels(fruit, new_fruit, monkeypatch):
    networks, export = [], dbsacaps.export_steps
    monkeypatch.setattr(dbsacaps, "export_steps", lambda *given: networks.append(given[0]) or export(*given))
    options = {"resize": 32, "block": 16, "epochs": 1, "decoder": 3, "scoring_folds": 1, "precision": "fp32"}
    trained = train(fruit, method="dbsacaps", **options)
    assert [outcome.target.name for outcome in trained.evaluation.outcomes] == [
        "mask",
        "mask (blocks)",
        "mask (cubes)",
    ]
    settings, cube = rot_settings(trained.file), reflectance(new_fruit.iloc[3])
    blocks = np.array([cube[top : top + 16, left : left + 16] for top in (0, 8, 16) for left in (0, 8, 16)])
    inputs = networks[0].standardise(torch.tensor(blocks / settings.brightness)).permute(0, 3, 1, 2)
    expected = dbsacaps.LENGTH_TO_LOGIT * networks[0].network(inputs).detach().numpy()
    np.testing.assert_allclose(
        maps.network_scores(trained.file, settings, cube, 8).reshape(9, 3), expected, atol=1e-3
    )


def test_the_papers_block_rules():
    legend = Legend(classes=["healthy", "rot", "background"], has_background=True, healthy=0)

    def label(healthy, rotten, background):
        pixels = np.repeat([0, 1, 2, -1], [healthy, rotten, background, 100 - healthy - rotten - background])
        return block_classes(pixels.reshape(10, 10), legend, Blocks(resize=10, side=10, stride=5)).item()

    assert [label(90, 10, 0), label(89, 11, 0), label(0, 11, 89)] == [0, 1, 1]
    assert [label(50, 0, 50), label(49, 0, 51)] == [0, 2]
    assert [label(40, 6, 0), label(5, 5, 0)] == [1, -1]
    assert len(Blocks().corners) ** 2 == 49


def test_augmentation_spares_the_background_and_the_spectrums_shape():
    torch.manual_seed(0)
    blocks = torch.rand(8, 16, 16, 1) * torch.tensor([1.0, 2.0])
    varied = mirror_crop_and_shade(2, {"blocks": blocks, "y": torch.tensor([2, 0, 1, 1, 0, 0, 1, 0])})[
        "blocks"
    ]
    assert [torch.equal(*pair) for pair in zip(blocks, varied, strict=True)] == [True] + [False] * 7
    torch.testing.assert_close(varied[..., 1], 2 * varied[..., 0])


def test_explain_points_to_the_near_infrared(model, new_fruit, cli, tmp_path):
    model.save(tmp_path / "m.phm")
    new_fruit.iloc[[3]].to_csv(tmp_path / "new.csv", index=False)
    assert cli("explain", tmp_path / "m.phm", tmp_path / "new.csv", "-o", tmp_path / "why.html")[0] == 0
    changes = pd.read_csv(tmp_path / "why.values.csv")
    assert changes.loc[changes["change"].idxmax(), "to"] > 690
