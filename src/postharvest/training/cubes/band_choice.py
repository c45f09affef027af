"""Choose the few bands that best tell the classes apart."""

import numpy as np

from postharvest.features.bands import Bands
from postharvest.jobs.cubes.settings import Legend
from postharvest.model.arrays import Array
from postharvest.training.cubes.kernel_ridge import covariance, spread_of, within_classes

FILTER_WIDTH_NM = 10.0
"""Two filters closer than this would see much the same light."""
_SWAP_ROUNDS = 2


def _left_over(matrix: Array, chosen: list[int]) -> Array:
    """Each band's variance that the chosen bands do not explain."""
    explained = matrix[chosen] * np.linalg.solve(matrix[np.ix_(chosen, chosen)], matrix[chosen])
    return np.asarray(np.maximum(np.diag(matrix) - explained.sum(axis=0), 1e-12))


def choose_bands(spectra: Array, y: Array, legend: Legend, bands: Bands, count: int) -> Array:
    """Add the band that lowers Wilks' lambda most, then let each be swapped for a better one."""
    on_fruit = y != legend.background
    if len(set(y[on_fruit])) > 1:  # any band tells fruit from backdrop
        spectra, y = spectra[on_fruit], y[on_fruit]
    scaled = spectra / spread_of(spectra)
    floor = 1e-5 * np.eye(len(bands))
    total, within = covariance(scaled) + floor, within_classes(scaled, y) + floor
    apart = np.abs(bands.axis()[:, None] - bands.axis()) >= (FILTER_WIDTH_NM if bands.wavelengths else 1)

    def best_beside(others: list[int]) -> int:
        gain = _left_over(total, others) / _left_over(within, others)
        gain[~apart[others].all(axis=0)] *= 1e-6  # only if no other is left
        gain[others] = 0
        return int(gain.argmax())

    chosen: list[int] = []
    for _ in range(count):
        chosen.append(best_beside(chosen))
    for _ in range(_SWAP_ROUNDS * count):
        chosen = [*chosen[1:], best_beside(chosen[1:])]
    return np.array(sorted(chosen, key=lambda band: bands.axis()[band]))
