"""Overlap of the default mask and the paper's with the true outline: `python -m benchmarks.masks`."""

import numpy as np

from benchmarks.common import DATA, show
from benchmarks.scenes import SCENES, compose
from benchmarks.spoil import jpeg
from postharvest.features.masks import enlarge_mask
from postharvest.files.photos import read_photo
from postharvest.jobs.photos import PhotoRecipe, mask_photo


def overlap(source, truth, method):
    photo = mask_photo(source, PhotoRecipe(mask=method))
    found = enlarge_mask(photo.mask, photo.full_size) > 0
    return (found & truth).sum() / (found | truth).sum()


def scores(scene, cases):
    ours, papers = np.array([[overlap(*case, method) for method in ("auto", "paper")] for case in cases]).T
    return {"scene": scene, "default": ours.mean(), "default, worst": ours.min(), "paper": papers.mean()}


def main():
    paths = sorted((DATA / "coffee-leaves").glob("*.jpg"))
    truths = [read_photo(path.with_name(f"{path.stem}_mask.png")).any(axis=2) for path in paths]
    rows = [scores("as photographed", zip(paths, truths, strict=True))]
    leaves = [(read_photo(path, 1024), truth[::2, ::2]) for path, truth in zip(paths, truths, strict=True)]
    rng = np.random.default_rng(1)
    for scene in SCENES:
        made = (compose(*leaf, scene, rng) for leaf in leaves)
        rows.append(scores(scene, ((jpeg(rgb), truth) for rgb, truth in made)))
    show(f"Intersection over union, {len(paths)} coffee leaves", rows)


if __name__ == "__main__":
    main()
