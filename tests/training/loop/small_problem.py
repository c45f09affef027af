"""A small regression problem for the loop. Run as a script, it trains and saves the weights."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from postharvest.training.loop import Examples, Recipe, train_network
from postharvest.training.ranks import rank

X = np.random.default_rng(0).normal(size=(75, 3, 4, 4))
EXAMPLES = Examples.of({"x": X}, y=X[:, 0].mean((1, 2))[:, None] * 4)
TRAINING, HELD_OUT = EXAMPLES.take(np.arange(59)), EXAMPLES.take(np.arange(59, 75))
RECIPE = Recipe(epochs=4, batch_size=10, learning_rate=0.01, schedule="cosine", bf16=False, device="cpu")


def plain():
    return nn.Sequential(nn.Conv2d(3, 8, 1), nn.Tanh(), nn.Flatten(), nn.Linear(128, 1))


def with_state():
    return nn.Sequential(nn.BatchNorm2d(3), nn.Dropout(0.1), *plain())


def loss(output, batch):
    return (output - batch["y"]).square().mean()


def noise(batch):
    return batch | {"x": batch["x"] + 0.1 * torch.randn_like(batch["x"])}


def train(build=with_state, augment=noise, examples=TRAINING, **settings):
    return train_network(
        build, examples, loss, replace(RECIPE, **settings), held_out=HELD_OUT, augment=augment
    )


if __name__ == "__main__":
    folder = Path(sys.argv[1]) / str(rank())
    trained = train(plain, work_dir=folder)
    torch.save((trained.network.state_dict(), trained.history.held_out), f"{folder}.pt")
