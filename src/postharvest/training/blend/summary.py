"""The report's account of a blend: what each kind of member scores alone, and how much it counts."""

import numpy as np
import pandas as pd

from postharvest.language import tr
from postharvest.model.arrays import Array
from postharvest.reports.page import Block, Section, Table
from postharvest.training.blend.stack import Stack
from postharvest.training.blend.tuning import Tuning
from postharvest.training.loop.curves import learning_curves
from postharvest.training.mixing import error, fit_weights, mix
from postharvest.training.samples import PhotoSamples


def _score(output: Array, y: Array) -> float:
    return error(output, y) if output.shape[1] == 1 else 1 - error(output, y)


def _influence(opinions: Array, weights: Array) -> Array:
    """Each opinion's share of the mix. Class scores differ in scale, so their spread counts too."""
    if opinions.shape[2] > 1:
        weights = weights * opinions.std(2).mean(0)
    return np.asarray(weights / (weights.sum() or 1))


def blend_sections(
    samples: PhotoSamples, stack: Stack, tuning: Tuning | None, held_out: Array
) -> list[Section]:
    rows = np.flatnonzero(np.isfinite(held_out[:, 0]))
    y, names = samples.y[rows], np.array(stack.members.names)
    shares = _influence(stack.opinions, stack.weights)
    lines = []
    if tuning and tuning.network:
        rest, share = _influence(np.stack([stack.held_out, tuning.alone], 1)[rows], tuning.weights)
        shares = shares * rest
        lines.append((tr("The tuned network"), _score(tuning.alone[rows], y), share))
    for name in dict.fromkeys(stack.members.names):
        family = stack.opinions[:, names == name]
        alone = mix(family[rows], fit_weights(family, samples.y, samples.groups))
        lines.append((tr(name), _score(alone, y), shares[names == name].sum()))
    lines.append((tr("The blend"), _score(held_out[rows], y), 1.0))
    score = tr("Accuracy alone") if samples.target.classes else tr("Mean absolute error alone")
    table = pd.DataFrame(
        [(name, value, f"{share:.0%}") for name, value, share in lines],
        columns=[tr("Member"), score, tr("Share of the blend")],
    )
    caption = tr(
        "On {rows} rows of {groups} held-out groups. Every member also reads the --use columns.",
        rows=len(rows),
        groups=len(np.unique(samples.groups[rows])),
    )
    blocks: list[Block] = [Table(table, caption)]
    if tuning is None:
        return [Section(tr("What is in the blend"), blocks)]
    gain = f"{max(tuning.gain, 0):.1%}"
    if tuning.network is None:
        blocks.append(
            tr(
                "A trial of tuning the network cut the held-out loss by only {gain}, so it was left out.",
                gain=gain,
            )
        )
        return [Section(tr("What is in the blend"), blocks)]
    blocks.append(
        tr(
            "Tuning the network cut the held-out loss by {gain}. After it was scored, it went on to learn "
            "from every row.",
            gain=gain,
        )
    )
    longest = dict(list(tuning.histories.items())[-2:])
    return [Section(tr("What is in the blend"), blocks), learning_curves(longest)]
