"""Simulated cigar leaves, sampled and weighed through an air cure. Every figure here is an assumption."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from postharvest.errors import InputError
from postharvest.files.atomic import replacing
from postharvest.files.results import write_table
from postharvest.parallel import spread
from postharvest.simulation.leaf_picture import Leaf, draw_leaf

PERIODS = ("wilting", "yellowing", "browning", "fixing", "stem drying")
PERIOD_DAYS = ((2, 4), (3, 6), (5, 8), (5, 8), (5, 10))
MOISTURE = (88, 80, 70, 45, 25, 13)  # % wet basis, at the start of each period and the end of the last
# Position on the stalk: pace of the cure, size, and grams of dry matter.
POSITIONS = {"lower": (1.08, 0.95, 6.0), "middle": (1.0, 1.0, 8.0), "upper": (0.92, 0.88, 9.0)}


class _Sample(NamedTuple):
    row: dict[str, object]
    leaf: Leaf
    light: tuple[float, float, float]


def simulate(folder: Path, seed: int = 0, *, batches: int = 8, leaves: int = 30, height: int = 384) -> Path:
    """Cigar leaves photographed from both sides as they air-cure, with their weights and moisture.

    Writes `photos/` and `leaves.csv`. Batches differ in pace, colour and light, and leaves within a batch.

    Parameters
    ----------
    batches
        How many cures, each of about four weeks.
    leaves
        How many leaves are sampled from each batch.
    height
        A photo's height in pixels.
    """
    if batches < 1 or leaves < 1 or not 96 <= height <= 4096:
        raise InputError("--batches and --leaves must be 1 or more, and --height from 96 to 4096.")
    samples = [sample for batch in range(1, batches + 1) for sample in _sample_batch(seed, batch, leaves)]
    rows = list(spread(partial(_photograph, folder=folder, height=height), samples, "Drawing leaves"))
    write_table(pd.DataFrame(rows), folder / "leaves.csv")
    return folder / "leaves.csv"


def _sample_batch(seed: int, batch: int, leaves: int) -> list[_Sample]:
    rng = np.random.default_rng([seed, batch])
    ends = np.cumsum([0, *(rng.uniform(*days) for days in PERIOD_DAYS)])
    wetness, colour_lead = rng.normal(0, 1.2), rng.normal(0, 0.1)
    lamp = rng.normal(1, 0.025) * rng.normal(1, 0.012, 3)
    cure, samples = f"S{seed}B{batch:02d}", []
    for index, day in enumerate(np.rint(np.linspace(0, ends[-1], leaves))):
        position = list(POSITIONS)[index % len(POSITIONS)]
        pace, size, dry_matter = POSITIONS[position]
        progress = float(np.interp(day * pace * rng.lognormal(0, 0.08), ends, range(len(ends))))
        moisture = np.interp(progress, range(len(MOISTURE)), MOISTURE) + wetness + rng.normal(0, 1.2)
        size *= rng.uniform(0.92, 1.05)
        tare, solids = round(rng.uniform(11, 14), 2), dry_matter * size**2 * rng.lognormal(0, 0.08)
        dry, fresh = round(tare + solids, 2), round(tare + solids / (1 - moisture / 100), 2)
        name = f"photos/{cure}_{index + 1:03d}"
        row = {
            "batch": cure,
            "day": int(day),
            "period": PERIODS[int(np.clip(progress + rng.normal(0, 0.12), 0, 4))],  # as judged by eye
            "position": position,
            "front": f"{name}_front.jpg",
            "back": f"{name}_back.jpg",
            "moisture": round(100 * (fresh - dry) / (fresh - tare), 2),
            "fresh_g": fresh,
            "dry_g": dry,
            "tare_g": tare,
            "simulated": "yes",
        }
        # Colour follows the cure's chemistry and shape follows its water, so neither gives moisture exactly.
        colouring = np.clip(progress + colour_lead + rng.normal(0, 0.14), 0, 5)
        dryness = np.clip((MOISTURE[0] - moisture) / (MOISTURE[0] - MOISTURE[-1]) + rng.normal(0, 0.05), 0, 1)
        leaf = Leaf(float(colouring), float(dryness), size, int(rng.integers(2**31)))
        red, green, blue = lamp * rng.normal(1, 0.01)
        samples.append(_Sample(row, leaf, (red, green, blue)))
    return samples


def _photograph(sample: _Sample, folder: Path, height: int) -> dict[str, object]:
    for side in ("front", "back"):
        photo, _ = draw_leaf(sample.leaf, back=side == "back", light=sample.light, height=height)
        with replacing(folder / str(sample.row[side])) as draft:
            Image.fromarray(photo).save(draft, quality=90)
    return sample.row
