"""Reading large sheets beside pandas, and how well `check` tells copies from daily photos of one fruit."""

import io
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.common import DATA, best_times, show
from postharvest.features.copies import find_copies, fingerprint
from postharvest.files.photos import read_photo
from postharvest.files.results import write_table
from postharvest.files.sheets import read_sheet
from postharvest.jobs.photos import WORKING_SIDE


def reading(path: Path, rows: int) -> dict[str, object]:
    index = np.arange(rows)
    table = {
        "cure": index // 500,
        "time": pd.date_range("2024-01-01", periods=rows, freq="min"),
        "photo": [f"cure{row // 500}/{row}.jpg" for row in index],
        "stage": index % 10,
        "moisture": np.random.default_rng(0).uniform(10, 90, rows).round(2),
    }
    write_table(pd.DataFrame(table), path)
    pandas = pd.read_csv if path.suffix == ".csv" else partial(pd.read_excel, engine="calamine")

    def values() -> object:
        sheet = read_sheet(path)
        return sheet.labels("cure"), sheet.times("time"), sheet.numbers("moisture")

    contenders = {
        "ours (s)": lambda: read_sheet(path),
        "pandas (s)": lambda: pandas(path),
        "ours, with values (s)": values,
        "pandas, with dates (s)": lambda: pandas(path, parse_dates=["time"]),
    }
    return {"file": path.name, "rows": rows, **best_times(contenders, rounds=2, clock=time.process_time)}


def resaved(path: Path, quality: int, scale: float) -> bytes:
    photo, file = Image.open(path), io.BytesIO()
    photo.resize((round(photo.width * scale), round(photo.height * scale))).save(
        file, "JPEG", quality=quality
    )
    return file.getvalue()


def copies() -> list[dict[str, object]]:
    """The limits were set on the test fruit, so they are scored on the training fruit."""
    sheet = read_sheet(DATA / "avocado" / "train.csv")
    paths = [path for view in ("front", "back") for path in sheet.paths(view) if path]
    prints = [fingerprint(read_photo(path, WORKING_SIDE)) for path in paths]
    alike = [(paths[one], paths[other]) for one, other in find_copies(prints)]
    identical = sum(one.read_bytes() == other.read_bytes() for one, other in alike)
    rows: list[dict[str, object]] = [
        {"photos": "as taken", "count": len(paths), "called copies": len(alike), "same bytes": identical}
    ]
    picked = range(0, len(paths), 75)
    for quality, scale in ((90, 1.0), (30, 1.0), (75, 0.5)):
        again = [fingerprint(read_photo(resaved(paths[at], quality, scale), WORKING_SIDE)) for at in picked]
        pairs = set(find_copies(prints + again))
        found = sum((at, len(prints) + place) in pairs for place, at in enumerate(picked))
        rows.append(
            {"photos": f"quality {quality}, size {scale}", "count": len(again), "called copies": found}
        )
    return rows


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sizes = {"usual.csv": 2000, "big.csv": 200_000, "big.xlsx": 20_000}
        show(
            "Reading a sheet, in CPU time",
            [reading(Path(folder, name), rows) for name, rows in sizes.items()],
        )
    show("Re-saved copies among the avocado training photos", copies())
