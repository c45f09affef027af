"""What a mask says of its pixels, its blocks and its fruit."""

import hashlib

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from postharvest.files.masks import NO_VALUE
from postharvest.jobs.cubes.maps import nearest
from postharvest.jobs.cubes.settings import UNLABELLED, Blocks, Legend
from postharvest.model.arrays import Array

LEAST_LABELLED = 0.25
_AREAS_ALONG, _LEAST_AREA_SIDE = 8, 16


def mask_classes(values: Array, legend: Legend) -> Array:
    """Each pixel's class. A value that training never saw gets the index after the last class."""
    classes = np.full(values.shape, len(legend.classes), np.int8)
    for value, index in (legend.values | {NO_VALUE: UNLABELLED}).items():
        classes[values == value] = index
    return classes


def mask_digest(classes: Array) -> str:
    return hashlib.sha256(classes.tobytes()).hexdigest()[:16]


def mask_verdict(classes: Array, legend: Legend) -> int:
    """The commonest affected class if there is any, else the commonest class of the fruit."""
    counts = np.bincount(classes[classes >= 0], minlength=len(legend.classes))[: len(legend.verdicts)]
    if counts[legend.affected].any():
        return legend.affected[counts[legend.affected].argmax()]
    return int(counts.argmax()) if counts.any() else UNLABELLED


def block_shares(layer: Array, blocks: Blocks) -> Array:
    """The share of each block of the resized cube in which a boolean layer is true."""
    square = nearest(layer, (blocks.resize, blocks.resize))
    windows = sliding_window_view(square, (blocks.side, blocks.side))[:: blocks.stride, :: blocks.stride]
    return np.asarray(windows.mean(axis=(2, 3)))


def block_classes(classes: Array, legend: Legend, blocks: Blocks) -> Array:
    """The paper's rules, on the labelled pixels of each block: rot first, then background, else healthy."""
    square = nearest(classes, (blocks.resize, blocks.resize))
    shares = np.stack(
        [block_shares(square == index, blocks) for index in range(len(legend.classes))], axis=-1
    )
    labelled = shares.sum(axis=-1)
    shares /= np.maximum(labelled, 1e-9)[..., None]
    labels = shares[..., : len(legend.verdicts)].argmax(axis=-1)
    if legend.healthy is not None:
        labels[:] = legend.healthy
    if legend.has_background:
        labels[shares[..., -1] > blocks.background_share] = legend.background
    if legend.affected:
        affected = shares[..., legend.affected]
        worst = np.array(legend.affected)[affected.argmax(axis=-1)]
        labels = np.where(affected.sum(axis=-1) > blocks.rot_share, worst, labels)
    return np.where(labelled >= LEAST_LABELLED, labels, UNLABELLED)


def area_of(rows: Array, columns: Array, shape: tuple[int, ...]) -> Array:
    """Which square of a grid each place lies in. Squares stand in for fruit where there is only a scene."""
    side = max(max(shape) // _AREAS_ALONG, min(_LEAST_AREA_SIDE, max(shape) // 3), 1)
    return np.asarray(rows // side * -(-shape[1] // side) + columns // side)
