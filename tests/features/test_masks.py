import cv2
import numpy as np
import pytest

from benchmarks.scenes import SCENES, compose
from benchmarks.spoil import jpeg
from postharvest.features.masks import auto_mask, enlarge_mask, paper_mask
from postharvest.jobs.photos import PhotoRecipe, mask_photo
from postharvest.simulation.leaf_picture import Leaf, draw_leaf


def overlap(found, truth):
    return (found & truth).sum() / (found | truth).sum()


@pytest.mark.parametrize("progress", [0, 1, 2, 3, 4, 5])
@pytest.mark.parametrize("back", [False, True])
def test_the_leaf_is_found_through_the_whole_cure(progress, back):
    rgb, truth = draw_leaf(Leaf(progress, progress / 5, seed=progress), back=back, light=(1, 0.9, 0.75))
    assert overlap(auto_mask(rgb), truth) > 0.97


@pytest.mark.parametrize("scene", SCENES)
def test_the_leaf_is_found_in_hard_scenes(scene):
    leaf, outline = draw_leaf(Leaf(0.6, 0.1), height=512)
    rgb, truth = compose(np.rot90(leaf).copy(), np.rot90(outline), scene, np.random.default_rng(0))
    photo = mask_photo(jpeg(rgb), PhotoRecipe())
    assert overlap(enlarge_mask(photo.mask, photo.full_size) > 0, truth) > 0.95


@pytest.mark.parametrize("skin", [(45, 40, 46), (200, 40, 35), (50, 60, 130)], ids=["black", "red", "blue"])
def test_fruit_of_any_colour_is_found_with_its_scar(skin):
    rgb = np.full((384, 384, 3), 225, np.uint8)
    cv2.ellipse(rgb, (190, 190), (70, 110), 0, 0, 360, skin, -1)
    cv2.circle(rgb, (200, 220), 45, (170, 120, 80), -1)
    assert overlap(auto_mask(rgb), rgb[..., 0] != 225) > 0.98


def test_a_pale_leaf_is_found_in_a_grey_photo():
    rgb, truth = draw_leaf(Leaf(1.8, 0.2), back=True)
    assert overlap(auto_mask(rgb[..., 1:2].repeat(3, axis=2)), truth) > 0.95


def test_a_hole_in_the_leaf_is_not_leaf():
    rgb, _ = draw_leaf(Leaf(0, 0))
    cv2.circle(rgb, (160, 170), 12, (232, 232, 232), -1)
    mask = auto_mask(rgb)
    assert not mask[165:175, 155:165].any() and mask[165:175, 90:100].all()


def test_a_bare_backdrop_has_no_leaf_and_a_close_up_is_all_leaf():
    rgb, _ = draw_leaf(Leaf(1.8, 0.2), height=1200)
    assert not auto_mask(cv2.resize(rgb[-90:], (384, 256))).any()
    assert auto_mask(rgb[350:734, 270:526].copy()).all()


def test_the_papers_mask_is_coloured_or_dark_pixels():
    stripes = [(240, 240, 240), (200, 240, 190), (30, 30, 30), (250, 215, 210), (60, 120, 50)]
    rgb = np.array([stripes], np.uint8).repeat(20, axis=0).repeat(20, axis=1)
    assert paper_mask(rgb)[10, 10::20].tolist() == [False, True, True, False, True]
