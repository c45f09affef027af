"""Train any timm or torchvision classifier, named by `--method`."""

from postharvest.jobs.photos import PhotoRecipe
from postharvest.training.classifiers import fit_classifier, library_classifier, whole_frame
from postharvest.training.options.stage import Options
from postharvest.training.samples import Fitted, PhotoSamples


def recipe(options: Options) -> PhotoRecipe:
    library_classifier(
        options.method, options, "--method"
    )  # a mistyped name is refused before photos are read
    return whole_frame(options)


def fit(samples: PhotoSamples, options: Options) -> Fitted:
    return fit_classifier(samples, options, library_classifier(options.method, options, "--method"))
