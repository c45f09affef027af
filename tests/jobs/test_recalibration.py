import numpy as np
import pytest

import postharvest
from tests.helpers import absolute


def test_a_new_scale_is_corrected_and_kept_in_the_file(stack, new_leaves, tmp_path):
    rows = absolute(new_leaves)
    before = stack.predict(rows)["moisture_predicted"]
    rows["moisture"] = 0.7 * before + 25 + np.random.default_rng(0).normal(size=30)
    postharvest.recalibrate(stack, rows).save(tmp_path / "new.phm")
    model = postharvest.load(tmp_path / "new.phm")
    scores = model.info()["scores"]["recalibration"]
    assert scores["mae_before"] > 5 > 1.5 > scores["mae_after"] > 0.5
    after = model.predict(rows)
    assert after["moisture_predicted"].to_numpy() == pytest.approx(0.7 * before + 25, abs=1.5)
    assert 2 < (after["moisture_high"] - after["moisture_low"]).mean() < 7
    assert list(stack.predict(rows)["moisture_predicted"]) == list(before)


def test_a_sound_model_is_not_bent_to_noise(stack, new_leaves):
    rows = absolute(new_leaves)
    rows["moisture"] = stack.predict(rows)["moisture_predicted"] + np.tile([2.0, -2.0], 15)
    target = postharvest.recalibrate(stack, rows).file.manifest.targets[0]
    assert (target.slope, target.offset) == (1, 0)


def test_too_few_samples_are_refused(stack, new_leaves):
    with pytest.raises(postharvest.InputError, match="has 6 rows"):
        postharvest.recalibrate(stack, absolute(new_leaves).head(6))
