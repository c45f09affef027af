import cv2
import numpy as np
import pytest

from benchmarks.spoil import jpeg
from postharvest.errors import UnreadableError
from postharvest.files.photos import fit_size, resize
from postharvest.jobs.photos import PhotoRecipe, has_plain_backdrop, mask_photo, prepare_photo
from postharvest.simulation.frames import draw_frame
from postharvest.simulation.leaf_picture import Leaf, draw_leaf

# The published sRGB values of the classic 24-patch card, row by row.
CARD = """735244 c29682 627a9d 576c43 8580b1 67bdaa d67e2c 505ba6 c15a63 5e3c6c 9dbc40 e0a32e
383d96 469449 af363c e7c71f bb5695 0885a1 f3f3f2 c8c8c8 a0a0a0 7a7a79 555555 343434"""
WITH_CARD = PhotoRecipe(colour_card=True)


def leaf_beside_card(turns=0):
    leaf, truth = draw_leaf(Leaf(2.5, 0.4), height=600)
    rgb = np.pad(leaf, ((0, 0), (0, 500), (0, 0)), mode="edge")
    card = np.full((250, 370, 3), 25, np.uint8)
    for index, code in enumerate(CARD.split()):
        top, left = 10 + index // 6 * 60, 10 + index % 6 * 60
        card[top : top + 50, left : left + 50] = list(bytes.fromhex(code))
    card = np.rot90(card, turns)
    rgb[150 : 150 + card.shape[0], 440 : 440 + card.shape[1]] = card
    return rgb, leaf[truth].mean(axis=0)


def test_one_leaf_gives_the_same_features_at_any_resolution():
    rgb, _ = draw_leaf(Leaf(2, 0.3), height=2400)
    full = prepare_photo(jpeg(rgb), PhotoRecipe()).features
    for longest in (1700, 1100, 800):
        small = prepare_photo(jpeg(resize(rgb, fit_size((1600, 2400), longest))), PhotoRecipe()).features
        np.testing.assert_allclose(small[:12], full[:12], atol=0.5)
        np.testing.assert_allclose(small[12:], full[12:], rtol=0.06)


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (3, 2000), (900, 1), (40, 40)])
@pytest.mark.parametrize("mask", ["auto", "paper", "none"])
def test_any_picture_gives_finite_inputs(shape, mask):
    recipe = PhotoRecipe(mask=mask, features="extended", pixels=32, crop=True)
    for rgb in (
        np.zeros((*shape, 3)),
        np.full((*shape, 3), 255),
        np.random.default_rng(0).random((*shape, 3)) * 255,
    ):
        photo = prepare_photo(jpeg(rgb), recipe)
        assert np.isfinite(photo.features).all() and np.isfinite(photo.quality).all()
        assert (len(photo.features), photo.pixels.shape) == (len(recipe.feature_names), (32, 32, 3))


def test_a_crop_enlarges_the_leaf_and_cuts_none_of_it_off():
    photo = jpeg(draw_leaf(Leaf(0, 0, size=0.5))[0])
    whole, cropped = (
        prepare_photo(photo, PhotoRecipe(features="none", pixels=96, crop=crop)).pixels[..., 2] < 100
        for crop in (False, True)
    )
    assert cropped.mean() > 3 * whole.mean()
    assert cropped.sum() == cropped[1:-1, 1:-1].sum()


def test_a_plain_backdrop_is_told_from_a_barn():
    assert has_plain_backdrop([jpeg(draw_leaf(Leaf(step, step / 5))[0]) for step in range(5)] + [b"damaged"])
    assert not has_plain_backdrop([jpeg(draw_frame(step / 4, step / 4, scene=step)) for step in range(5)])
    assert not has_plain_backdrop([])


@pytest.mark.parametrize(
    ("light", "turns"), [((1, 0.85, 0.65), 0), ((0.7, 0.85, 1), 1), ((0.6, 0.6, 0.6), 2)]
)
def test_a_colour_card_undoes_a_cast_and_stays_out_of_the_mask(light, turns):
    rgb, true_colour = leaf_beside_card(turns)
    photo = jpeg(rgb * light)
    corrected, uncast = (prepare_photo(source, WITH_CARD).features[:3] for source in (photo, jpeg(rgb)))
    assert np.abs(corrected - uncast).max() < 2
    assert np.abs(corrected - true_colour).max() < 7  # editions of the card's colours differ by this much
    assert np.abs(rgb[250:350, 150:250].mean(axis=(0, 1)) * light - true_colour).max() > 15
    assert not mask_photo(photo, WITH_CARD).mask[:, 180:].any()
    assert not mask_photo(photo, PhotoRecipe(mask="paper", colour_card=True)).mask[70:165, 195:290].any()


def test_a_colour_card_undoes_the_cameras_contrast():
    rgb, _ = leaf_beside_card()
    plain, harsh = (
        prepare_photo(jpeg(255 * (rgb / 255) ** power), WITH_CARD).features[:3] for power in (1, 1.3)
    )
    assert np.abs(plain - harsh).max() < 4


def test_a_missing_or_spoilt_card_is_refused():
    rgb, _ = leaf_beside_card()
    with pytest.raises(UnreadableError, match="no 24-patch"):
        prepare_photo(jpeg(rgb[:, :420]), WITH_CARD)
    shadow = cv2.blur(np.where(np.arange(900) < 620, 1.0, 0.55)[None], (9, 1))
    with pytest.raises(UnreadableError, match="cannot be matched"):
        prepare_photo(jpeg(rgb * shadow[..., None]), WITH_CARD)
