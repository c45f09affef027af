"""Tell a re-saved or resized copy of a photo from another photo of the same thing."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from postharvest.features.colour import Floats, to_grey
from postharvest.files.photos import Pixels, resize

_SIDE = 64
_COARSE_SIDE = 8
_COARSE_LIMIT = 1.5  # grey levels, root mean square
_FINE_LIMIT = 2.0
_DETAIL_LIMIT = 0.25  # of the photos' own fine detail
_CANDIDATES = 4
_BLOCK = 256


def fingerprint(rgb: Pixels) -> Pixels:
    return to_grey(resize(rgb, (_SIDE, _SIDE)))


def _detail(grey: Floats) -> Floats:
    return np.asarray(grey - cv2.GaussianBlur(grey, (0, 0), 1.5))


def _is_copy(one: Pixels, other: Pixels) -> bool:
    """Saving again adds a little even noise. Taking another photo moves edges, which changes the detail."""
    first, second = one.astype(np.float32), other.astype(np.float32)
    change = first - second
    return bool(
        np.sqrt(np.mean(change**2)) < _FINE_LIMIT
        and _detail(change).std() < _DETAIL_LIMIT * _detail(first).std()
    )


def find_copies(prints: Sequence[Pixels]) -> Iterator[tuple[int, int]]:
    """Pairs of positions, the earlier first, whose fingerprints show one and the same photo."""
    if len(prints) < 2:
        return
    coarse = np.array([resize(each, (_COARSE_SIDE,) * 2).ravel() for each in prints], np.float32) - 128
    # A copy is as bright as its original, so each photo meets only its neighbours in brightness.
    order = np.argsort(coarse.mean(axis=1), kind="stable")
    coarse = coarse[order]
    brightness, lengths = coarse.mean(axis=1), (coarse**2).sum(axis=1)
    for start in range(0, len(order), _BLOCK):
        stop = min(start + _BLOCK, len(order))
        reach = int(np.searchsorted(brightness, brightness[stop - 1] + _COARSE_LIMIT, side="right"))
        squares = (
            lengths[start:stop, None] + lengths[start:reach] - 2 * coarse[start:stop] @ coarse[start:reach].T
        )
        for row, distances in enumerate(squares):
            near = row + 1 + np.flatnonzero(distances[row + 1 :] < (_COARSE_LIMIT * _COARSE_SIDE) ** 2)
            for column in near[np.argsort(distances[near])[:_CANDIDATES]]:
                one, other = sorted((int(order[start + row]), int(order[start + column])))
                if _is_copy(prints[one], prints[other]):
                    yield one, other
