"""Train an image classifier for the stage job, alone or as the pupil of a pretrained one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial

import numpy as np
import timm
import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional

from postharvest.errors import InputError
from postharvest.jobs.photos import PhotoRecipe
from postharvest.language import tr
from postharvest.networks.classifier_bodies import timm_body, torchvision_body
from postharvest.networks.photo import IMAGENET_MEAN, IMAGENET_STD, PhotoNetwork
from postharvest.training.augmentation import augmentation
from postharvest.training.loop import Batch, Examples, Recipe, hardware, load_backbone, train_network
from postharvest.training.loop.run import Loss
from postharvest.training.network_splits import NetworkSplit
from postharvest.training.options.stage import Options
from postharvest.training.photo_network import fit_photo_network
from postharvest.training.samples import Fitted, PhotoSamples

PAPER_SIZE, PAPER_EPOCHS = 224, 100
FROM_RANDOM = Recipe(40, 32, 6e-3, "adamw", weight_decay=0.05, schedule="cosine", warmup=0.08)
FROM_PRETRAINED = replace(FROM_RANDOM, epochs=10, learning_rate=1e-3, weight_decay=0.02)
TRANSFORMER_RATE = 1e-4  # at a convolutional network's rate, these forget their pretraining
LABEL_SMOOTHING = 0.05
SOFTENING, TEACHER_SHARE = 2.0, 0.7


@dataclass(frozen=True)
class Classifier:
    name: str
    build: Callable[[], nn.Module]
    pretrained: bool
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD

    def recipe(self, options: Options) -> Recipe:
        with hardware.seeded(0):
            layers = list(self.build().modules())
        recipe = FROM_PRETRAINED if self.pretrained else FROM_RANDOM
        if not any(isinstance(layer, nn.BatchNorm2d) for layer in layers):
            rate = TRANSFORMER_RATE if self.pretrained else 4 * TRANSFORMER_RATE
            recipe = replace(recipe, learning_rate=rate, rate_factors={"head.": 10}, clip_norm=1.0)
        # On a CPU, bfloat16 slows depthwise convolutions by more than it speeds the rest.
        depthwise = any(isinstance(layer, nn.Conv2d) and layer.groups > 1 for layer in layers)
        return replace(recipe, bf16=not depthwise or hardware.choose_device(options.device).type != "cpu")


def _from_timm(name: str, options: Options, size: int) -> nn.Module:
    fixed = getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False)
    try:
        return timm_body(load_backbone(name, options, **({"img_size": size} if fixed else {})), size)
    except (AssertionError, RuntimeError, TypeError) as error:
        usual = getattr(timm.get_pretrained_cfg(name), "input_size", [PAPER_SIZE])[-1]
        raise InputError(
            f"{name} cannot read photos of {size} pixels ({error}). Try --size {usual}."
        ) from error


def _from_torchvision(name: str, options: Options, size: int) -> nn.Module:
    network = torchvision.models.get_model(name, **({"init_weights": False} if name == "googlenet" else {}))
    if options.pretrained:
        weights = torchvision.models.get_model_weights(name).DEFAULT
        try:
            file = options.weights_file
            network.load_state_dict(
                timm.models.load_state_dict(str(file)) if file else weights.get_state_dict()
            )
        except Exception as error:  # the HTTP and torch libraries share no base class
            raise InputError(
                f"Cannot load the pretrained weights of {name} ({type(error).__name__}). Fetch "
                f"{weights.url} on any machine and pass --weights-file FILE, or pass --no-pretrained to "
                "start from random weights."
            ) from error
    try:
        return torchvision_body(network, size)
    except (NotImplementedError, RuntimeError) as error:
        raise InputError(
            f"torchvision's {name} cannot be used at {size} pixels. Try a larger --size, or timm's version "
            "of a transformer, such as vit_base_patch16_224."
        ) from error


def library_classifier(name: str, options: Options, option: str) -> Classifier:
    """timm's network of that name, or else torchvision's. Nothing is built or downloaded yet."""
    size, in_torchvision = options.size or PAPER_SIZE, torchvision.models.list_models(torchvision.models)
    if timm.is_model(name):
        try:
            settings = timm.get_pretrained_cfg(name)
        except RuntimeError as error:
            raise InputError(
                f"{option}: timm has no weights called '{name}'. Omit the part after the dot."
            ) from error
        mean, std = (settings.mean, settings.std) if settings else (IMAGENET_MEAN, IMAGENET_STD)
        return Classifier(name, partial(_from_timm, name, options, size), options.pretrained, mean, std)
    if name in in_torchvision:
        return Classifier(name, partial(_from_torchvision, name, options, size), options.pretrained)
    own = ["blend", "tcsrnet"] if option == "--method" else []
    nearest = get_close_matches(name.lower(), [*own, *timm.list_models(), *in_torchvision], 3, 0.5)
    raise InputError(
        f"{option}: '{name}' is not {''.join(f'{word}, ' for word in own)}a timm or torchvision network. "
        f"Did you mean {' or '.join(nearest or ['mobilenetv3_small_100'])}?"
    )


def teacher_of(options: Options) -> Classifier | None:
    if options.teacher is None:
        return None
    return library_classifier(options.teacher, options.model_copy(update={"pretrained": True}), "--teacher")


def whole_frame(options: Options) -> PhotoRecipe:
    teacher_of(options)  # a mistyped name is refused before photos are read
    return PhotoRecipe(mask="none", features="none", pixels=options.size or PAPER_SIZE)


def _label_loss(weights: Tensor | None, logits: Tensor, batch: Batch) -> Tensor:
    weights = None if weights is None else weights.to(logits.device)
    return functional.cross_entropy(logits, batch["y"], weights, label_smoothing=LABEL_SMOOTHING)


def _pupil_loss(teacher: nn.Module, label_loss: Loss, logits: Tensor, batch: Batch) -> Tensor:
    """The teacher judges the very pixels that the pupil saw, augmentation included (Hinton et al. 2015)."""
    with torch.no_grad():
        taught = teacher.to(logits.device)(batch["pixels"], batch.get("columns"))
    softened = [(scores / SOFTENING).log_softmax(1) for scores in (logits, taught)]
    gap = functional.kl_div(softened[0], softened[1], reduction="batchmean", log_target=True)
    return TEACHER_SHARE * SOFTENING**2 * gap + (1 - TEACHER_SHARE) * label_loss(logits, batch)


def _loss_for(samples: PhotoSamples, options: Options, split: NetworkSplit) -> Loss:
    """A teacher learns from its pupil's rows alone, so that it cannot pass on the held-out answers."""
    classes = len(samples.target.classes)
    counts = torch.as_tensor(np.bincount(samples.y[split.training], minlength=classes))
    label_loss = partial(_label_loss, 1 / counts.clamp(min=1) if options.as_published else None)
    if (teacher := teacher_of(options)) is None:
        return label_loss
    assert samples.pixels is not None
    columns = torch.as_tensor(samples.columns[split.training])
    inputs = {"pixels": samples.pixels} | ({"columns": samples.columns} if columns.shape[1] else {})
    # The user's rate is the pupil's, and a short trial run should not wait for a long teacher.
    own = {
        "epochs": min(options.epochs or FROM_PRETRAINED.epochs, FROM_PRETRAINED.epochs),
        "learning_rate": None,
    }
    trained = train_network(
        lambda: PhotoNetwork(teacher.build(), classes, columns, teacher.mean, teacher.std),
        Examples.of(inputs, y=samples.y).take(split.training),
        label_loss,
        teacher.recipe(options).with_options(options.model_copy(update=own)),
        augment=augmentation(options.augmentation or "camera"),
        label=f"Teacher {teacher.name}",
    )
    return partial(_pupil_loss, trained.network, label_loss)


def fit_classifier(samples: PhotoSamples, options: Options, classifier: Classifier) -> Fitted:
    recipe = classifier.recipe(options)
    kind = options.augmentation or ("geometry" if classifier.pretrained else "camera")
    if options.as_published:
        recipe, kind = replace(recipe, epochs=PAPER_EPOCHS), options.augmentation or "paper"
    fitted = fit_photo_network(
        samples,
        options,
        classifier.build,
        recipe,
        augment=augmentation(kind),
        label=classifier.name,
        mean=classifier.mean,
        std=classifier.std,
        make_loss=partial(_loss_for, samples, options),
    )
    fitted.settings["classifier"] = {
        "pretrained": classifier.pretrained,
        "augmentation": kind,
        "teacher": options.teacher,
    }
    if options.teacher:
        fitted.notes.append(tr("The network also learned from a tuned {teacher}.", teacher=options.teacher))
    return fitted
