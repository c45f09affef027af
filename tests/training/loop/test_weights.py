from types import SimpleNamespace

import pytest
import timm
import torch
from safetensors.torch import save_file

from postharvest.errors import InputError
from postharvest.training.loop import load_backbone

NAME = "test_resnet"


def options(weights_file=None, pretrained=True):
    return SimpleNamespace(pretrained=pretrained, weights_file=weights_file)


@pytest.mark.parametrize(("suffix", "save"), [(".safetensors", save_file), (".pth", torch.save)])
def test_weights_come_from_a_file_or_a_folder(tmp_path, suffix, save):
    source = timm.create_model(NAME)
    save(source.state_dict(), tmp_path / f"{NAME}{suffix}")
    for place in (tmp_path, tmp_path / f"{NAME}{suffix}"):
        assert torch.equal(load_backbone(NAME, options(place)).conv1[0].weight, source.conv1[0].weight)


def test_a_failed_download_names_the_offline_options(monkeypatch):
    def offline(*args, **kwargs):
        raise OSError("no route")

    monkeypatch.setattr("timm.models._builder.load_state_dict_from_hf", offline)
    with pytest.raises(InputError, match=r"HF_ENDPOINT.*--weights-file.*--no-pretrained.*timm/test_resnet"):
        load_backbone(NAME, options())


@pytest.mark.parametrize("name", [NAME, "googlenet"])
def test_wrong_weights_never_leave_a_random_network(tmp_path, name):
    (tmp_path / "page.safetensors").write_text("<html>Sign in</html>", encoding="utf-8")
    save_file({"conv1.weight": torch.zeros(3)}, tmp_path / "other.safetensors")
    for file in ("page.safetensors", "other.safetensors"):
        with pytest.raises(InputError, match="does not hold the weights"):
            load_backbone(name, options(tmp_path / file))


def test_mistaken_options_are_refused(tmp_path):
    for name, given, message in [
        (NAME, options(tmp_path / "absent.pth"), "no such file"),
        (NAME, options(tmp_path), "holds no test_resnet.safetensors"),
        (NAME, options(tmp_path, pretrained=False), "contradict"),
        ("resnet19", options(), "no network called"),
        ("resnet18.nonsense", options(), "resnet18.nonsense"),
    ]:
        with pytest.raises(InputError, match=message):
            load_backbone(name, given)
