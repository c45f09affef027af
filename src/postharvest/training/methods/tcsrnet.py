"""Train TCSRNet, or one of its variants."""

from torch import nn

from postharvest.networks.classifier_bodies import tcsrnet_body
from postharvest.networks.tcsrnet import TCSRNet
from postharvest.training.classifiers import PAPER_SIZE, Classifier, fit_classifier, whole_frame
from postharvest.training.options.stage import Options
from postharvest.training.samples import Fitted, PhotoSamples

recipe = whole_frame


def fit(samples: PhotoSamples, options: Options) -> Fitted:
    variant = options.model_dump(include={"inception", "ghost", "attention"})

    def build() -> nn.Module:
        return tcsrnet_body(TCSRNet(**variant), options.size or PAPER_SIZE)

    fitted = fit_classifier(samples, options, Classifier("TCSRNet", build, pretrained=False))
    fitted.settings["tcsrnet"] = variant
    return fitted
