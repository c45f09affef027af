"""Speed and memory on simulated cubes: python -m benchmarks.rot_speed [blocks|verdict|memory]"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import postharvest
from benchmarks.common import best_times, show
from postharvest.simulation.fruit import simulate

# Kept between runs, since simulating and training take longer than what is timed.
CACHE = Path(tempfile.gettempdir()) / "postharvest-rot-speed"
LARGE_ROWS = 17_600  # 22 cubes of 800 x 800 x 150 x 2 bytes: 4.2 GB


def simulated(name: str, **sizes: int) -> Path:
    sheet = CACHE / name / "fruit.csv"
    return sheet if sheet.exists() else simulate(sheet.parent, **sizes)


def trained(name: str, **options: object) -> Path:
    path = CACHE / f"{name}.phm"
    if not path.exists():
        postharvest.train("rot", simulated("training"), target="mask", group="fruit", **options).save(path)
    return path


def large_fruit() -> tuple[Path, dict[str, Path]]:
    folder = simulated("large", seed=1, fruit=2, days=1, size=800).parent
    references = {kind: folder / "references" / f"{kind}.hdr" for kind in ("white", "dark")}
    return folder / pd.read_csv(folder / "fruit.csv")["cube"][1], references


def blocks() -> None:
    """The paper-sized network with random weights: they do not change the time, and make near ties likely."""
    import torch

    from postharvest.features.bands import camera_bands
    from postharvest.features.scan import Scan
    from postharvest.jobs.cubes.maps import map_scan
    from postharvest.jobs.cubes.opening import CubeFiles
    from postharvest.jobs.cubes.settings import Legend, RotSettings
    from postharvest.model.file import ModelFile, read_model_file
    from postharvest.model.manifest import Manifest, Target
    from postharvest.networks import DBSACaps
    from postharvest.training.methods.dbsacaps import Standardised, export_steps

    folder = simulated("paper", seed=1, fruit=2, days=2, size=256).parent
    row = pd.read_csv(folder / "fruit.csv").iloc[-1]
    scan = Scan(*CubeFiles(*(folder / row[name] for name in ("cube", "white", "dark"))).open())
    values = scan.rows(0, 256)
    torch.manual_seed(0)
    network = Standardised(DBSACaps(), values.mean(axis=(0, 1)), 1 / values.std(axis=(0, 1))).eval()
    legend = Legend(classes=["healthy", "rot", "background"], has_background=True, healthy=0)
    settings = RotSettings(legend=legend, bands=camera_bands(150, None), brightness=1, reads="blocks")
    manifest = Manifest(job="rot", method="dbsacaps", targets=[Target(name="mask")])
    if not (path := CACHE / "random.phm").exists():
        ModelFile(manifest, export_steps(network, settings, values[:64, :64], manifest).graphs).save(path)
    file, settings = (
        read_model_file(path),
        settings.model_copy(update={"feature_stride": 4, "feature_side": 15}),
    )
    corners = settings.blocks.corners
    cut = torch.tensor(
        np.array([values[top : top + 64, left : left + 64] for top in corners for left in corners])
    )
    labels = {}

    @torch.inference_mode()
    def eager(batch: int) -> None:
        labels["eager"] = torch.cat([network(part)[0] for part in cut.split(batch)]).argmax(1).numpy()

    def ours() -> None:
        labels["ours"] = np.ravel(map_scan(file, settings, scan, values[0, 0]).block_classes)

    contenders = {
        "eager PyTorch, a block at a time": lambda: eager(1),
        "eager PyTorch, 16 at a time": lambda: eager(16),
    }
    seconds = best_times(contenders | {"postharvest, file to map": ours}, rounds=2)
    same = f"{(labels['ours'] == labels['eager']).sum()} of 49, in {len(set(labels['ours']))} classes"
    rows = [
        {"": name, "seconds": time, "times ours": time / seconds["postharvest, file to map"]}
        for name, time in seconds.items()
    ]
    show(f"A 256 x 256 x 150 cube to a DBSACaps map. Same block labels: {same}", rows)


def verdict() -> None:
    (cube, references), path = large_fruit(), trained("spectra")
    options = [word for kind, file in references.items() for word in (f"--{kind}", str(file))]
    command = [sys.executable, "-m", "postharvest", "predict", str(path), str(cube), *options]

    def read_whole() -> None:
        import spectral

        scene, white, dark = (
            np.asarray(spectral.envi.open(file).load()) for file in (cube, *references.values())
        )
        _ = (scene - dark.mean(axis=0)) / (white.mean(axis=0) - dark.mean(axis=0))

    contenders = {
        "load the model, file to verdict": lambda: postharvest.load(path).predict([cube], **references),
        "the same with the overlay": lambda: postharvest.load(path).predict(
            [cube], overlays=CACHE, **references
        ),
        "the command, Python's start included": lambda: subprocess.run(
            command, check=True, capture_output=True
        ),
        "reference: spectral, file to reflectance only": read_whole,
    }
    show(
        "An 800 x 800 x 150 cube",
        [{"": name, "seconds": time} for name, time in best_times(contenders, 3).items()],
    )


def memory() -> None:
    """Needs 4.2 GB of disk, and Linux for the peak."""
    (cube, references), path = large_fruit(), trained("spectra")
    lines, copies, rows = (
        np.fromfile(cube.with_suffix(".raw"), "<u2").reshape(800, 150, 800),
        LARGE_ROWS // 800,
        [],
    )
    layouts = {"bil": [lines] * copies, "bsq": [lines[:, band] for band in range(150) for _ in range(copies)]}
    for interleave, pieces in layouts.items():
        with tempfile.TemporaryDirectory() as name:
            header = Path(name) / "long.hdr"
            text = cube.read_text(encoding="ascii").replace("lines = 800", f"lines = {LARGE_ROWS}")
            header.write_text(text.replace("= bil", f"= {interleave}"), encoding="ascii")
            with header.with_suffix(".raw").open("wb") as data:
                data.writelines(piece.tobytes() for piece in pieces)
            arguments = [
                "predict",
                path,
                header,
                "--white",
                references["white"],
                "--dark",
                references["dark"],
            ]
            arguments += ["-o", Path(name) / "out.csv"]
            script = "import sys; from postharvest.cli import main; assert main(sys.argv[1:]) == 0; "
            script += "print(open('/proc/self/status').read())"
            status = subprocess.run(
                [sys.executable, "-c", script, *map(str, arguments)],
                check=True,
                capture_output=True,
                text=True,
            )
            peak = int(status.stdout.partition("VmHWM:")[2].split()[0]) / 1000
            size = header.with_suffix(".raw").stat().st_size / 1e9
            rows.append({"interleave": interleave, "file (GB)": size, "peak (MB)": peak})
    show("`predict` with overlay on one long cube; mapped pages count", rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("blocks", "verdict", "memory"):
        {"blocks": blocks, "verdict": verdict, "memory": memory}[part]()
