import numpy as np
import pytest
from skimage.color import rgb2lab

from benchmarks.feature_references import texture
from postharvest.features.colour import to_grey
from postharvest.features.extended import EXTENDED_NAMES, extended_features
from postharvest.features.paper import PAPER_NAMES, paper_features
from postharvest.simulation.leaf_picture import Leaf, draw_leaf


def extended(rgb, mask):
    return dict(zip(EXTENDED_NAMES, extended_features(rgb, mask, 384), strict=True))


@pytest.mark.parametrize("light", [1, 0.15])
@pytest.mark.parametrize("progress", [0, 2, 5])
def test_the_17_features_match_scikit_image(progress, light):
    rgb, mask = draw_leaf(Leaf(progress, progress / 5), light=(light,) * 3)
    colours = np.hstack([rgb[mask], rgb2lab(rgb[mask])])
    expected = [*colours.mean(axis=0), *colours.std(axis=0), *texture(to_grey(rgb), mask)]
    assert len(PAPER_NAMES) == 17
    np.testing.assert_allclose(paper_features(rgb, mask), expected, rtol=1e-4, atol=1e-4)


def test_the_backdrop_changes_no_feature():
    rgb, mask = draw_leaf(Leaf(2, 0.3))
    noisy = np.where(mask[..., None], rgb, np.random.default_rng(0).integers(0, 256, rgb.shape, np.uint8))
    assert extended(noisy, mask) == pytest.approx(extended(rgb, mask), abs=1e-5)


def test_spots_and_shape_are_measured_in_their_units():
    rgb, mask = np.full((384, 384, 3), (150, 150, 50), np.uint8), np.zeros((384, 384), bool)
    mask[96:288, 144:240] = True
    for top in range(110, 270, 20):
        rgb[top : top + 4, 180:184] = 40
    found = extended(rgb, mask)
    assert found["dark_spot_share"] == pytest.approx(8 * 16 / mask.sum())
    shape = [found[name] for name in ("area", "length", "width", "elongation", "solidity")]
    assert shape == pytest.approx([1 / 8, 1 / 2, 1 / 4, 2, 1], rel=0.01)
    assert found["lab_l_p50"] == pytest.approx(rgb2lab(rgb[0, 0])[0], abs=0.01)
    assert found["hue_near_100"] + found["hue_near_112"] > 0.9


def test_no_two_names_differ_only_in_case():
    assert len({name.casefold() for name in EXTENDED_NAMES}) == len(EXTENDED_NAMES)
