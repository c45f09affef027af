"""Held-out residuals of ridge regression with a bias, in closed form, for many penalties at once."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv

from postharvest.model.arrays import Array

_NEGLIGIBLE = 1e-14  # of the largest eigenvalue


class Spectrum(NamedTuple):
    """The eigenvectors [rows, rank] and eigenvalues of a centred kernel matrix."""

    vectors: Array
    values: Array


def eigenpairs(matrix: Array, negligible: float = _NEGLIGIBLE) -> Spectrum:
    values, vectors = np.linalg.eigh(matrix)
    first = np.searchsorted(values, max(negligible * values[-1], 1e-12))
    return Spectrum(vectors[:, first:], values[first:])


def feature_spectrum(features: Array) -> tuple[Spectrum, Array]:
    """The spectrum of explicit features, and the matrix that takes centred features to its vectors."""
    centred = features - features.mean(axis=0)
    directions, values = eigenpairs(centred.T @ centred, 1e-12)
    to_vectors = directions / np.sqrt(values)
    return Spectrum(centred @ to_vectors, values), to_vectors


def group_rows(groups: Array | None) -> list[Array] | None:
    """The rows of each group; None where every row stands alone."""
    if groups is None:
        return None
    _, index, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise ValueError("Holding out whole groups needs at least 2 groups, but all rows are in one.")
    return None if sizes.max() == 1 else np.split(np.argsort(index, kind="stable"), np.cumsum(sizes)[:-1])


def held_out_residuals(spectrum: Spectrum, y: Array, ridges: Array, groups: list[Array] | None) -> Array:
    """[ridges, rows, targets]: what refitting without each row's group would leave of `y` [rows, targets].

    With H the hat matrix and e the ordinary residuals, a group's are (I - H_gg)^-1 e_g.
    """
    count = len(y)
    vectors = np.column_stack([np.full(count, count**-0.5), spectrum.vectors])
    kept = np.column_stack([np.ones(len(ridges)), spectrum.values / (spectrum.values + ridges[:, None])])
    centred = y - y.mean(axis=0)
    fitted = np.tensordot(vectors, kept[:, :, None] * (vectors.T @ centred), (1, 1))
    residuals = np.ascontiguousarray(centred - fitted.transpose(1, 0, 2))
    if groups is None:
        return np.asarray(residuals / np.maximum(1 - kept @ (vectors**2).T, 1e-300)[:, :, None])
    for rows in groups:
        part = vectors[rows]
        overlap = part.T @ part if len(rows) > part.shape[1] else None
        for path, shares in zip(residuals, kept, strict=True):
            if overlap is None:
                scaled = part * np.sqrt(shares)
                path[rows] = _solve_complement(1.0, scaled @ scaled.T, path[rows])
            else:  # Woodbury's identity gives the smaller system
                path[rows] += part @ _solve_complement(1 / shares, overlap, part.T @ path[rows])
    return residuals


def _solve_complement(diagonal: Array | float, matrix: Array, right: Array) -> Array:
    """Solve (diagonal - matrix) x = right. A penalty too small to compute with gets NaN, and so loses."""
    system = -matrix
    system.flat[:: len(system) + 1] += diagonal
    _, solution, failed = dposv(system.T, right, overwrite_a=True)
    return np.full_like(right, np.nan) if failed else np.asarray(solution)


def mean_squares(residuals: Array) -> Array:
    """[ridges, targets], infinite where a penalty could not be scored."""
    return np.asarray(np.nan_to_num((residuals**2).mean(axis=1), nan=np.inf, posinf=np.inf))
