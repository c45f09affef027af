import cv2
import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import softmax

import postharvest
from postharvest.errors import InputError
from postharvest.files.sheets import read_sheet
from postharvest.model.scores import calibration_error
from postharvest.model.tracker import timelines
from postharvest.training.augmentation import augmentation
from postharvest.training.calibration import fit_temperature
from postharvest.training.classifiers import library_classifier
from postharvest.training.options.stage import STUDIES, Options
from postharvest.training.stage_classes import read_classes
from postharvest.training.tracking import fit_tracker


def classes(labels, order=()):
    target, _ = read_classes(read_sheet(pd.DataFrame({"stage": labels, "x": 1})), "stage", order)
    return target.classes, target.ordered


@pytest.mark.parametrize(
    "names",
    [
        ["8", "9", "10"],
        ["10", "20", "50"],
        ["stage 9", "stage 10", "Stage_11"],
        ["9 yellowing", "10 fixing"],
        ["第一阶段", "第二阶段", "第三阶段"],
    ],
)
def test_numbered_stages_are_ordered_by_their_numbers(names):
    assert classes(names[::-1]) == (names, True)


def test_names_are_unordered_unless_given_an_order():
    assert classes(["yellow", "green", "K326"]) == (["green", "K326", "yellow"], False)
    assert classes(["yellow", "green", "dry"], ["Green", "yellow", "dry"]) == (
        ["green", "yellow", "dry"],
        True,
    )
    assert classes([2, 1], ["none"]) == (["1", "2"], False)
    assert classes([1, 2, 4], ["1", "2", "4"]) == (["1", "2", "4"], True)


@pytest.mark.parametrize(
    ("labels", "order", "message"),
    [
        ([1, 2, 4, 5], (), r"no row of stage 3.*--order \"1,2,4,5\""),
        (["green", "dry"], ["green", "yellow", "dry"], "--order names 'yellow', but no row"),
        (["green", "dry", "yelow"], ["green", "dry"], r"row \d+: stage 'yelow' is missing from --order"),
        (["green", "dry"], ["green", "dry", "Green"], "'green' twice"),
    ],
)
def test_a_missing_stage_is_named(labels, order, message):
    with pytest.raises(InputError, match=message):
        classes(labels, order)


def test_a_class_in_one_group_is_refused_before_any_photo_is_read():
    table = pd.DataFrame({"cure": list("abcabcc"), "stage": [1, 1, 1, 2, 2, 2, 3], "photo": "none.jpg"})
    with pytest.raises(InputError, match=r"row \d+: stage '3' .* only one cure \(c\)"):
        postharvest.train("stage", table, target="stage", group="cure")


def test_a_mistyped_method_gets_a_suggestion_and_every_study_names_a_real_one():
    with pytest.raises(InputError, match="Did you mean tcsrnet"):
        library_classifier("tscrnet", Options(group=None), "--method")
    for study in STUDIES.values():
        for settings in study.settings.values():
            options = Options(group=None, **settings)
            assert options.method == "tcsrnet" or library_classifier(options.method, options, "--method").name


def test_the_temperature_undoes_overconfidence_but_never_claims_certainty():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (4000, 4))
    y = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    assert fit_temperature(3 * logits, y) == pytest.approx(3, rel=0.06)
    faultless = 5 * np.eye(2)[[0, 1] * 4]
    assert softmax(faultless / fit_temperature(faultless, faultless.argmax(1)), 1).max() < 0.97


def noisy_cures(seed, count=10):
    rng = np.random.default_rng(seed)
    cures = [np.repeat(np.arange(4), rng.poisson([8, 20, 12, 8]) + 1) for _ in range(count)]
    y = np.concatenate(cures).astype(float)
    hours = np.concatenate([2.0 * np.arange(len(cure)) for cure in cures])
    seen = y + rng.normal(0, 0.5, len(y))
    frames = softmax(-2 * (seen[:, None] - np.arange(4)) ** 2, 1)
    return frames, y, hours, timelines(np.repeat(np.arange(count), list(map(len, cures))), hours)


def test_the_tracker_learns_stage_lengths_and_is_better_and_calibrated_on_held_out_cures():
    frames, y, hours, lines = noisy_cures(0)
    tracker, followed = fit_tracker(frames, y, hours, lines)
    assert tracker.dwell[:3] == pytest.approx([18, 42, 26], rel=0.25)
    assert np.mean(followed.stages == y) > np.mean(frames.argmax(1) == y) + 0.1
    assert calibration_error(1.0 * (followed.stages == y), followed.confidence) < 0.06


def test_a_cures_own_labels_do_not_shape_its_held_out_stages():
    frames, y, hours, lines = noisy_cures(1, count=3)
    frames[np.concatenate(lines[1:])] = np.nan  # only the first cure was held out
    other = y.copy()
    other[lines[0]] = np.minimum(other[lines[0]], 1)
    first, second = (fit_tracker(frames, labels, hours, lines)[1] for labels in (y, other))
    np.testing.assert_array_equal(first.confidence, second.confidence)


@pytest.mark.parametrize(
    ("kind", "keeps_saturation"), [("geometry", True), ("camera", True), ("paper", False)]
)
def test_only_the_papers_augmentation_changes_saturation(kind, keeps_saturation):
    torch.manual_seed(0)
    pixels = torch.tensor([160, 140, 60], dtype=torch.uint8).expand(32, 2, 24, 24, 3)
    means = augmentation(kind)({"pixels": pixels})["pixels"].mean((2, 3)).numpy()
    hue, saturation, _ = cv2.cvtColor(means / 255, cv2.COLOR_RGB2HSV).T
    assert np.ptp(hue) < 0.5
    assert (np.ptp(saturation) < 0.02) == keeps_saturation
