"""Two 3120x2080 JPEGs to a CADFFNet-18 reading, against Pillow with eager PyTorch and with a plain export.

Usage: python -m benchmarks.cadffnet_reading FOLDER
The first run briefly trains a full-size model on a tenth of the avocado rows, and keeps it in the folder.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import torch

import postharvest
from benchmarks.cadffnet_avocado import COLUMNS
from benchmarks.cadffnet_epoch import LEAVES, plain_load
from benchmarks.common import DATA, best_times, show
from postharvest.files.photos import decode_photo
from postharvest.files.sheets import read_sheet
from postharvest.networks import CADFFNet
from postharvest.training.loop import export_onnx

PAIR = LEAVES[:2]


def models(folder):
    """The same weights as `train` saves them by default, and with --no-int8."""
    paths = {folder / "default.phm": True, folder / "no-int8.phm": False}
    for path, int8 in paths.items():
        if not path.exists():
            sheet = read_sheet(DATA / "avocado" / "train.csv")
            options = COLUMNS | {"method": "cadffnet", "epochs": 1, "int8": int8, "work_dir": folder / "work"}
            postharvest.train("moisture", sheet.take(np.arange(0, len(sheet), 10)), **options).save(path)
    return list(paths)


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
    row = pd.DataFrame({"front": [str(PAIR[0])], "back": [str(PAIR[1])], "storage": ["T20"]})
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
