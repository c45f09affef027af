import numpy as np
import pytest

from postharvest.features.leaf_colour import COLOUR_NAMES, colour_features, with_hsi
from postharvest.features.odour import odour_integrals, smooth_past

RANDOM = np.random.default_rng(0)


def test_smoothing_uses_only_the_past_and_keeps_gaps():
    hours, values = np.arange(40.0), RANDOM.normal(size=40)
    values[7] = np.nan
    smooth = smooth_past(hours, values, 8.5)
    np.testing.assert_allclose(smooth[:20], smooth_past(hours[:20], values[:20], 8.5))
    assert np.isnan(smooth).tolist() == np.isnan(values).tolist()
    assert smooth[30] == pytest.approx(np.polyval(np.polyfit(hours[22:31], values[22:31], 1), 30), abs=1e-2)


@pytest.mark.parametrize("step", [1.0, 1 / 360])
def test_a_trend_is_not_delayed_at_any_spacing(step):
    hours = np.arange(0, 150, step)
    assert smooth_past(hours, 80 - 0.5 * hours, 4.5) == pytest.approx(80 - 0.5 * hours, abs=0.02)


def test_the_integral_covers_the_window_only_in_any_row_order():
    minutes = RANDOM.permutation(np.arange(0, 60, 0.05))
    inside = (minutes >= 15) & (minutes <= 40)
    curves = np.column_stack(
        [np.where(inside, np.sin((minutes - 15) * np.pi / 25), 99), np.where(minutes < 25, 1, np.nan)]
    )
    integrals = odour_integrals(minutes, curves)
    assert integrals[0] == pytest.approx(50 / np.pi, rel=1e-3) and np.isnan(integrals[1])
    assert odour_integrals(minutes, curves, three_points=True)[0] == pytest.approx(25 * 4 / 6, rel=1e-2)


def test_hue_is_that_of_the_hsi_model():
    red, green, blue = rgb = np.array([74.0, 122, 44])
    hue = np.arccos(
        (2 * red - green - blue) / 2 / np.sqrt((red - green) ** 2 + (red - blue) * (green - blue))
    )
    assert with_hsi(rgb)[3:] == pytest.approx([np.degrees(hue), 1 - 44 / 80, 80])


def test_image_features_describe_green_and_yellow_leaf_and_not_the_wall():
    photo = np.full((90, 120, 3), (70, 72, 80), np.uint8)
    assert np.isnan(colour_features(photo)).all()
    photo[:, :30], photo[:, 90:] = (74, 122, 44), (204, 180, 52)
    features = dict(zip(COLOUR_NAMES, colour_features(photo), strict=True))
    assert [features[name] for name in ("red_mean", "blue_mean", "red_std")] == pytest.approx(
        [139, 48, 65], abs=1
    )
