import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw, ImageFilter

from postharvest.cli import main
from postharvest.simulation.frames import draw_frame
from postharvest.simulation.leaves import simulate


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("leaves"), batches=3, leaves=4)


@pytest.fixture
def table(simulated, tmp_path, monkeypatch):
    shutil.copytree(simulated.parent, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    table = pd.read_csv(simulated, dtype=str)[["front", "back"]]
    return table.assign(cure=list("AAAABBBBCCCC"), fresh="50", dry="10")


def check(table, capsys, *options):
    table.to_csv("s.csv", index=False)
    status = main(["check", "s.csv", "--group", "cure", *options])
    return status, [line for line in capsys.readouterr().out.splitlines() if line.startswith("row ")]


def test_a_sound_sheet_has_no_findings(table, capsys, tmp_path):
    assert check(table, capsys, "--fresh", "fresh", "--dry", "dry") == (0, [])
    assert (tmp_path / "s-check.html").read_text(encoding="utf-8").count("<img") == 24


def test_each_fault_is_named_by_row_and_file(table, capsys, tmp_path):
    front = table["front"].tolist()
    (tmp_path / front[0]).unlink()
    (tmp_path / front[1]).write_bytes(b"not a photo")
    shutil.copy(front[2], front[4])
    photo = Image.open(front[3])
    photo.resize((photo.width * 3 // 4, photo.height * 3 // 4)).save(front[8], quality=70)
    Image.open(front[5]).filter(ImageFilter.GaussianBlur(5)).save(front[5])
    photo = Image.open(front[6])
    ImageDraw.Draw(photo).circle((photo.width / 2, photo.height / 2), photo.height / 14, "white")
    photo.save(front[6])
    table.loc[7, "dry"], table.loc[9, "fresh"], table.loc[10, "cure"] = "60", "<b>5o", None
    status, lines = check(table, capsys, "--fresh", "fresh", "--dry", "dry")
    expected = [
        ("row 2:", front[0].split("/")[-1]),
        ("row 3:", front[1].split("/")[-1]),
        ("row 6:", f"the same photo as {front[2]} in row 4, in another group (A and B)"),
        ("row 7:", f"{front[5]}: blurred"),
        ("row 8:", "glare"),
        ("row 9:", "swapped"),
        ("row 10:", f"re-saved copy of {front[3]} in row 5, in another group"),
        ("row 11:", "not a number"),
        ("row 12:", "cure is blank"),
    ]
    assert status == 1
    for line, (row, text) in zip(lines, expected, strict=True):
        assert line.startswith(row)
        assert text in line
    assert "&lt;b&gt;5o" in (tmp_path / "s-check.html").read_text(encoding="utf-8")


def test_a_fixed_cameras_frames_are_not_copies(table, capsys):
    for index in range(12):
        Image.fromarray(draw_frame(0.5, 0.3, scene=index // 4, seed=index)).save(f"{index}.jpg")
    frames = pd.DataFrame({"cure": table["cure"], "photo": [f"{index}.jpg" for index in range(12)]})
    assert check(frames, capsys) == (0, [])


def test_sheets_of_numbers_and_of_cubes(table, capsys, tmp_path):
    numbers = pd.DataFrame({"cure": list("ABC"), "odour": ["1.5", "2.5", "3..5"]})
    assert [line[:14] for line in check(numbers, capsys)[1]] == ["row 4: '3..5' "]
    np.save("1.npy", np.ones((8, 8, 20), np.float32))
    status, lines = check(pd.DataFrame({"cure": list("AB"), "cube": ["1.npy", "2.npy"]}), capsys)
    assert (status, [line[:6] for line in lines]) == (1, ["row 3:"])
    assert not (tmp_path / "s-check.html").exists()


def test_cubes_are_opened_and_a_short_one_is_named(cli, tmp_path):
    cli("simulate", "fruit", "-o", tmp_path, "--fruit", 3, "--days", 1, "--size", 16)
    short = sorted((tmp_path / "cubes").glob("*.raw"))[1]
    short.write_bytes(short.read_bytes()[:100])
    status, printed, _ = cli("check", tmp_path / "fruit.csv", "--target", "mask", "--group", "fruit")
    assert status == 1
    assert printed.startswith("row 3")
    assert "Each cube was opened" in printed
