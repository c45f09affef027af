"""Kernel ridge regression on what the photos show and on the sheet's columns."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

MOST_CENTRES = 4000
"""Training rows kept in the model. With more rows than this, all are still fitted, through these."""
_MOST_DIRECTIONS = 256
_LARGEST_SCORE = 6.0  # in deviations; keeps one wild feature from deciding a distance
_LEAST_VIEW_NOISE = 0.3  # of the mean, added in every direction, since few rows estimate it poorly
_ROWS_PER_BLOCK = 2048


class Kernel(NamedTuple):
    """exp(-sum of rate x squared distance), over spaces in which two rows are 1 apart on average."""

    rates: Mapping[str, float]
    ridge: float


class Space(nn.Module):
    """Puts rows of [views, features] where distances mean something. Everything is learned from `rows`."""

    centre: Tensor
    scale: Tensor
    directions: Tensor

    def __init__(self, rows: Tensor, weights: Tensor | None = None, agreed: bool = False) -> None:
        """With `agreed`, keep what the views have in common, and mute the ways in which they differ.

        A scar or a highlight is on one side of a leaf; its moisture and its stage are on both.
        """
        super().__init__()
        spread = rows.std(0, correction=0)
        # A feature that never varied must not count when it does.
        varies = spread > 1e-5 * rows.abs().mean(0)
        self.register_buffer("centre", rows.mean(0))
        self.register_buffer("scale", torch.where(varies, 1 / spread, 0))
        scores = self._scores(rows).double()
        views, width = scores.shape[1:]
        directions = torch.diag(torch.ones(width) if weights is None else weights).double()
        if views == 2 and agreed:
            noise, axes = _principal_axes((scores[:, 0] - scores[:, 1]) @ directions)
            muted = axes / (noise + _LEAST_VIEW_NOISE * noise.mean() + 1e-9).sqrt()
            directions = (directions @ muted).repeat(2, 1)
        elif views == 2:
            directions = torch.kron(torch.tensor([[1, 0.5], [1, -0.5]]).double(), directions)
        variances, axes = _principal_axes(scores.flatten(1) @ directions)
        kept = slice(-_MOST_DIRECTIONS, None)
        directions = directions @ axes[:, kept] / (2 * variances[kept].sum() + 1e-9).sqrt()
        self.register_buffer("directions", directions.float())

    def _scores(self, rows: Tensor) -> Tensor:
        return ((rows - self.centre) * self.scale).clamp(-_LARGEST_SCORE, _LARGEST_SCORE)

    def forward(self, rows: Tensor) -> Tensor:
        return self._scores(rows).flatten(1) @ self.directions


def _principal_axes(centred: Tensor) -> tuple[Tensor, Tensor]:
    variances, axes = torch.linalg.eigh(centred.T @ centred / len(centred))
    return variances.clamp(min=0), axes


class _Centres(nn.Module):
    points: Tensor
    lengths: Tensor

    def __init__(self, space: Space, rows: Tensor) -> None:
        super().__init__()
        self.space = space
        # Stored as they are used: onnxruntime would keep a copy for each step until the graph has loaded.
        self.register_buffer("points", space(rows).T.contiguous())
        self.register_buffer("lengths", self.points.double().square().sum(0))

    def forward(self, rows: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        """Squared distances, [rows, centres]."""
        points, centres = self.space(rows).to(dtype), self.points.to(dtype)
        lengths = (points * points).sum(1, keepdim=True) + self.lengths.to(dtype)
        return torch.addmm(lengths, points, centres, alpha=-2)


class KernelRidges(nn.Module):
    """Several kernel ridge regressions that share their spaces and centres."""

    mean: Tensor
    weights: Tensor

    def __init__(
        self,
        kernels: Sequence[Kernel],
        spaces: Mapping[str, Space],
        rows: Mapping[str, Tensor],
        targets: Tensor,
    ) -> None:
        """Fit `targets` [rows, outputs]. `rows` holds the input of each space."""
        super().__init__()
        self.kernels = list(kernels)
        centres = torch.linspace(0, len(targets) - 1, min(len(targets), MOST_CENTRES)).round().long()
        self.centres = nn.ModuleDict(
            {name: _Centres(space, rows[name][centres]) for name, space in spaces.items()}
        )
        self.register_buffer("mean", targets.mean(0))
        distances = self._distances({name: part[centres] for name, part in rows.items()})
        weights = []
        for kernel in self.kernels:
            similarity = _similarity(kernel, distances)
            if len(centres) < len(targets):
                weights.append(self._through_centres(kernel, similarity, rows, targets - self.mean))
            else:
                similarity.diagonal().add_(kernel.ridge)
                weights.append(torch.cholesky_solve(targets - self.mean, torch.linalg.cholesky(similarity)))
        self.register_buffer("weights", torch.stack(weights))

    def _distances(self, rows: Mapping[str, Tensor], dtype: torch.dtype = torch.float32) -> dict[str, Tensor]:
        return {name: centres(rows[name], dtype) for name, centres in self.centres.items()}

    def _through_centres(
        self, kernel: Kernel, among: Tensor, rows: Mapping[str, Tensor], targets: Tensor
    ) -> Tensor:
        """The Nyström solution, a block of rows at a time so that memory does not grow with the sheet."""
        among.diagonal().add_(1e-3)  # centres that are nearly alike would make it singular
        left = kernel.ridge * among.double()
        right = torch.zeros(len(among), targets.shape[1], dtype=torch.float64)
        for block in torch.arange(len(targets)).split(_ROWS_PER_BLOCK):
            distances = {
                name: self.centres[name](rows[name][block]) for name in kernel.rates if name in self.centres
            }
            similarity = _similarity(kernel, distances).double()
            left.addmm_(similarity.T, similarity)
            right.addmm_(similarity.T, targets[block].double())
        return torch.cholesky_solve(right, torch.linalg.cholesky(left)).float()

    def forward(self, rows: Mapping[str, Tensor]) -> Tensor:
        """[rows, kernels, outputs]"""
        # Each fit is a sum of thousands of large terms that nearly cancel, which float32 would get wrong.
        distances, weights = self._distances(rows, torch.float64), self.weights.double()
        fits = [_similarity(kernel, distances) @ weights[index] for index, kernel in enumerate(self.kernels)]
        return torch.stack(fits, 1).float() + self.mean


def _similarity(kernel: Kernel, distances: Mapping[str, Tensor]) -> Tensor:
    first, *others = [(distances[name], rate) for name, rate in kernel.rates.items() if name in distances]
    total = first[0] * -first[1]
    for distance, rate in others:
        total = torch.add(total, distance, alpha=-rate)
    # Without a floor, far rows give denormal numbers, which are very slow to compute with.
    return total.clamp(min=-20).exp()
