"""Real leaves pasted into harder scenes, where the true mask is still known."""

import cv2
import numpy as np

SIZE = (768, 512)
BACKDROPS = {
    "grey card": (128, 128, 126),
    "black cloth": (24, 24, 26),
    "blue board": (50, 90, 170),
    "red cloth": (170, 35, 45),
    "cardboard": (186, 152, 110),
}
CASTS = [(1, 0.86, 0.62), (0.72, 0.86, 1), (0.84, 1, 0.76), (1, 0.8, 0.92)]
BROWNS = [(120, 72, 38), (72, 46, 32), (190, 150, 70), (160, 125, 90)]
SCENES = (
    "turned",
    "colour cast",
    "soft shadow",
    "hard shadow",
    "brown leaf",
    "brown, cast, shadow",
    "dim light",
    "uneven light",
    "white tag",
    "coloured tag",
    "rod and clip",
    "table showing",
    "fills the frame",
    "small leaf",
    "two leaves",
    *BACKDROPS,
    "bare table",
)


def compose(rgb, mask, scene, rng):
    """The photo and its true mask. `rgb` and `mask` are one leaf, lying across the frame."""
    zoom = {"fills the frame": 1.5, "small leaf": 0.22, "two leaves": 0.45}.get(scene, rng.uniform(0.6, 0.8))
    leaf, cover = _place(rgb, mask, zoom, rng.uniform(0, 360), 0.27 if scene == "two leaves" else 0.5)
    if scene == "two leaves":
        other, other_cover = _place(rgb, mask, zoom, 90, 0.76)
        leaf, cover = np.where(other_cover[..., None] > 0, other, leaf), np.maximum(cover, other_cover)
    if "brown" in scene:
        shading = leaf.mean(axis=2, keepdims=True) / leaf[cover > 0.5].mean()
        leaf = shading**0.7 * BROWNS[rng.integers(len(BROWNS))]
    picture = np.full((*cover.shape, 3), BACKDROPS.get(scene, (232, 232, 228)), np.float32)
    if "table" in scene:
        width = SIZE[0] if scene == "bare table" else 130
        grain = cv2.resize(rng.normal(1, 0.12, (90, 4)), (width, SIZE[1]))
        picture[:, :width] = grain[..., None] * (125, 82, 36)
    if "shadow" in scene:
        fallen = np.roll(cover, rng.integers(10, 26, 2), axis=(0, 1))
        fallen = cv2.GaussianBlur(fallen, (0, 0), 1.5 if scene == "hard shadow" else 10)
        picture *= 1 - fallen[..., None] * rng.uniform(0.35, 0.6) * (0.96, 1, 1.05)
    picture += (leaf - picture) * cover[..., None]
    truth = cover > 0.5
    _add_clutter(picture, truth, scene, rng)
    if "cast" in scene:
        picture *= CASTS[rng.integers(len(CASTS))]
    across, down = np.meshgrid(np.linspace(-1, 1, SIZE[0]), np.linspace(-1, 1, SIZE[1]))
    light = 1 - 0.1 * (across**2 + down**2)
    if scene == "uneven light":
        light = 0.4 + 0.65 * np.exp(-((across - rng.uniform(-1, 1)) ** 2) - (down - rng.uniform(-1, 1)) ** 2)
    picture *= light[..., None] * (0.35 if scene == "dim light" else 1)
    picture += 2 * rng.standard_normal(picture.shape, np.float32)
    return np.clip(picture, 0, 255).astype(np.uint8), truth


def _place(rgb, mask, zoom, angle, across):
    height, width = mask.shape
    move = cv2.getRotationMatrix2D((width / 2, height / 2), angle, zoom * SIZE[0] / width)
    move[:, 2] += (SIZE[0] * across - width / 2, SIZE[1] / 2 - height / 2)
    inner = cv2.erode(mask.astype(np.float32), np.ones((3, 3)))  # drops the fringe of the old backdrop
    return cv2.warpAffine(rgb, move, SIZE).astype(np.float32), cv2.warpAffine(inner, move, SIZE)


def _add_clutter(picture, truth, scene, rng):
    """Tags and clips overlap the leaf's top, and what they hide is no longer leaf."""
    top = int(np.flatnonzero(truth.any(axis=1))[0])
    middle = int(np.flatnonzero(truth[top]).mean())
    rows, columns = slice(max(0, top - 40), top + 25), slice(max(0, middle - 45), middle + 45)
    if "tag" in scene:
        colours = (
            [(250, 250, 250)] if scene == "white tag" else [(70, 130, 220), (240, 110, 160), (220, 40, 40)]
        )
        picture[rows, columns] = colours[rng.integers(len(colours))]
        picture[rows, columns][20:24, 15:70] = 30
        truth[rows, columns] = False
    if scene == "rod and clip":
        for part, grey in (
            ((slice(max(0, top - 22), max(6, top - 4)),), 90),
            ((rows, slice(middle - 14, middle + 14)), 30),
        ):
            picture[part] = grey
            truth[part] = False
