"""Run the baseline that every score is shown beside: the time and `--use` columns, with no camera."""

import numpy as np

from postharvest.files.sheets import Sheet
from postharvest.language import phrase
from postharvest.model.arrays import Array
from postharvest.model.columns import encode_columns, read_clock
from postharvest.model.file import ModelFile
from postharvest.model.manifest import Manifest


def clock_name(manifest: Manifest) -> str:
    """What reports call the baseline, as a template for `tr`."""
    if manifest.time:
        return phrase("the clock alone")
    return phrase("the sheet's columns alone") if manifest.inputs else phrase("a constant guess")


def clock_inputs(sheet: Sheet, manifest: Manifest) -> Array:
    columns, _ = encode_columns(sheet, manifest.inputs)
    times = read_clock(sheet, manifest.time, manifest.group) if manifest.time else np.zeros(len(sheet))
    return np.column_stack([columns, times]).astype(np.float32)


def run_clock(file: ModelFile, sheet: Sheet, target: int = 0) -> dict[str, Array]:
    """The baseline's numbers or class indices, as an `Outcome`'s baselines; none if the sheet has no time."""
    manifest = file.manifest
    if manifest.time and not sheet.has(manifest.time):
        return {}
    output = file.run(f"clock_{target}", {"inputs": clock_inputs(sheet, manifest)})["output"]
    return {clock_name(manifest): output.argmax(axis=1) if manifest.targets[target].classes else output[:, 0]}
