import pytest
import torch
from torch.nn import functional

from postharvest.networks import DBSACaps
from postharvest.networks.capsules import margin_loss, route, squash
from postharvest.networks.cube_rivals import BandResNet, HybridSN
from postharvest.networks.dbsacaps import SelectiveAttention, SpectralLayers
from postharvest.training.methods.dbsacaps import VARIANTS


@pytest.mark.parametrize(("decoder", "millions"), [(0, 7), (1, 100), (2, 8), (3, 7)])
def test_the_papers_sizes(decoder, millions):
    with torch.device("meta"):
        network = DBSACaps(decoder=decoder)
        if decoder:
            assert network.decoder(torch.empty(2, 3, 16), torch.empty(2, dtype=torch.long)).shape == (
                2,
                150,
                64,
                64,
            )
    assert sum(weights.numel() for weights in network.parameters()) == pytest.approx(millions * 1e6, rel=0.15)


def test_no_arguments_take_the_papers_block():
    with torch.inference_mode():
        lengths = DBSACaps().eval()(torch.randn(1, 150, 64, 64))
    assert lengths.shape == (1, 3)
    assert ((lengths > 0) & (lengths < 1)).all()


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(("bands", "size"), [(30, 7), (2, 5)])
def test_every_variant_trains_all_of_its_weights(variant, bands, size):
    torch.manual_seed(0)
    network = DBSACaps(bands, 4, size, **VARIANTS[variant])
    scores = network(torch.randn(3, bands, size, size))
    scores.square().sum().backward()
    assert scores.shape == (3, 4)
    assert all(weights.grad.isfinite().all() for weights in network.parameters())


@pytest.mark.parametrize("size", [7, 9, 64])
def test_the_rivals_take_blocks_and_patches(size):
    with torch.device("meta"):
        for network in (HybridSN(30, 5, size), BandResNet(30, 5)):
            assert network(torch.empty(2, 30, size, size)).shape == (2, 5)


@pytest.mark.parametrize(("size", "precision"), [(16, torch.float32), (17, torch.bfloat16)])
def test_resnet_has_sound_gradients_on_small_blocks_in_bfloat16(size, precision):
    network = BandResNet(4).to(memory_format=torch.channels_last)
    with torch.autocast("cpu", torch.bfloat16):
        logits = network(torch.randn(4, 4, size, size))
    logits.float().square().mean().backward()
    assert logits.dtype == precision
    assert all(weights.grad.abs().max() < 1e6 for weights in network.parameters())


def test_the_spectral_layers_are_d_x_1_x_1_convolutions():
    layers, cube = SpectralLayers(40).eval(), torch.randn(1, 40, 3, 2)
    volume = cube.unsqueeze(1)
    for convolution, norm, _ in layers.layers:
        kernel = convolution.weight.transpose(2, 3).unsqueeze(4)
        volume = functional.conv3d(volume, kernel, convolution.bias, (convolution.stride[1], 1, 1))
        volume = functional.batch_norm(volume, norm.running_mean, norm.running_var).relu()
    torch.testing.assert_close(layers(cube[0].flatten(1).T), volume.flatten(2)[0].T)


def test_a_blocks_features_are_a_window_of_the_cubes():
    network, cube = DBSACaps(8, 3, 16).eval(), torch.randn(1, 8, 32, 32)
    torch.testing.assert_close(network.features(cube[..., 8:24, 16:]), network.features(cube)[..., 2:5, 4:])


def test_attention_shares_each_channel_between_the_branches():
    maps = torch.rand(2, 160, 3, 3) + 1
    spectral, spatial = (SelectiveAttention()(maps) / maps).chunk(2, dim=1)
    torch.testing.assert_close(spectral + spatial, torch.ones_like(spectral))
    assert not torch.allclose(spectral, spatial)


def test_routing_is_sabours_procedure():
    votes = torch.randn(2, 3, 10, 16)
    logits = torch.zeros(2, 3, 10, 1)
    for _ in range(3):
        capsules = squash((logits.softmax(dim=1) * votes).sum(2))
        logits = logits + (votes * capsules.unsqueeze(2)).sum(-1, keepdim=True)
    torch.testing.assert_close(route(votes), capsules)


def test_the_margin_loss():
    loss = margin_loss(torch.tensor([[0.5, 0.3, 0.05], [0.1, 0.95, 0.0]]), torch.tensor([0, 1]))
    assert loss.item() == pytest.approx((0.4**2 + 0.5 * 0.2**2) / 2)
