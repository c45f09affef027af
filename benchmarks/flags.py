"""How often an avocado model flags good and spoilt photos: `python -m benchmarks.flags [MODEL...]`.

Without a model file it trains the stack first. Only one photo of each spoilt pair is spoilt.
"""

import sys
from collections import Counter
from pathlib import Path

import pandas as pd

import postharvest
from benchmarks.common import DATA, show
from benchmarks.spoil import HARMLESS, SPOILT, jpeg
from postharvest.files.photos import read_photo
from postharvest.jobs.photo_model import read_photos

FOLDER = DATA / "avocado"


def cases():
    test = pd.read_csv(FOLDER / "test.csv")
    pairs = [(FOLDER / row.front, FOLDER / row.back) for row in test.itertuples()]
    yield "test fruit", pairs
    leaves = sorted((DATA / "coffee-leaves").glob("*.jpg"))
    yield "coffee leaves", [(leaf, leaf) for leaf in leaves]
    yield (
        "a coffee leaf as the back",
        [(pair[0], leaf) for pair, leaf in zip(pairs[::40], leaves, strict=False)],
    )
    some = [pairs[row] for row in test.groupby("fruit").sample(1, random_state=0).index]
    pictures = [[read_photo(path) for path in pair] for pair in some]
    for name, spoil in SPOILT.items():
        yield name, [(jpeg(spoil(front)), pair[1]) for (front, _), pair in zip(pictures, some, strict=True)]
    for name, change in HARMLESS.items():
        yield f"harmless: {name}", [[jpeg(change(rgb)) for rgb in pair] for pair in pictures]


def main(paths):
    models = [postharvest.load(Path(path)) for path in paths] or [
        postharvest.train(
            "moisture",
            FOLDER / "train.csv",
            target="days_left",
            group="fruit",
            use="storage",
            method="stacking",
        )
    ]
    for model in models:
        rows = []
        for name, sources in cases():
            kinds = Counter(flags[0].kind for flags in read_photos(model.file, sources).flags if flags)
            named = ", ".join(f"{kind} {count}" for kind, count in kinds.most_common())
            rows.append(
                {
                    "photos": name,
                    "pairs": len(sources),
                    "flagged, %": 100 * kinds.total() / len(sources),
                    "as": named,
                }
            )
        show(f"Flags from a {model.file.manifest.method} model", rows)


if __name__ == "__main__":
    main(sys.argv[1:])
