"""The fitted parts as one module, which is exported as the model's last graph."""

import numpy as np
import torch
from sklearn.linear_model import Ridge
from torch import Tensor, nn

from postharvest.model.arrays import Array
from postharvest.training.blend.backbone import Describer
from postharvest.training.blend.stack import Stack
from postharvest.training.blend.tuning import Tuning
from postharvest.training.samples import PhotoSamples

_TYPICAL_ROWS = 64
_HEAT_RIDGE = 0.1  # per row; a looser fit leans on channels that cancel each other, and its maps are noise


class _LinearHeat(nn.Module):
    """Kernels have no map of their own. This is the map of the linear reading that is nearest to theirs."""

    weights: Tensor
    typical: Tensor

    def __init__(self, describer: Describer, described: Array, outputs: Array, pixels: Array) -> None:
        super().__init__()
        means = described[..., -describer.deepest :]
        if outputs.shape[1] > 1:
            outputs = np.eye(outputs.shape[1])[outputs.argmax(1)]
        centred = (means - means.mean(0)).mean(1).astype(np.float64)
        spread = centred.std(0) + 1e-6
        ridge = Ridge(_HEAT_RIDGE * len(means)).fit(centred / spread, outputs)
        weights = ridge.coef_.reshape(outputs.shape[1], -1) / spread
        self.register_buffer("weights", torch.as_tensor(weights, dtype=torch.float32))
        # Place by place, or the frame's edges, which look odd to any network, would seem to be evidence.
        shown = torch.as_tensor(
            np.random.default_rng(0).choice(pixels, min(len(pixels), _TYPICAL_ROWS), False)
        )
        with torch.no_grad():
            sums = [describer.describe(batch)[1].sum(0) for batch in shown.split(4)]
        self.register_buffer("typical", torch.stack(sums).sum(0) / len(shown))

    def forward(self, maps: Tensor, chosen: Tensor) -> Tensor:
        return ((maps - self.typical) * self.weights[chosen][:, None, :, None, None]).sum(2)


class Blend(nn.Module):
    """Gives `output`; with a network, `embedding` and `heat`; and for ordered stages, `look`."""

    weights: Tensor

    def __init__(
        self,
        stack: Stack,
        samples: PhotoSamples,
        describer: Describer | None,
        described: Array | None,
        tuning: Tuning | None,
    ) -> None:
        super().__init__()
        self.members, self.views, self.describer = stack.members, len(samples.views), describer
        self.gives_look = stack.looks is not None
        self.tuned = tuning.network if tuning else None
        self.shares: list[float] = tuning.weights.tolist() if tuning else []
        self.register_buffer("weights", torch.as_tensor(stack.weights[:, None], dtype=torch.float32))
        if describer is not None and described is not None and self.tuned is None:
            assert samples.pixels is not None
            self.heat = _LinearHeat(describer, described, stack.held_out, samples.pixels)

    def forward(
        self, features: Tensor, columns: Tensor, trees: Tensor, clock: Tensor, pixels: Tensor | None = None
    ) -> dict[str, Tensor]:
        features, described = features.unflatten(1, (self.views, -1)), None
        if self.describer is not None and pixels is not None:
            described, maps = self.describer.describe(pixels)
        output = (self.members(features, columns, described, trees, clock) * self.weights).sum(1)
        look = {"look": self.members.look(features, columns, described)} if self.gives_look else {}
        if described is None:
            return {"output": output, **look}
        if self.tuned is None:
            heat = self.heat(maps, output.argmax(1))
        else:
            tuned, _, heat = self.tuned(pixels, columns)
            output = self.shares[0] * output + self.shares[1] * tuned
        return {"output": output, "embedding": described.flatten(1), "heat": heat, **look}
