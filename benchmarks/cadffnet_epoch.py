"""One CADFFNet-18 training epoch from 3120x2080 JPEGs, against a plain float32 DataLoader loop."""

import time
from itertools import cycle, islice

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from benchmarks.common import DATA, show
from postharvest.jobs.photos import PhotoRecipe
from postharvest.networks import CADFFNet
from postharvest.networks.photo import IMAGENET_MEAN, IMAGENET_STD, PhotoNetwork
from postharvest.training.augmentation import flips
from postharvest.training.loop import Examples, Recipe, train_network
from postharvest.training.methods.cadffnet import Body
from postharvest.training.options.cadffnet import CadffnetOptions
from postharvest.training.photo_cache import load_photos

PAIRS, BATCH, EPOCHS = 32, 16, 3
LEAVES = [DATA / "large-leaves" / name for name in ("green_1.jpg", "green_2.jpg", "brown.jpg")]
TO_TENSOR = transforms.Compose(
    [transforms.Resize((224, 224)), transforms.ToTensor(), transforms.Normalize(IMAGENET_MEAN, IMAGENET_STD)]
)


def plain_load(path):
    return TO_TENSOR(Image.open(path).convert("RGB"))


class Pairs(Dataset):
    def __init__(self, pairs, y):
        self.pairs, self.y = pairs, y

    def __len__(self):
        return len(self.pairs)

    def __getitem__(self, row):
        return *map(plain_load, self.pairs[row]), self.y[row]


def plain_epochs(pairs, y):
    """The better of loading in the main process and in two workers, after a step to warm up."""
    network = CADFFNet()
    optimiser = torch.optim.Adam(network.parameters(), 1e-4)

    def epoch(count, workers):
        start = time.perf_counter()
        for front, back, target in DataLoader(Pairs(pairs[:count], y), BATCH, True, num_workers=workers):
            optimiser.zero_grad()
            torch.nn.functional.mse_loss(network(front, back), target).backward()
            optimiser.step()
        return time.perf_counter() - start

    epoch(BATCH, 0)
    return min(epoch(PAIRS, 0), epoch(PAIRS, 2))


def our_epochs(pairs, y):
    """Seconds to decode, which happens once, and for an epoch."""
    start = time.perf_counter()
    photos, _ = load_photos(
        pairs, ["front", "back"], PhotoRecipe(mask="none", features="none", pixels=224), None
    )
    decoding = time.perf_counter() - start
    trained = train_network(
        lambda: PhotoNetwork(Body(CadffnetOptions(pretrained=False), 2), 1, torch.empty(PAIRS, 0)),
        Examples.of({"pixels": photos["pixels"]}, y=y),
        lambda output, batch: torch.nn.functional.mse_loss(output, batch["y"]),
        Recipe(EPOCHS, BATCH, 1e-4, device="cpu"),
        augment=flips,
    )
    return decoding, min(trained.history.seconds), trained.history.hardware


def main():
    pairs = list(islice(zip(cycle(LEAVES), cycle(LEAVES[1:])), PAIRS))
    y = np.random.default_rng(0).normal(size=(PAIRS, 1)).astype(np.float32)
    plain = plain_epochs(pairs, y)
    decoding, epoch, hardware = our_epochs(pairs, y)
    times = {
        "plain float32 DataLoader loop": plain,
        "ours, first epoch (decodes the photos)": decoding + epoch,
        "ours, every later epoch": epoch,
        "ours, mean of the recipe's 20 epochs": decoding / 20 + epoch,
    }
    rows = [
        {"loop": name, "seconds": seconds, "speed-up": plain / seconds} for name, seconds in times.items()
    ]
    show(f"One epoch of {PAIRS} pairs; ours on {hardware}", rows)


if __name__ == "__main__":
    main()
