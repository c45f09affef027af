import numpy as np
import pandas as pd
import pytest
from PIL import ExifTags, Image

from postharvest.cli import main
from postharvest.features.paper import PAPER_NAMES
from postharvest.simulation.leaf_picture import Leaf, draw_leaf

LEAF, TRUTH = draw_leaf(Leaf(2, 0.3), height=600)


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "烟叶"
    folder.mkdir()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(LEAF)).save(folder / "turned.jpg", exif=exif, quality=95)
    Image.fromarray(LEAF).save(folder / "upright.png")
    return folder


def test_features_and_upright_full_size_masks(photos):
    for _ in range(2):  # the second run must not measure the first run's masks
        assert main(["features", "烟叶", "-o", "out.csv", "--masks", "烟叶/masks"]) == 0
    table = pd.read_csv("out.csv")
    assert list(table) == ["file", *PAPER_NAMES, "flag"] and table["flag"].isna().all()
    assert table["green_mean"].to_list() == pytest.approx([LEAF[TRUTH, 1].mean()] * 2, abs=1)
    mask = np.asarray(Image.open(photos / "masks" / "turned.png")) > 0
    assert (mask & TRUTH).sum() / (mask | TRUTH).sum() > 0.98


def test_a_bad_photo_costs_one_flagged_row(photos):
    (photos / "broken.jpg").write_bytes((photos / "turned.jpg").read_bytes()[:3000])
    Image.new("RGB", (300, 200), (230, 230, 230)).save(photos / "empty.jpg")
    assert main(["features", "烟叶/*.jpg", "--extended", "-o", "out.csv"]) == 1
    table = pd.read_csv("out.csv")
    assert table["solidity"].isna().to_list() == [True, True, False]
    assert "cut short" in table["flag"][0] and table["flag"][1] == "no leaf found"


def test_photos_that_share_a_name_keep_their_own_masks(photos, tmp_path):
    (photos / "day2").mkdir()
    for name in ("day2/turned.jpg", "upright.bmp"):
        Image.fromarray(LEAF).save(photos / name)
    assert main(["features", "烟叶", "--masks", "m"]) == 0
    written = {path.relative_to(tmp_path / "m").as_posix() for path in (tmp_path / "m").rglob("*.png")}
    assert written == {"turned.png", "day2/turned.png", "upright.png.png", "upright.bmp.png"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["烟叶", "--masks", "烟叶"], "overwrite"),
        (["烟叶", "--masks", "烟叶/upright.png"], "is a file"),
        (["烟叶/*.tif"], "No photos found"),
    ],
)
def test_refusals_leave_the_photos_alone(photos, capsys, arguments, message):
    before = (photos / "upright.png").read_bytes()
    assert main(["features", *arguments]) == 2
    assert message in capsys.readouterr().err and (photos / "upright.png").read_bytes() == before
