"""Photo networks and CADFFNet's method, from a sheet of photos to a model file and its heat maps."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn

import postharvest
from postharvest.files.sheets import read_sheet
from postharvest.jobs.photo_model import read_rows
from postharvest.networks.photo import ExplainedNetwork, PhotoNetwork
from postharvest.reports.heat import heat_sections
from postharvest.reports.page import Picture
from postharvest.training.loop import seeded
from postharvest.training.photo_network import int8_is_as_good

OPTIONS = {
    "method": "cadffnet", "target": "water", "group": "cure", "use": "shelf", "branch_network": "test_resnet",
    "pretrained": False, "size": 64, "epochs": 12, "learning_rate": 0.003, "precision": "fp32",
    "device": "cpu",
}  # fmt: skip


@pytest.fixture(scope="module")
def sheet(tmp_path_factory):
    """Water shows only as the greenness of the front's middle; the upper shelf adds 20."""
    folder, random, rows = tmp_path_factory.mktemp("leaves"), np.random.default_rng(0), []
    for row in range(100):
        green, shelf = random.uniform(40, 220), random.choice(["lower", "upper"])
        photos = random.integers(100, 140, (2, 64, 64, 3), np.uint8)
        photos[0, 16:48, 16:48] = (120, green, 30)
        for photo, side in zip(photos, "ab", strict=True):
            Image.fromarray(photo).save(folder / f"{row}{side}.png")
        rows.append((row // 4, shelf, f"{row}a.png", f"{row}b.png", green / 3 + 20 * (shelf == "upper")))
    pd.DataFrame(rows, columns=["cure", "shelf", "front", "back", "water"]).to_csv(
        folder / "s.csv", index=False
    )
    return folder / "s.csv"


@pytest.fixture(scope="module")
def model(sheet):
    return postharvest.train("moisture", sheet, **OPTIONS)


def test_photos_and_columns_both_reach_the_reading(model, sheet):
    scored = model.held_out.dropna(subset="water_predicted")
    assert scored.cure.nunique() == 5
    assert (scored.water - scored.water_predicted).abs().mean() < 7  # without either, 10 or more
    again = model.predict(sheet).loc[scored.index]
    np.testing.assert_allclose(again.water_predicted, scored.water_predicted, atol=0.05)


def test_the_report_has_learning_curves(model, tmp_path):
    model.save_report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Learning curves" in page
    assert "72 rows of 18 groups; 2 others chose its epoch" in page


def test_heat_lies_on_the_view_that_matters(model, sheet):
    rows = read_sheet(sheet)
    heat = read_rows(model.file, rows, keep=["heat"]).kept["heat"].mean((2, 3))
    green = rows.numbers("water") - 20 * (rows.labels("shelf") == "upper")
    assert np.corrcoef(heat[:, 0], green)[0, 1] > 0.8
    assert heat[:, 0].std() > 2 * heat[:, 1].std()


def test_heat_maps_survive_an_unreadable_row(model, sheet):
    rows = read_sheet(sheet).take(np.arange(3)).with_column("back", ["0b.png", "gone.png", "2b.png"])
    (section,) = heat_sections(model.file, rows)
    assert sum(isinstance(block, Picture) for block in section.blocks) == 2
    assert any("gone.png" in block for block in section.blocks if isinstance(block, str))


@pytest.mark.parametrize(
    ("network", "deca", "fix"),
    [("test_efficientnet", "1", "--deca none"), ("test_vit", "none", "convolutional")],
)
def test_an_unsuitable_backbone_is_refused(sheet, network, deca, fix):
    with pytest.raises(postharvest.InputError, match=fix):
        postharvest.train("moisture", sheet, **OPTIONS | {"branch_network": network, "deca": deca})


class LinearBody(nn.Module):
    width = 3

    def maps(self, images):
        return images

    def pool(self, maps):
        return maps.mean((1, 3, 4))


@pytest.mark.parametrize("outputs", [1, 3])
def test_under_a_linear_head_the_maps_add_up_to_the_reading(outputs):
    with seeded(0):
        pixels = torch.randint(256, (6, 2, 2, 2, 3), dtype=torch.uint8)
        network = ExplainedNetwork(PhotoNetwork(LinearBody(), outputs, torch.empty(6, 0)), pixels, 50, 7)
    output, _, heat = network(pixels)
    centred = output - output.mean(1, keepdim=True) if outputs > 1 else output
    expected = (centred - centred.mean(0)).gather(1, output.argmax(1, keepdim=True))[:, 0]
    torch.testing.assert_close(heat.mean((2, 3)).sum(1), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("small", "full", "y", "good"),
    [
        ([[10.9], [18.9]], [[11], [19]], [10, 20], True),
        ([[11.05], [19]], [[11], [19]], [10, 20], False),  # the error rises
        ([[9.5], [20.5]], [[11], [19]], [10, 20], False),  # better, but by luck: it is another model
        ([[2, 0], [3, 1]], [[1, 0], [1, 0]], [0, 1], True),
        ([[0, 2], [3, 1]], [[1, 0], [1, 0]], [0, 1], False),
    ],
)
def test_int8_is_kept_only_if_error_does_not_rise(small, full, y, good):
    assert int8_is_as_good(np.array(small), np.array(full), np.array(y)) == good
