"""Every command and Python call, on one input and on many, small and large, all simulated with fresh seeds.

python -m benchmarks.interfaces FOLDER prepare      makes the inputs and models (some minutes)
python -m benchmarks.interfaces FOLDER PART...      times cold, commands, calls, cores or growth
"""

import os
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import psutil
from PIL import Image

import postharvest
from benchmarks.common import Cost, best_times, run_command, show
from postharvest.files.photos import read_photo

SETUP = {
    "leaves": "simulate leaves -o leaves --seed 71 --batches 4 --leaves 15",
    "small": "simulate leaves -o small --seed 72 --batches 4 --leaves 25",
    "frames": "simulate frames -o frames --seed 73 --cures 3 --minutes 180",
    "fruit": "simulate fruit -o fruit --seed 74 --fruit 6",
    "cures": "simulate cures -o cures --seed 75 --cures 6",
    "stack.phm": "train moisture leaves/leaves.csv --target moisture --group batch "
    "--method stacking -o stack.phm",
    "blend.phm": "train moisture leaves/leaves.csv --target moisture --group batch "
    "--effort quick -o blend.phm",
    "stage.phm": "train stage frames/frames.csv --target stage --group cure --time hour "
    "--effort quick -o stage.phm",
    "rot.phm": "train rot fruit/fruit.csv --target mask --group fruit -o rot.phm",
    "schedule.phm": "train schedule cures/cures.csv "
    "--target switch=switch_hour,dry=dry_offset,wet=wet_offset "
    "--group cure --time hour --use hour,stage,stage_hours --sensor image=yellow_share "
    "--sensor moisture=weight_loss,stem_moisture -o schedule.phm",
}
COMMANDS = [
    "info stack.phm",
    "sheet small -o drafted.csv --overwrite",
    "check small/leaves.csv --target moisture --group batch -o check.html",
    "features small -o features.csv",
    "features large -o features.csv",
    "predict stack.phm small/leaves.csv -o out.xlsx",
    "predict blend.phm large/leaves.csv -o out.csv",
    "predict stage.phm frames/frames.csv -o out.csv",
    "predict rot.phm fruit/fruit.csv -o out.csv",
    "predict schedule.phm cures/cures.csv -o out.csv",
    "evaluate stack.phm small/leaves.csv -o report.html",
    "recalibrate stack.phm small/leaves.csv -o new.phm",
    "explain stack.phm small/leaves.csv -o why.html",
    "explain blend.phm small/leaves.csv -o why.html",
]
TORCH_SCRIPT = """
import sys, timm, torch
from PIL import Image
network = timm.create_model("mobilenetv3_small_100", num_classes=10).eval()
prepare = timm.data.create_transform(224)
with torch.no_grad():
    print(network(prepare(Image.open(sys.argv[1]).convert("RGB"))[None]).argmax())
"""


def command(line: str) -> Cost:
    return run_command(["postharvest", *line.split()], statuses=(0, 1))


def best(run, rounds: int = 3) -> dict[str, float]:
    return min(run() for _ in range(rounds))._asdict()


def prepare() -> None:
    rows = [
        {"command": line[:60]} | command(line)._asdict()
        for made, line in SETUP.items()
        if not Path(made).exists()
    ]
    show("Simulating and training", rows)
    small = pd.read_csv("small/leaves.csv")
    large = small.head(10)
    for name in [*large["front"], *large["back"]]:
        (Path("large") / name).parent.mkdir(parents=True, exist_ok=True)
        Image.open(f"small/{name}").resize((2080, 3120), Image.Resampling.BICUBIC).save(
            f"large/{name}", quality=92
        )
    large.to_csv("large/leaves.csv", index=False)
    for rows in (150, 500, 1500):
        pd.concat([small] * 15).head(rows).to_csv(f"small/{rows}.csv", index=False)
    frames = pd.read_csv("frames/frames.csv")
    seasons = [frames.assign(cure=frames["cure"] + f"-{season}") for season in range(600 // len(frames) + 1)]
    pd.concat(seasons).head(600).to_csv("frames/600.csv", index=False)


def cold() -> None:
    frame = f"frames/{pd.read_csv('frames/frames.csv')['photo'][20]}"
    pair = " ".join(f"large/{name}" for name in pd.read_csv("large/leaves.csv").loc[0, ["front", "back"]])
    runs = {
        "--help": partial(command, "--help"),
        "predict, one frame, blend": partial(command, f"predict stage.phm {frame}"),
        "predict, one large pair, stack": partial(command, f"predict stack.phm {pair}"),
        "a script with torch and timm, one frame": partial(
            run_command, ["python", "-c", TORCH_SCRIPT, frame]
        ),
    }
    show("From a cold start", [{"what": name} | best(run) for name, run in runs.items()])


def commands() -> None:
    show("Commands", [{"command": line} | command(line)._asdict() for line in COMMANDS])


def calls() -> None:
    """One core, so that each call can be set against the decoding that it cannot avoid."""
    everywhere = psutil.Process().cpu_affinity()
    psutil.Process().cpu_affinity(everywhere[:1])
    rows = []
    for size, count in (("small", 1), ("small", 50), ("large", 1), ("large", 10)):
        table = pd.read_csv(f"{size}/leaves.csv").head(count)
        table[["front", "back"]] = f"{size}/" + table[["front", "back"]]
        photos = [Path(name) for name in [*table["front"], *table["back"]]]
        contenders = {
            "full decode": lambda photos=photos: [Image.open(photo).load() for photo in photos],
            "reduced decode": lambda photos=photos: [read_photo(photo, 384) for photo in photos],
        } | {name: partial(postharvest.load(f"{name}.phm").predict, table) for name in ("stack", "blend")}
        seconds = best_times(contenders, rounds=2)
        rows.append(
            {"photos": size, "pairs": count} | {name: 1000 * value / count for name, value in seconds.items()}
        )
    psutil.Process().cpu_affinity(everywhere)
    show("Model.predict on one core, ms per pair", rows)


def cores() -> None:
    everywhere, rows = psutil.Process().cpu_affinity(), []
    for line in (
        "predict stack.phm small/leaves.csv -o out.csv",
        "predict stack.phm small/1500.csv -o out.csv",
        "predict blend.phm small/leaves.csv -o out.csv",
        "predict blend.phm small/500.csv -o out.csv",
        "predict stage.phm frames/600.csv -o out.csv",
    ):
        seconds = []
        for count in (1, 2):
            psutil.Process().cpu_affinity(everywhere[:count])
            seconds.append(command(line).seconds)
        rows.append(
            {"command": line, "1 core": seconds[0], "2 cores": seconds[1], "gain": seconds[0] / seconds[1]}
        )
    psutil.Process().cpu_affinity(everywhere)
    show("Batch prediction, seconds", rows)


def growth() -> None:
    lines = [
        f"predict {model}.phm small/{rows}.csv -o out.csv"
        for model in ("stack", "blend")
        for rows in (150, 1500)
    ]
    show("Ten times the rows", [{"command": line} | command(line)._asdict() for line in lines])


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    os.chdir(sys.argv[1])
    parts = {part.__name__: part for part in (prepare, cold, commands, calls, cores, growth)}
    for name in sys.argv[2:] or parts:
        parts[name]()
