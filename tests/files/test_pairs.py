from pathlib import Path

import pytest

from postharvest.errors import InputError
from postharvest.files.pairs import pair_names, pair_views
from postharvest.files.sheets import read_sheet


@pytest.mark.parametrize(
    ("front", "back"),
    [
        ("leaf1_front.jpg", "Leaf1-BACK.JPG"),
        ("LeafFront1.png", "LeafBack1.png"),
        ("12a.jpg", "12b.jpg"),
        ("12_F.jpg", "12_B.jpg"),
        ("叶1正面.jpg", "叶1背面.jpg"),
        ("正_1.jpg", "反_1.jpg"),
        ("A/front/1.jpg", "A/back/1.jpg"),
        ("20240801_143000_front.jpg", "20240801_143012_back.jpg"),
    ],
)
def test_sides_pair_by_name(front, back):
    pairs, unmarked = pair_names([back, front])
    assert ([pair[:2] for pair in pairs], unmarked) == ([(front, back)], [])


@pytest.mark.parametrize(
    "names",
    [
        ["a/1.jpg", "b/1.jpg"],
        ["A_1.jpg", "B_1.jpg"],
        ["1a.jpg", "1b.jpg", "1c.jpg"],
        ["1_upper.jpg", "1_lower.jpg"],
        ["1_1.jpg", "1_2.jpg"],
        ["20240801_1430_front.jpg", "20240801_1530_back.jpg"],
    ],
)
def test_cures_positions_and_counts_are_not_sides(names):
    assert pair_names(names) is None


def rows(names, views):
    sheet = pair_views(read_sheet([Path(name) for name in names]), views)
    return sheet.table[views].fillna("").to_numpy().tolist()


def test_each_side_reaches_its_own_view():
    assert rows(["1a.jpg", "1b.jpg", "2b.jpg"], ["背面", "正面"]) == [["1b.jpg", "1a.jpg"], ["2b.jpg", ""]]
    assert rows(["x_cam2.jpg", "x_cam1.jpg"], ["cam1", "cam2"]) == [["x_cam1.jpg", "x_cam2.jpg"]]
    assert rows(["y.jpg", "x.jpg"], ["front", "back"]) == [["y.jpg", "x.jpg"]]
    with pytest.raises(InputError, match="do not pair"):
        rows(["x.jpg", "y.jpg", "z.jpg"], ["front", "back"])
