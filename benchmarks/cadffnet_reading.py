"""Two 3120x2080 JPEGs to a CADFFNet-18 reading, against Pillow with eager PyTorch and with a plain export.

Usage: python -m benchmarks.cadffnet_reading FOLDER
The first run trains a full-size model for an epoch on a few simulated leaves, since the time does not depend
on its weights, and keeps it in the folder.
"""

import sys
from functools import partial
from pathlib import Path

import onnxruntime
import pandas as pd
import torch

import postharvest
from benchmarks.cadffnet_epoch import LEAVES, plain_load
from benchmarks.common import best_times, show
from postharvest.files.photos import decode_photo
from postharvest.files.sheets import read_sheet
from postharvest.jobs.photo_model import read_rows
from postharvest.model.file import ModelFile
from postharvest.networks import CADFFNet
from postharvest.simulation.leaves import simulate
from postharvest.training.loop import export_onnx
from postharvest.training.loop.int8 import to_int8

PAIR = LEAVES[:2]


def models(folder):
    """The same weights with 8-bit layers from 128 channels up, as `train` tries first, and with --no-int8."""
    small, full = folder / "int8.phm", folder / "no-int8.phm"
    if not small.exists():
        sheet = simulate(folder / "leaves", 0, batches=5, leaves=4)
        columns = {"target": "moisture", "group": "batch", "use": "position"}
        model = postharvest.train(
            "moisture", sheet, **columns, method="cadffnet", epochs=1, scoring_folds=1, int8=False
        )
        model.save(full)
        feed = read_rows(model.file, read_sheet(sheet).take([0, 1]), keep=["pixels", "columns"]).kept
        graphs = {"network_0": to_int8(model.file.graphs["network_0"], [feed], 128)}
        ModelFile(model.file.manifest, graphs, model.file.arrays).save(small)
    return small, full


def main(folder):
    paths = models(folder)
    network = CADFFNet().eval()
    example = plain_load(PAIR[0])[None].numpy()
    options = onnxruntime.SessionOptions()
    # Threads that spin on after a run would slow whichever contender comes next.
    options.add_session_config_entry("session.force_spinning_stop", "1")

    class Pair(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.network = network

        def forward(self, front, back):
            return self.network(front, back)

    graph = export_onnx(Pair(), {"front": example, "back": example}, ["output"])
    session = onnxruntime.InferenceSession(graph, options)

    @torch.inference_mode()
    def eager():
        return network(*(plain_load(path)[None] for path in PAIR))

    def exported():
        return session.run(
            None, {v: plain_load(p)[None].numpy() for v, p in zip(("front", "back"), PAIR, strict=True)}
        )

    contenders = {"Pillow + eager PyTorch": eager, "Pillow + plain ONNX export": exported}
    row = pd.DataFrame({"front": [str(PAIR[0])], "back": [str(PAIR[1])], "position": ["middle"]})
    for path in paths:
        model = postharvest.load(path)
        contenders[f"ours: {path.stem}, {model.file.size() / 1e6:.0f} MB"] = partial(model.predict, row)
    contenders["floor: one JPEG at reduced size"] = partial(decode_photo, PAIR[0], shortest=224)
    times = best_times(contenders, rounds=12)
    eager_seconds, exported_seconds, *_ = times.values()
    rows = [
        {"path": name, "ms": 1000 * t, "x eager": eager_seconds / t, "x plain ONNX": exported_seconds / t}
        for name, t in times.items()
    ]
    show("Two JPEGs to a reading (ours includes the interval, flags and result table)", rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
