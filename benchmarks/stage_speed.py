"""A 1920x1080 JPEG to a TCSRNet stage, and the memory of `predict` as the frames grow to 20,000.

Run `python -m benchmarks.stage_speed [speed|memory] [MODEL]`. The frames are simulated. Without a model file,
a TCSRNet is trained for one epoch, since neither figure depends on its weights.
`memory` takes any stage model.
"""

import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import postharvest
from benchmarks.common import best_times, show
from postharvest.jobs.stage import StageReader
from postharvest.parallel import cores
from postharvest.simulation.frames import draw_frame, simulate

FRAMES = 32
FULL_HD, SMALL = (1920, 1080), (320, 240)
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
# A child's peak starts from its parent's size on Linux, so a small process stands between.
PEAK_OF = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def write_frames(folder, count, size=FULL_HD):
    paths = [folder / f"frame{index}.jpg" for index in range(count)]
    for index, path in enumerate(paths):
        frame = draw_frame(min(1, 2.5 * index / count), index / count, seed=index, size=size)
        Image.fromarray(frame).save(path, quality=85)
    return paths


def with_pillow(path):
    image = Image.open(path).convert("RGB").resize((224, 224), Image.Resampling.BILINEAR)
    return np.ascontiguousarray(((np.asarray(image, np.float32) / 255 - MEAN) / STD).transpose(2, 0, 1)[None])


def speed(model_path, folder):
    import onnxruntime
    import torch

    from postharvest.networks import TCSRNet

    paths = write_frames(folder, 8) * (FRAMES // 8)
    network, plain = TCSRNet().eval(), io.BytesIO()
    torch.onnx.export(network, (torch.zeros(1, 3, 224, 224),), plain, input_names=["x"], dynamo=False)
    torch.set_num_threads(cores())
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = cores()
    session = onnxruntime.InferenceSession(plain.getvalue(), settings)
    model = postharvest.load(model_path)
    reader = StageReader(model.file)
    sheet = pd.DataFrame({"cure": "a", "hour": range(FRAMES), "photo": list(map(str, paths))})

    @torch.inference_mode()
    def eager():
        return [network(torch.from_numpy(with_pillow(path))).argmax() for path in paths]

    def one_at_a_time():
        state = None
        for hour, path in enumerate(paths):
            state = reader.read([path], hour, state).state

    times = best_times(
        {
            "Pillow + eager PyTorch": eager,
            "Pillow + plain ONNX": lambda: [session.run(None, {"x": with_pillow(path)}) for path in paths],
            "postharvest, one frame at a time": one_at_a_time,
            "postharvest predict": lambda: model.predict(sheet, group="cure", time="hour"),
        }
    )
    eager_time, onnx_time = list(times.values())[:2]
    show(
        f"1080p JPEGs of {np.mean([path.stat().st_size for path in paths]) / 1e3:.0f} kB, {cores()} cores",
        [
            {
                "": name,
                "ms a frame": 1e3 * took / FRAMES,
                "x eager": eager_time / took,
                "x ONNX": onnx_time / took,
            }
            for name, took in times.items()
        ],
    )


def peak_megabytes(model_path, folder, size, count):
    """Each cure has 2,000 frames, which are links to ten pictures."""
    folder.mkdir()
    originals, index = write_frames(folder, 10, size), np.arange(count)
    for row in index:
        os.link(originals[row % 2000 // 200], folder / f"{row}.jpg")
    sheet = {"cure": index // 2000, "hour": index % 2000 / 12, "photo": [f"{row}.jpg" for row in index]}
    pd.DataFrame(sheet).to_csv(folder / "frames.csv", index=False)
    command = [sys.executable, "-m", "postharvest", "predict", model_path, folder / "frames.csv"]
    command += ["--group", "cure", "--time", "hour", "-o", folder / "out.csv"]
    run = subprocess.run([sys.executable, "-c", PEAK_OF, *command], check=True, stdout=subprocess.PIPE)
    return int(run.stdout) * 1024 / 1e6


def memory(model_path, folder, runs=((FULL_HD, 200), (SMALL, 500), (SMALL, 20000))):
    rows = [
        {
            "size": size,
            "frames": count,
            "peak MB": peak_megabytes(model_path, folder / str(count), size, count),
        }
        for size, count in runs
    ]
    show("Peak memory of `postharvest predict`, tracking included (Linux)", rows)


def main(part="speed", model_path=None):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if model_path is None:
            sheet, model_path = simulate(folder / "cures", cures=3, minutes=240), folder / "tcsrnet.phm"
            columns = {"target": "stage", "group": "cure", "time": "hour"}
            postharvest.train("stage", sheet, **columns, method="tcsrnet", epochs=1, scoring_folds=1).save(
                model_path
            )
        {"speed": speed, "memory": memory}[part](model_path, folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
