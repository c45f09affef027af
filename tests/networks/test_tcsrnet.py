import pytest
import timm
import torch
import torchvision
from torch.utils.flop_counter import FlopCounterMode

from postharvest.networks import TCSRNet
from postharvest.networks.classifier_bodies import tcsrnet_body, timm_body, torchvision_body
from postharvest.networks.tcsrnet import ATTENTION
from postharvest.networks.tcsrnet_attention import MAAM, CrissCross


def size(network):
    return sum(parameter.numel() for parameter in network.parameters())


def test_the_size_is_the_papers():
    network = TCSRNet().eval()
    with FlopCounterMode(display=False) as counter:
        assert network(torch.zeros(1, 3, 224, 224)).shape == (1, 10)
    assert size(network) == pytest.approx(1.749e6, rel=0.05)
    assert counter.get_total_flops() / 2 == pytest.approx(158e6, rel=0.1)
    assert size(TCSRNet(attention="simam")) == pytest.approx(1.039e6, rel=0.01)


def test_without_its_three_changes_it_is_mobilenetv3_small():
    plain = TCSRNet(inception=False, ghost=False, attention="se")
    assert size(plain) == pytest.approx(size(torchvision.models.mobilenet_v3_small(num_classes=10)), rel=0.01)


@pytest.mark.parametrize("attention", ATTENTION)
def test_every_weight_of_every_variant_gets_a_finite_gradient(attention):
    network = TCSRNet(3, attention=attention)
    network(torch.randn(2, 3, 32, 48)).sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


def test_maam_only_scales_down_and_survives_an_empty_map():
    x = torch.rand(2, 16, 5, 5) + 0.1
    assert ((MAAM(16)(x) > 0) & (MAAM(16)(x) < x)).all()
    empty = torch.zeros(2, 16, 5, 5, requires_grad=True)
    MAAM(16)(empty).sum().backward()
    assert empty.grad.isfinite().all()


def test_criss_cross_sees_its_own_row_and_column_only():
    torch.manual_seed(0)
    block, x = CrissCross(8), torch.randn(1, 8, 4, 5, requires_grad=True)
    block.strength.data.fill_(1)
    block(x)[0, :, 1, 2].sum().backward()
    cross = (torch.arange(4)[:, None] == 1) | (torch.arange(5) == 2)
    assert torch.equal(x.grad[0].abs().sum(0) > 0, cross)


@pytest.mark.parametrize("library", ["ours", "timm", "shufflenet_v2_x0_5", "mobilenet_v3_small"])
def test_a_body_under_the_last_layer_is_the_whole_network(library):
    if library == "ours":
        body = tcsrnet_body(network := TCSRNet(), 64)
        last = network.classifier
    elif library == "timm":
        body = timm_body(network := timm.create_model("mobilenetv3_small_050"), 64)
        last = network.classifier
    else:
        body = torchvision_body(network := torchvision.models.get_model(library), 64)
        last = network.fc if hasattr(network, "fc") else network.classifier[-1]
    for layer in network.modules():  # batch statistics keep an untrained network's signal alive
        layer.train(isinstance(layer, torch.nn.BatchNorm2d)) if not list(layer.children()) else None
    images = torch.randn(3, 3, 64, 64)
    torch.testing.assert_close(
        last(body.pool(body.maps(images[:, None]))), network(images), atol=1e-4, rtol=1e-3
    )


def test_a_transformers_patches_become_a_map():
    body = timm_body(timm.create_model("test_vit", img_size=64, num_classes=0), 64)
    assert body.maps(torch.zeros(2, 2, 3, 64, 64)).shape == (2, 2, body.width, 4, 4)
