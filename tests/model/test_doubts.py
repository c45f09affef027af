import numpy as np
import pandas as pd
import pytest

from benchmarks.spoil import HARMLESS, SPOILT, jpeg
from postharvest.files.photos import read_photo
from postharvest.jobs.photos import PhotoRecipe, prepare_photo
from postharvest.language import speaking
from postharvest.model.doubts import find_doubts, fit_doubts, plain_faults
from postharvest.simulation.leaf_picture import Leaf, draw_leaf
from postharvest.simulation.leaves import simulate

VIEWS = ["front", "back"]
FRONT, BACK = (draw_leaf(Leaf(3, 0.5), back=back)[0] for back in (False, True))


def evidence(pairs):
    photos = [[prepare_photo(source, PhotoRecipe()) for source in pair] for pair in pairs]
    quality = np.array([[photo.quality for photo in pair] for pair in photos])
    return quality, np.array([np.concatenate([photo.features for photo in pair]) for pair in photos])


@pytest.fixture(scope="module")
def cures(tmp_path_factory):
    sheet = simulate(tmp_path_factory.mktemp("leaves"), batches=6, leaves=10)
    table = pd.read_csv(sheet)
    pairs = [(sheet.parent / row.front, sheet.parent / row.back) for row in table.itertuples()]
    return pairs, *evidence(pairs), table["batch"].to_numpy()


@pytest.fixture(scope="module")
def limits(cures):
    _, quality, features, batches = cures
    return fit_doubts(quality[:30], features[:30], batches[:30])


def test_three_small_cures_pass_new_cures_in_slightly_different_light(cures, limits):
    pairs, quality, features, _ = cures
    assert not any(find_doubts(limits, quality[30:], features[30:], VIEWS))
    for change in HARMLESS.values():
        relit = [[jpeg(change(read_photo(path))) for path in pair] for pair in pairs[30:40:3]]
        assert not any(find_doubts(limits, *evidence(relit), VIEWS))


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("blurred by 0.5%", "blurred"),
        ("shaken by 3%", "blurred"),
        ("60% light", "dark"),
        ("170% light", "bright"),
        ("orange cast", "unfamiliar"),
        ("fog", "fogged"),
    ],
)
def test_a_spoilt_photo_is_flagged_by_cause_and_view(limits, fault, kind):
    [[flag]] = find_doubts(limits, *evidence([(jpeg(FRONT), jpeg(SPOILT[fault](BACK)))]), VIEWS)
    assert flag.kind == kind and flag.text.startswith("back: ")


def test_a_bare_backdrop_is_flagged_in_the_current_language(limits):
    with speaking("zh"):
        flags = find_doubts(limits, *evidence([(jpeg(np.full_like(FRONT, 225)), jpeg(BACK))]), VIEWS)
    assert flags == [[("no_leaf", "front: 未找到叶片")]]


def test_distance_in_feature_space_flags_what_colour_does_not(limits):
    speckled = FRONT + (FRONT[..., 2:] < 120) * np.random.default_rng(0).normal(0, 14, (*FRONT.shape[:2], 1))
    quality, features = evidence([(jpeg(speckled), jpeg(BACK))])
    assert find_doubts(limits, quality, None, VIEWS) == [[]]
    assert find_doubts(limits, quality, features, VIEWS) == [[("unfamiliar", "unlike the training photos")]]


def test_spoilt_training_photos_do_not_become_normal(cures):
    _, quality, _, batches = cures
    spoilt, _ = evidence(
        [(jpeg(SPOILT[fault](FRONT)), jpeg(BACK)) for fault in ("25% light", "blurred by 1%")] * 3
    )
    limits = fit_doubts(np.concatenate([quality, spoilt]), None, [*batches, *batches[::10]])
    assert [flags[0].kind for flags in find_doubts(limits, spoilt[:2], None, VIEWS)] == ["dark", "blurred"]


@pytest.mark.parametrize("rows", [1, 2, 5])
def test_a_few_rows_of_one_group_pass_themselves(cures, rows):
    _, quality, features, batches = cures
    limits = fit_doubts(quality[:rows], features[:rows], batches[:rows])
    assert all(key.startswith("doubt_") and np.isfinite(values).all() for key, values in limits.items())
    assert not any(find_doubts(limits, quality[:rows], features[:rows], VIEWS))


def test_plain_faults_need_no_model():
    shiny = FRONT.copy()
    shiny[130:190, 110:145] = 255
    photos = [FRONT, FRONT * 0.15, SPOILT["blurred by 1%"](FRONT), np.full_like(FRONT, 230), shiny]
    quality, _ = evidence([[jpeg(photo)] for photo in photos])
    kinds = [[flag.kind for flag in flags] for flags in plain_faults(quality[:, 0])]
    assert kinds == [[], ["dark"], ["blurred"], ["no_leaf"], ["glare"]]


def test_glare_on_the_margin_counts_but_a_hole_onto_a_white_backdrop_does_not():
    notched = FRONT.copy()
    notched[130:170, 128:200][FRONT[130:170, 128:200, 2] < 120] = 255
    holed = np.where(FRONT[..., 2:] < 120, FRONT, 255)
    holed[130:190, 110:145] = 255
    quality, _ = evidence([[jpeg(notched)], [jpeg(holed)]])
    assert [[flag.kind for flag in flags] for flags in plain_faults(quality[:, 0])] == [["glare"], []]
