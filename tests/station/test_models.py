import io
import shlex
import zipfile

import numpy as np
import pandas as pd
import pytest

import postharvest
from benchmarks.station_rig import frame, jpeg
from postharvest.files.photos import read_photo
from postharvest.simulation.frames import DRYNESS, YELLOW
from postharvest.station.export import stage_labels
from postharvest.station.leaves import in_words

pytestmark = pytest.mark.anyio


async def install(yard, job, content):
    path = yard.station.settings.data / "models" / f"{job}.phm"
    path.write_bytes(content)
    await yard.station.models.look()


async def test_a_leaf_is_read_as_predict_reads_it_by_a_model_swapped_in_while_running(
    yard, stack_file, new_leaves
):
    await yard.start(barn="inputs = { position = 'middle' }")
    await yard.begin()
    expected = postharvest.load(stack_file).predict(new_leaves).fillna({"flag": ""})
    row = expected[(expected["position"] == "middle") & (expected["flag"] == "")].iloc[0]
    sides = {side: (new_leaves.parent / row[side]).read_bytes() for side in ("front", "back")}

    async def read(**changes):
        return await yard.http.post("/api/leaf", files=sides | changes, data={"barn": "a"})

    dark = jpeg(read_photo(sides["back"]) // 8)
    assert "no moisture model" in (await read()).json()["detail"]
    assert (await read(back=dark)).json()["text"] == "retake: too dark"

    await install(yard, "moisture", stack_file.read_bytes())
    answer = (await read()).json()
    assert answer["value"] == pytest.approx(row["moisture_predicted"], abs=0.01)
    assert answer["text"] == in_words(*row[["moisture_predicted", "moisture_low", "moisture_high"]], "%")
    assert "This model was trained on simulated leaves." in answer["notes"]
    assert (await read(back=dark)).json()["text"] == "retake: too dark"
    assert (await read(back=b"junk")).json()["retake"] == "unreadable"
    assert (await read(back=sides["front"])).status_code == 422
    assert yard.barn.state.cure.leaf.value == answer["value"]

    await install(yard, "moisture", stack_file.read_bytes()[:5000])
    await install(yard, "stage", stack_file.read_bytes())
    await yard.round()
    await yard.round()
    assert (await read()).json() == answer
    assert [len(group) for group in await yard.get("alarms") if group[0]["kind"] == "model"] == [2]


def test_a_reading_in_words():
    assert in_words(62.2, 57.1, 66.9, "%") == "62% (57-67)"
    assert in_words(0.622, 0.571, 0.669, "") == "0.62 (0.57-0.67)"


def test_labels_follow_the_schedule_except_where_an_operator_corrected_it():
    def began(time, stage):
        return {"kind": "stage", "time": time, "data": {"stage": stage}}

    def corrected(time, stage, since):
        return {"kind": "correction", "time": time, "data": {"stage": stage, "since": since}}

    events = [
        began(1, 1),
        began(10, 2),
        corrected(14, 1, 14),
        began(20, 3),
        corrected(24, 5, 22),
        began(30, 4),
        began(40, 6),
    ]
    labels = stage_labels([0, 5, 12, 15, 21, 23, 35, 45], events)
    assert [label and label[0] for label in labels] == [None, 1, 1, 1, 3, 5, 5, 6]
    assert [label[1][0] for label in labels[1:]] == list("soosoos")


async def run_cure(yard, number):
    """Stages 1-3, with a frame and a weight every two hours. The operator cuts stage 2 short."""
    bank, hour = yard.bank, 0
    bank.set(running=1)
    bank.go_to(1, -11)
    await yard.begin()
    for stage in (1, 2, 3):
        start = hour
        while hour - start < sum(bank.table[stage - 1][2:]):
            bank.go_to(stage, hour - start - bank.table[stage - 1].ramp_hours)
            await yard.round(0)
            place = stage - 1 + (hour - start) / 24
            look = (np.interp(place, range(11), values) for values in (YELLOW, DRYNESS))
            await yard.http.post(
                "/api/barns/a/frames", content=frame(*look, scene=number, seed=hour, size=(96, 72))
            )
            await yard.send(weight_loss=hour / 2 + number / 10, stem_moisture=90 - hour / 10)
            if (stage, hour - start) == (2, 16):
                await yard.post("barns/a/stage", stage=3)
                await yard.send(yellow_share=95)
                await yard.post(f"barns/a/advice/{(await yard.get())['advice']['id']}/accept")
            yard.elapsed += 7200
            hour += 2
    await yard.post("barns/a/notes", text="=1+1")
    await yard.post("barns/a/cure/end", outcome="finished")
    bank.edit(2, hold_hours=18)


async def test_finished_cures_train_models_that_the_station_then_runs(yard, cli, monkeypatch):
    await yard.start(mode="approve")
    await yard.post("barns/shed/cure")
    assert "nothing to export" in (await yard.http.get("/api/export.zip")).json()["detail"]
    for number in range(3):
        await run_cure(yard, number)
    folder = yard.folder / "export"
    assert cli("station", "export", yard.path, "-o", folder)[0] == 0
    with zipfile.ZipFile(io.BytesIO((await yard.http.get("/api/export.zip")).content)) as archive:
        assert all(archive.read(name) == (folder / name).read_bytes() for name in archive.namelist())
        assert len(archive.namelist()) == sum(path.is_file() for path in folder.rglob("*"))

    stages, log = (pd.read_csv(folder / name) for name in ("stages.csv", "schedule.csv"))
    assert stages["cure"].nunique() == 3
    assert "simulated" not in stages
    assert stages.groupby(stages["hour"].round())["stage"].max()[[16, 18, 32, 34]].tolist() == [1, 2, 2, 3]
    assert log.groupby("stage")["switch_hour"].mean().round(1).fillna(0).tolist() == [
        18,
        36,
        0,
    ]  # 3 never ended
    assert "Advice accepted" in (folder / "log.csv").read_text(encoding="utf-8")

    monkeypatch.chdir(folder)
    stage_command, schedule_command = (
        shlex.split(line)[1:] for line in (folder / "commands.txt").read_text().splitlines()
    )
    quick = ["--method", "tcsrnet", "--epochs", "1", "--size", "32"]
    for command in (stage_command + quick, schedule_command):
        status, _, error = cli(*command)
        assert status == 0, error
        await install(
            yard, command[1], (folder / command[-1 if command is schedule_command else -7]).read_bytes()
        )
    assert {(model["job"], model["problem"]) for model in await yard.get("models")} == {
        ("stage", None),
        ("schedule", None),
    }

    yard.bank.go_to(2, 6)
    await yard.begin(weight_loss=14, stem_moisture=87.2)
    picture = frame(0.38, 0.09, scene=1, size=(96, 72))
    assert (await yard.http.post("/api/barns/a/frames", content=picture)).json()["stage"] in ("1", "2", "3")
    await yard.round(30)
    await yard.station.store.settle()
    await yard.station.forecast()
    advice = (await yard.get())["advice"]
    assert (advice["source"], "The model expects this stage to be done" in advice["reason"]) == (
        "model",
        True,
    ), advice
