"""Capsules, routing by agreement and the margin loss: Sabour, Frosst and Hinton, NeurIPS 2017."""

import torch
from torch import Tensor, nn
from torch.nn import functional

PRIMARY_CAPSULES = 64
PRIMARY_LENGTH = 8
CLASS_LENGTH = 16
ROUTING_ROUNDS = 3


def lengths(capsules: Tensor) -> Tensor:
    return (capsules.square().sum(-1) + 1e-12).sqrt()


def squash(capsules: Tensor) -> Tensor:
    """Keep each vector's direction and bring its length below 1."""
    length = lengths(capsules).unsqueeze(-1)
    return capsules * (length / (1 + length.square()))


def route(votes: Tensor, rounds: int = ROUTING_ROUNDS) -> Tensor:
    """From [batch, classes, voters, length] votes to [batch, classes, length] capsules."""
    capsules = squash(votes.sum(2) / votes.shape[1])  # every voter starts undecided between the classes
    agreed = capsules
    for _ in range(rounds - 1):
        coupling = torch.softmax(agreed.unsqueeze(2) @ votes.transpose(2, 3), dim=1)
        capsules = squash((coupling @ votes).squeeze(2))
        agreed = agreed + capsules
    return capsules


def margin_loss(class_lengths: Tensor, labels: Tensor) -> Tensor:
    present = functional.one_hot(labels, class_lengths.shape[1])
    too_short, too_long = torch.relu(0.9 - class_lengths), torch.relu(class_lengths - 0.1)
    return (present * too_short.square() + 0.5 * (1 - present) * too_long.square()).sum(1).mean()


class Capsules(nn.Module):
    """Primary capsules from a convolution, routed to one capsule per class."""

    def __init__(self, convolution: nn.Conv2d, places: int, classes: int) -> None:
        super().__init__()
        self.primary = convolution
        self.classes = classes
        voters = places * PRIMARY_CAPSULES
        # Scaled so that the class capsules start equally short, whatever the number of voters and classes.
        spread = classes / (voters * CLASS_LENGTH) ** 0.5
        self.poses = nn.Parameter(spread * torch.randn(voters, PRIMARY_LENGTH, classes * CLASS_LENGTH))

    def forward(self, maps: Tensor) -> Tensor:
        primary = self.primary(maps).permute(0, 2, 3, 1)
        with torch.autocast(maps.device.type, enabled=False):
            voters = squash(primary.float().reshape(-1, len(self.poses), PRIMARY_LENGTH))
            votes = (voters.transpose(0, 1) @ self.poses).unflatten(2, (self.classes, CLASS_LENGTH))
            return route(votes.permute(1, 2, 0, 3).contiguous())


class Decoder(nn.Module):
    """Redraws a block from the class capsules, in one of the three ways that the DBSACaps paper tries."""

    HIDDEN = (128, 160)

    def __init__(self, kind: int, classes: int, bands: int, size: int) -> None:
        super().__init__()
        narrow, wide = self.HIDDEN
        drawn = (
            (bands, size, size) if kind == 1 else (1, size, size) if kind == 2 else (1, *[-(-size // 2)] * 2)
        )
        self.layers = nn.Sequential(
            nn.Linear(classes * CLASS_LENGTH, narrow),
            nn.ReLU(),
            nn.Linear(narrow, wide),
            nn.ReLU(),
            nn.Linear(wide, drawn[0] * drawn[1] * drawn[2]),
            nn.Unflatten(1, drawn),
        )
        if kind == 3:
            self.layers.append(nn.ConvTranspose2d(1, 1, 3, 2, padding=1, output_padding=1 - size % 2))
        if kind > 1:
            self.layers.append(nn.Conv2d(1, bands, 3, padding=1))

    def forward(self, capsules: Tensor, labels: Tensor) -> Tensor:
        """Only the labelled class's capsule is shown to the decoder."""
        shown = capsules * functional.one_hot(labels, capsules.shape[1]).unsqueeze(2)
        block: Tensor = self.layers(shown.flatten(1))
        return block
