import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import postharvest
from postharvest.curing.adviser import advise
from postharvest.curing.schedule import Position
from postharvest.curing.schedule_file import read_schedule
from postharvest.errors import InputError
from postharvest.jobs.schedule import ScheduleReader
from postharvest.simulation.barn import Loads
from postharvest.simulation.cures import curer_log

OPTIONS = {
    "target": "switch=switch_hour,wet=wet_offset",
    "group": "cure",
    "time": "hour",
    "use": "hour,stage,stage_hours",
    "sensor": ["image=yellow_share,hue_*", "moisture=weight_loss,stem_moisture"],
    "centres": 150,
}
PREDICTED = ["switch_hour_predicted", "wet_offset_predicted"]


@pytest.fixture(scope="module")
def log():
    table = curer_log(Loads.draw(6, 0))[0]
    return table[table.hour % 3 == 0].reset_index(drop=True)


@pytest.fixture(scope="module")
def new_log():
    return curer_log(Loads.draw(3, 1), 1)[0]


@pytest.fixture(scope="module")
def model(log):
    return postharvest.train("schedule", log, **OPTIONS)


def quick(table, **changes):
    return postharvest.train("schedule", table, **(OPTIONS | {"method": "feature", "centres": 40} | changes))


def test_new_cures_are_scored_beside_the_clock_and_the_unchanged_schedule(model, new_log):
    scores = model.evaluate(new_log).summary()["targets"]
    for target in scores.values():
        assert list(target["baselines"]) == ["the clock alone", "the unchanged schedule"]
        assert target["mae"] < target["baselines"]["the unchanged schedule"]["mae"]
        assert target["coverage"] > 0.75
    errors = (model.predict(new_log).switch_hour_predicted - new_log.switch_hour).abs()
    assert scores["switch_hour"]["p1"] == pytest.approx((errors < 1).mean(), abs=0.01)
    assert scores["switch_hour"]["p2"] == pytest.approx((errors > 5).mean(), abs=0.01)


@pytest.mark.parametrize("method", ["hybrid", "decision", "feature", "weighted-sum"])
def test_what_only_names_the_group_earns_nothing_and_a_real_signal_is_found(method):
    random, cure = np.random.default_rng(0), np.repeat(np.arange(8), 12)
    signal = random.normal(size=96)
    table = pd.DataFrame({"cure": cure, "tag": cure + 0.01 * random.normal(size=96), "signal": signal})
    table = table.assign(luck=random.normal(size=8)[cure], real=2 * signal)
    options = {
        "target": "luck,real",
        "group": "cure",
        "sensor": {"a": "tag", "b": "signal"},
        "method": method,
    }
    scores = postharvest.train("schedule", table, **options).evaluation.summary()["targets"]
    assert scores["luck"]["r2"] < 0.3 and scores["real"]["r2"] > 0.9


def test_the_order_of_rows_and_columns_and_the_future_change_nothing(model, new_log):
    expected = model.predict(new_log)[PREDICTED]
    shuffled = (
        new_log.drop(columns=["switch_hour", "wet_offset"]).sample(frac=1, random_state=0).iloc[:, ::-1]
    )
    pd.testing.assert_frame_equal(model.predict(shuffled)[PREDICTED].sort_index(), expected)
    early = new_log[new_log.hour < 50]
    pd.testing.assert_frame_equal(model.predict(early)[PREDICTED], expected.loc[early.index])


def test_a_log_of_several_blocks_of_rows_reads_as_its_cures_do(model, new_log):
    gappy = new_log.assign(weight_loss=np.nan)
    parts = [table.assign(cure=table.cure + f"-{n}") for n, table in enumerate([new_log, gappy] * 2)]
    expected = pd.concat(map(model.predict, parts), ignore_index=True)
    pd.testing.assert_frame_equal(model.predict(pd.concat(parts, ignore_index=True)), expected)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (lambda table: table.drop(columns="weight_loss"), "no column weight_loss"),
        (lambda table: table.assign(weight_loss=np.nan), "weight_loss is blank"),
        (lambda table: table.assign(weight_loss="ERR"), "'ERR' is not a number"),
        (lambda table: table.assign(weight_loss="13,837"), "could be 13837 or 13.837"),
        (lambda table: table.assign(weight_loss=-999), "weight_loss is out of range"),
        (
            lambda table: table.assign(weight_loss=table.weight_loss.where(table.hour < 30).ffill()),
            "stopped changing",
        ),
    ],
)
def test_without_one_sensor_the_other_answers_with_a_flag_and_a_wider_interval(model, new_log, fault, reason):
    rows = new_log.hour.between(60, 100)
    whole, lame = model.predict(new_log)[rows], model.predict(fault(new_log))[rows]
    assert lame.flag.str.contains(f"moisture sensor missing .*{reason}").all()
    assert (lame.switch_hour_predicted - whole.switch_hour).abs().mean() < 6
    assert (lame.switch_hour_high - lame.switch_hour_low).mean() > (
        whole.switch_hour_high - whole.switch_hour_low
    ).mean()


def test_odd_rows_are_flagged_and_ordinary_ones_are_not(model, new_log):
    assert (model.predict(new_log).flag != "").mean() < 0.03
    odd = new_log.copy()
    odd.loc[5, ["yellow_share", "weight_loss"]] = np.nan
    odd.loc[20, ["yellow_share", "hue_mean"]] = 100, 120
    result = model.predict(odd)
    assert np.isnan(result.switch_hour_predicted[5]) and "unreadable" in result.flag[5]
    assert result.flag[20] == "image readings are unlike the training data"
    with pytest.raises(InputError, match="none of the columns"):
        model.predict(new_log[["cure", "hour"]])


def test_a_messy_log_trains_and_its_faults_are_named(log):
    messy = pd.concat([log, log.iloc[:2]]).sample(frac=1, random_state=0).assign(hue_std=3.0, dry_offset=0.0)
    messy.loc[messy.cure == messy.cure.iloc[0], "weight_loss"] = 0.0
    messy.loc[[7, 8], "switch_hour"] = np.nan
    trained = quick(messy, target="switch=switch_hour,dry=dry_offset", method="hybrid")
    notes = " ".join(trained.evaluation.notes)
    for part in (
        "hue_std was left out",
        "weight_loss has stopped changing",
        "2 rows repeat",
        "2 rows lack a target",
    ):
        assert part in notes
    assert trained.held_out.switch_hour_predicted.notna().sum() == len(messy) - 2
    assert (trained.held_out.dry_offset_predicted.dropna() == 0).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sensor": []}, "Name from 1 to 8 sensors"),
        ({"sensor": "weight_loss"}, "takes a name and its columns"),
        ({"sensor": "m=wieght_loss"}, "Did you mean 'weight_loss'"),
        ({"sensor": "m=*_offset"}, "'wet_offset', which is a target"),
        ({"sensor": "m=simulated"}, "row 1: 'yes' in column 'simulated'"),
        ({"sensor": ["a=hue_mean", "b=hue_*"]}, "'hue_mean' twice"),
        ({"target": "move=switch_hour"}, "the roles are switch, dry and wet"),
        ({"target": "dry=dry_bulb"}, "looks like a temperature"),
        ({"target": "switch=odour_1"}, "before the row's own time"),
        ({"use": "switch_hour"}, "the target"),
    ],
)
def test_wrong_options_are_refused(log, changes, message):
    with pytest.raises(InputError, match=message):
        quick(log, **changes)


def test_offsets_logged_in_fahrenheit_reach_the_adviser_in_celsius(log):
    schedule, options = read_schedule(), {"sensor": "m=weight_loss", "target": "wet=wet_offset"}
    american = quick(log.assign(wet_offset=1.8 * log.wet_offset), unit="F", **options)
    recent, position = pd.DataFrame({"hour": [60.0], "weight_loss": [30.0]}), schedule.position_at(60)
    offsets = [
        ScheduleReader(model.file).forecast(recent, position).wet_offset
        for model in (american, quick(log, **options))
    ]
    assert offsets[0] == pytest.approx(offsets[1]) and offsets[0] < -1


def test_as_published_has_the_papers_experts_and_predicts_the_hour_itself(log, new_log):
    options = {"target": "switch=switch_hour", "sensor": "m=weight_loss", "method": "decision"}
    trained = quick(log[log.cure.isin(log.cure.unique()[:3])], as_published=True, **options)
    settings = trained.info()["settings"]["schedule"]
    assert (settings["asked"], settings["counts_down"], settings["levels"]) == ([[0]], False, [])
    assert trained.evaluate(new_log).summary()["targets"]["switch_hour"]["r2"] > 0.95


def test_compare_sets_the_schemes_beside_both_baselines(log, tmp_path):
    options = OPTIONS | {"sensor": "m=weight_loss", "target": "switch=switch_hour", "centres": 30}
    postharvest.compare("schedule", log, tmp_path, methods="feature,decision", folds=2, **options)
    scores = pd.read_csv(tmp_path / "scores.csv").set_index("name")
    assert list(scores.index) == ["feature", "decision", "the clock alone", "the unchanged schedule"]
    assert scores.p1.between(0, 1).all() and scores.mae["decision"] < scores.mae["the unchanged schedule"]


def test_a_log_may_name_photos_and_raw_curves(tmp_path):
    random, minutes, rows = np.random.default_rng(0), np.arange(0, 60, 0.5), []
    for number, (yellow, smell) in enumerate(random.uniform(size=(36, 2))):
        photo = np.full((24, 32, 3), 60, np.uint8)
        photo[:, 8:] = np.array([74, 122, 44]) + yellow * np.array([130, 58, 8])
        Image.fromarray(photo).save(tmp_path / f"{number}.png")
        response = np.exp(-(((minutes - 25) / 5) ** 2))
        curves = pd.DataFrame(
            {"Time (s)": 60 * minutes, "MQ2": smell * response, "MQ3": 1 + response * smell**2}
        )
        curves.iloc[:, :: 1 if number % 2 else -1].to_csv(tmp_path / f"{number}.csv", index=False)
        rows.append((number % 4, f"{number}.png", f"{number}.csv", yellow + smell))
    pd.DataFrame(rows, columns=["cure", "photo", "nose", "y"]).to_csv(tmp_path / "log.csv", index=False)
    options = {"target": "y", "group": "cure", "sensor": ["image=photo", "odour=nose"], "method": "feature"}
    trained = postharvest.train("schedule", tmp_path / "log.csv", **options)
    assert trained.evaluation.summary()["targets"]["y"]["r2"] > 0.95
    (tmp_path / "3.png").write_bytes(b"half a file")
    result = trained.predict(tmp_path / "log.csv")
    assert result.y_predicted.notna().all() and "image sensor missing" in result.flag[3]
    with pytest.raises(InputError, match="no roles"):
        ScheduleReader(trained.file)


def test_a_running_barn_reads_its_newest_photo(tmp_path):
    for number in range(24):
        Image.new("RGB", (16, 16), (74 + 5 * number, 122 + 2 * number, 44)).save(tmp_path / f"{number}.png")
    numbers = np.arange(24)
    log = pd.DataFrame(
        {"cure": numbers % 3, "photo": [tmp_path / f"{n}.png" for n in numbers], "w": numbers / 12}
    )
    trained = postharvest.train(
        "schedule", log, target="wet=w", group="cure", sensor="image=photo", method="feature"
    )
    recent = pd.DataFrame({"hour": [8, 9, 9.5], "photo": [log.photo[3], log.photo[12], None]})
    forecast = ScheduleReader(trained.file).forecast(recent, read_schedule().position_at(10))
    assert (forecast.wet_offset, forecast.age_hours, forecast.doubt) == (pytest.approx(1, abs=0.05), 1, None)


def test_a_running_barn_gets_what_predict_gives_or_the_written_schedule(model, new_log):
    schedule, reader = read_schedule(), ScheduleReader(model.file)
    recent = new_log[(new_log.cure == new_log.cure[0]) & new_log.hour.between(30, 36)]
    now, expected = recent.iloc[-1], model.predict(recent).iloc[-1]
    position = Position(int(now.stage), now.stage_hours, now.hour, schedule.program)
    sensors = recent[["hour", "yellow_share", "hue_mean", "hue_std", "weight_loss", "stem_moisture"]]
    forecast = reader.forecast(sensors[::-1], position)
    assert [forecast.switch_hour, forecast.wet_offset] == pytest.approx(list(expected[PREDICTED]), abs=1e-3)
    assert forecast.dry_offset is None and advise(schedule, position, {}, forecast).source == "model"
    for faulty, reason in [
        (sensors.assign(weight_loss=sensors.weight_loss.where(sensors.hour < 33)), "4 h old"),
        (sensors.drop(columns="hue_mean"), "no usable image reading"),
        (sensors.assign(yellow_share=np.linspace(98, 99, 7), hue_mean=np.linspace(120, 121, 7)), "unlike"),
        (pd.DataFrame(), "no usable"),
    ]:
        advice = advise(schedule, position, {}, reader.forecast(faulty, position))
        assert advice.source == "schedule" and reason in advice.reason()


def test_the_saved_model_reports_explains_and_runs_without_scikit_learn(model, new_log, tmp_path, cli):
    path, sheet = tmp_path / "model.phm", tmp_path / "new.csv"
    model.save(path)
    new_log.to_csv(sheet, index=False)
    model.save_report(tmp_path / "model.html")
    assert "What each sensor is worth" in (tmp_path / "model.html").read_text(encoding="utf-8")
    assert cli("explain", path, sheet, "-o", tmp_path / "why.html")[0] == 0
    why = (tmp_path / "why.html").read_text(encoding="utf-8")
    assert "If image is " in why and " and baseline is " in why and "from the --use columns" in why
    code = "import sys, postharvest; sys.modules['sklearn'] = None\n"
    code += "print(postharvest.load(sys.argv[1]).predict(sys.argv[2]).switch_hour_predicted.sum())"
    printed = subprocess.run(
        [sys.executable, "-c", code, path, sheet], capture_output=True, text=True, check=True
    )
    assert float(printed.stdout) == pytest.approx(model.predict(new_log).switch_hour_predicted.sum())
