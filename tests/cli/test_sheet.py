import pandas as pd
import pytest
from PIL import ExifTags, Image

from postharvest.cli import main
from postharvest.files.sheets import read_sheet

STARTS = "cure,stage,start\n7,1,2024-08-01 08:00\n7,2,2024-08-01 10:00\n7,3,2024-08-01 12:00\n"


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def shoot(folder, *names, taken=None):
    exif = Image.Exif()
    if taken:
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (32, 32)).save(folder / name, exif=exif)


def label(folder, starts, *options, cure="cure-07/"):
    shoot(folder / "frames", *(f"{cure}cam_20240801_{hour:02}0000.jpg" for hour in range(7, 14)))
    (folder / "starts.csv").write_text(starts, encoding="utf-8")
    return main(["sheet", "frames", "--stages", "starts.csv", "-o", "out.csv", *options])


def drafted():
    return pd.read_csv("out.csv", dtype=str, keep_default_na=False)


def test_sides_are_paired_and_a_lone_one_is_named(tmp_path, capsys):
    shoot(tmp_path / "照片", "甲/叶2正面.jpg", "甲/叶2背面.jpg", "甲/叶10正面.jpg")
    assert main(["sheet", "照片", "-o", "sheets/out.xlsx"]) == 0
    sheet = read_sheet("sheets/out.xlsx")
    assert sheet.table.iloc[0].tolist() == ["甲", "../照片/甲/叶2正面.jpg", "../照片/甲/叶2背面.jpg"]
    assert sheet.paths("front")[1].is_file()
    assert "叶10正面.jpg has no partner" in capsys.readouterr().err


def test_what_a_user_typed_is_not_overwritten(tmp_path, capsys):
    shoot(tmp_path / "p", "1_20240801_1400.jpg")
    command = ["sheet", "p", "-o", "out.csv"]
    assert main(command) == 0
    shoot(tmp_path / "p", "2_20240801_1430.jpg")
    assert main(command) == 0
    drafted().assign(moisture=[85, 80]).to_csv("out.csv", index=False)
    assert main(command) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert drafted()["moisture"].tolist() == ["85", "80"]
    assert main([*command, "--overwrite"]) == 0
    assert drafted()["hours"].tolist() == ["0.0", "0.5"]


@pytest.mark.parametrize(
    ("starts", "options", "stages"),
    [
        (STARTS, [], "_112233"),
        (STARTS, ["--clock-offset", "-1"], "__11223"),
        (STARTS, ["--clock-offset", "1:30"], "1122333"),
        (STARTS + "7,end,2024-08-01 12:30\n", [], "_11223_"),
        (STARTS.replace("2024-08-01 10:00", ""), [], "_____33"),
        (STARTS.replace(":00\n", ":00+08:00\n"), [], "_112233"),
        ("批次,阶段,开始时间\n7,1,2024年8月1日 8:00\n,2,2024年8月1日 10:00\n", [], "_112222"),
        ("stage,date,time\n2,2024-08-01,10:00\n1,2024-08-01,8:00\n", [], "_112222"),
        ("cure,1,2,3\n7,2024-08-01 08:00,2024-08-01 10:00,2024-08-01 12:00\n", [], "_112233"),
        ("stage,start,end\n1,45505.3333333333,\n2,45505.4166666667,45505.5\n", [], "_1122__"),
        ("stage,hours\n1,0\n2,3\n", [], "1112222"),
    ],
)
def test_frames_get_the_stage_that_had_started(tmp_path, starts, options, stages):
    assert label(tmp_path, starts, *options) == 0
    assert list(drafted()) == ["cure", "time", "hours", "photo", "stage"]
    assert "".join(stage or "_" for stage in drafted()["stage"]) == stages


def test_exif_times_gaps_and_frames_with_no_time(tmp_path, capsys):
    shoot(tmp_path / "frames", "IMG_1.jpg", taken="2024:08:01 20:00:00")
    shoot(tmp_path / "frames", "IMG_2.jpg")
    assert label(tmp_path, STARTS, cure="") == 1
    assert drafted()[["hours", "stage"]].to_numpy().tolist()[-2:] == [["13.0", "3"], ["", ""]]
    notes = capsys.readouterr().err
    assert "IMG_2.jpg has no readable time" in notes
    assert "no frame for 7.0 hours" in notes


def test_two_cameras_and_two_cures(tmp_path):
    for cure, hour in (("A", 9), ("B", 11)):
        shoot(
            tmp_path / "p",
            f"{cure}/cam1/20240801_{hour:02}0000.jpg",
            f"{cure}/cam2/20240801_{hour:02}0004.jpg",
        )
    (tmp_path / "s.csv").write_text("cure,stage,start\nA,green,2024-08-01\nb,yellow,2024-08-01\n", "utf-8")
    assert main(["sheet", "p", "--stages", "s.csv", "--views", "cam1,cam2", "-o", "out.csv"]) == 0
    assert drafted()["stage"].tolist() == ["green", "yellow"]
    assert drafted()["cam2"][1] == "p/B/cam2/20240801_110004.jpg"


@pytest.mark.parametrize(
    ("starts", "message"),
    [
        (STARTS.replace("12:00", "09:00"), "starts.csv row 4: the start times are out of order"),
        (STARTS.replace("7,3", "7,2"), "starts.csv row 4: stage 2 already has a start"),
        (STARTS.replace("2024", "2025"), "--clock-offset"),
        (STARTS.replace("7,1", "8,1").replace("7,", "9,"), "folder's name"),
        (STARTS.replace("7,", "8,"), "folder's name"),
        ("a,b\n1,2\n", "cure, stage and start"),
    ],
)
def test_bad_starts_are_refused(tmp_path, capsys, starts, message):
    assert label(tmp_path, starts) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out.csv").exists()


def test_a_simulated_time_lapse_is_labelled_as_it_was_made_and_stays_marked(tmp_path):
    assert main(["simulate", "frames", "-o", "f", "--cures", "1", "--minutes", "240"]) == 0
    assert main(["sheet", "f", "--stages", "f/starts.csv", "-o", "out.csv"]) == 0
    columns = ["cure", "time", "stage", "simulated"]
    assert drafted()[columns].equals(pd.read_csv("f/frames.csv", dtype=str)[columns])
