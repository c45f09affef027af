"""When to doubt a photo: limits learned from the training photos, and the flags for photos outside them.

Each limit is widened by as much as held-out groups overstepped it, and then by a fixed allowance, since a
few cures cannot show all the ways in which the next one's light will differ.
"""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from postharvest.features.colour import Floats, Mask
from postharvest.features.quality import PLAIN_SPREAD, QUALITY_NAMES
from postharvest.language import phrase, tr
from postharvest.model.arrays import Array
from postharvest.model.flags import Flag

Arrays = Mapping[str, Array]

_TEXTS = {
    "no_leaf": phrase("no leaf found"),
    "blurred": phrase("blurred"),
    "dark": phrase("too dark"),
    "bright": phrase("too bright"),
    "glare": phrase("glare on the leaf"),
    "fogged": phrase("fogged or washed out"),
    "unfamiliar": phrase("colours unlike the training photos"),
}
_COLOURS = {
    # Lightness counts for less than tint, because exposure varies harmlessly and has flags of its own.
    "backdrop": (QUALITY_NAMES.index("backdrop_l"), np.array([0.25, 1, 1], np.float32), 8.0),
    "leaf": (QUALITY_NAMES.index("leaf_l"), np.array([0.5, 1, 1], np.float32), 10.0),
}
_MOST_SPOILT = 0.2  # share of the training rows; any more, and that is how these photos look
_FOLDS = 5
_REFERENCE_ROWS = 800
_NEIGHBOURS = 3
_NO_LIMIT = 1e9
_LARGEST_SCORE = 8.0  # in deviations; keeps one nearly constant feature from deciding a distance


def fit_doubts(quality: Floats, embedding: Floats | None, groups: ArrayLike) -> dict[str, Array]:
    """Learn the limits from `quality` [rows, views, measures] and `embedding` [rows, any]."""
    quality = _with_veil(quality)
    usual = _usual_rows(quality)
    quality = quality[usual]
    codes = np.unique(np.asarray(groups)[usual], return_inverse=True)[1]
    folds = (codes if codes.any() else np.arange(len(codes))) % _FOLDS
    kept = np.random.default_rng(0).permutation(len(quality))[:_REFERENCE_ROWS]
    low, high = _ranges(quality, folds)
    arrays = {"doubt_low": low, "doubt_high": high, "doubt_typical": np.median(quality, axis=0)}
    for part, (_, _, allowance) in _COLOURS.items():
        colours = _colours(quality, part)
        limits = [_distance_limit(view, folds, kept) for view in colours]
        arrays[f"doubt_{part}"] = colours[:, kept]
        arrays[f"doubt_{part}_limit"] = np.maximum(limits, allowance)
    if embedding is not None and embedding.size:
        rows = np.asarray(embedding[usual], np.float32)
        arrays["doubt_centre"] = rows.mean(axis=0)
        arrays["doubt_scale"] = rows.std(axis=0) + 1e-3 * np.abs(rows).mean(axis=0) + 1e-6
        points = _standardised(arrays, rows)
        arrays["doubt_embedding"] = points[kept].astype(np.float16)
        # The fewer the groups, the less they say about the next one.
        caution = 1 + 1.5 / (codes.max() + 1)
        arrays["doubt_embedding_limit"] = np.array([caution * _distance_limit(points, folds, kept)])
    return arrays


def find_doubts(
    arrays: Arrays, quality: Floats, embedding: Floats | None, views: list[str]
) -> list[list[Flag]]:
    """Each row's flags: a cause for each faulty view, or else one if it is far from all training rows."""
    causes = _broken_limits(arrays, quality) | {"unfamiliar": _odd_colours(arrays, quality)}
    flags = _first_causes(causes, views)
    if embedding is not None and "doubt_embedding" in arrays:
        # numpy takes fifteen times as long to widen half floats: 2 ms for each frame.
        reference = np.asarray(cv2.multiply(arrays["doubt_embedding"], 1.0, dtype=cv2.CV_32F), np.float32)
        distances = _distances(_standardised(arrays, embedding), reference)
        for row in np.flatnonzero(distances > arrays["doubt_embedding_limit"]):
            flags[row] = flags[row] or [Flag("unfamiliar", tr("unlike the training photos"))]
    return flags


def plain_faults(quality: Floats) -> list[list[Flag]]:
    """Each photo's flags from `quality` [photos, measures] alone: faults that need no model to be seen."""
    now = _measures(quality[:, None])
    causes = {
        "dark": now["highlights"] < 50,
        "no_leaf": now["leaf_share"] == 0,
        "bright": now["shadows"] > 190,
        "glare": now["glare"] > 0.03,
        "blurred": now["sharpness"] < 0.11,
    }
    return _first_causes(causes, [""])


def _broken_limits(arrays: Arrays, quality: Floats) -> dict[str, Mask]:
    now = _measures(_with_veil(quality))
    low, high, typical = (_measures(arrays[f"doubt_{key}"]) for key in ("low", "high", "typical"))
    on_backdrop = typical["backdrop_spread"] < PLAIN_SPREAD
    share, least = now["leaf_share"], low["leaf_share"]
    lost = (on_backdrop & (share < 0.2 * least)) | ((share == 0) & (least > 0.02))
    lost |= (share == 1) & (high["leaf_share"] < 0.9)  # the mask found no backdrop to tell a leaf from
    fogged = (now["veil"] > high["veil"] + 0.1) & (now["highlights"] <= np.clip(high["highlights"], 230, 250))
    burnt_backdrop = (now["backdrop_l"] > 99.8) & (now["backdrop_spread"] < 0.1) & (high["backdrop_l"] < 99)
    return {
        "dark": now["brightness"] < 0.78 * low["brightness"],
        "fogged": fogged
        & ~(lost & (now["sharpness"] < 0.5 * low["sharpness"])),  # a bare backdrop is pale too
        "no_leaf": lost,
        "bright": burnt_backdrop
        | (now["brightness"] > 1.2 * high["brightness"])
        | (now["glare"] > high["glare"] + 0.15),
        "blurred": now["sharpness"] < 0.75 * low["sharpness"],
    }


def _odd_colours(arrays: Arrays, quality: Floats) -> Mask:
    odd = np.zeros(quality.shape[:2], bool)
    for part in _COLOURS:
        for view, colours in enumerate(_colours(quality, part)):
            odd[:, view] |= (
                _distances(colours, arrays[f"doubt_{part}"][view]) > arrays[f"doubt_{part}_limit"][view]
            )
    return odd


def _first_causes(causes: Mapping[str, Mask], views: Sequence[str]) -> list[list[Flag]]:
    """One fault brings on others (a dark photo also looks blurred), so only the first is named."""
    found, kinds = np.stack(list(causes.values()), axis=-1), list(causes)
    flags: list[list[Flag]] = [[] for _ in found]
    for row, view in np.argwhere(found.any(axis=-1)):
        kind = kinds[found[row, view].argmax()]
        text = tr(_TEXTS[kind])
        flags[row].append(Flag(kind, f"{views[view]}: {text}" if views[view] else text))
    return flags


def _measures(quality: Floats) -> dict[str, Floats]:
    names = (*QUALITY_NAMES, "veil")[: quality.shape[-1]]
    return {name: quality[..., index] for index, name in enumerate(names)}


def _with_veil(quality: Floats) -> Floats:
    """Add how near the darkest parts are to the brightest. Fog raises this; exposure leaves it alone."""
    now = _measures(quality)
    return np.concatenate([quality, (now["shadows"] / (now["highlights"] + 1))[..., None]], axis=-1)


def _usual_rows(quality: Floats) -> Mask:
    """Spoilt photos among the training rows must not teach that such photos are normal."""
    now = _measures(quality)
    usual = np.ones(len(quality), bool)
    for spoilt in (
        now["brightness"] < 0.5 * np.median(now["brightness"], axis=0),
        now["sharpness"] < 0.55 * np.median(now["sharpness"], axis=0),
        now["veil"] > np.percentile(now["veil"], 80, axis=0) + 0.12,
        now["leaf_share"] == 0,
    ):
        rows = spoilt.any(axis=1)
        if rows.mean() < _MOST_SPOILT:
            usual &= ~rows
    return usual


def _ranges(quality: Floats, folds: NDArray[np.intp]) -> tuple[Floats, Floats]:
    """The usual range of each view's measures, widened by the amounts that held-out folds overstepped."""

    def span(rows: Floats) -> Floats:
        return np.asarray(np.percentile(rows, [2, 98], axis=0), np.float32)

    under = over = np.zeros(quality.shape[1:], np.float32)
    for fold in np.unique(folds) if folds.any() else ():
        gap = span(quality[folds == fold]) - span(quality[folds != fold])
        under, over = np.maximum(under, -gap[0]), np.maximum(over, gap[1])
    low, high = span(quality)
    return np.maximum(low - under, quality.min(axis=0)), np.minimum(high + over, quality.max(axis=0))


def _colours(quality: Floats, part: str) -> Floats:
    """[views, rows, 3]"""
    start, weights, _ = _COLOURS[part]
    return np.asarray(quality[..., start : start + 3].swapaxes(0, 1) * weights, np.float32)


def _standardised(arrays: Arrays, embedding: Floats) -> Floats:
    scores = (embedding - arrays["doubt_centre"]) / arrays["doubt_scale"]
    return np.asarray(np.clip(scores, -_LARGEST_SCORE, _LARGEST_SCORE), np.float32)


def _distance_limit(points: Floats, folds: NDArray[np.intp], kept: NDArray[np.intp]) -> float:
    """A little more than nearly all rows lie from the kept rows of other groups."""
    distances = [
        _distances(points[folds == fold], points[others])
        for fold in np.unique(folds)
        if len(others := kept[folds[kept] != fold])
    ]
    return 1.2 * float(np.percentile(np.concatenate(distances), 99)) + 1e-3 if distances else _NO_LIMIT


def _distances(points: Floats, reference: Floats) -> Floats:
    """Each point's mean distance to its nearest reference points."""
    count = min(_NEIGHBOURS, len(reference))
    nearest, _ = cv2.batchDistance(points, reference, cv2.CV_32F, normType=cv2.NORM_L2, K=count)
    return np.asarray(nearest.mean(axis=1), np.float32)
