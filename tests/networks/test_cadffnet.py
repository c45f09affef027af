import pytest
import torch

from postharvest.networks import CADFFNet
from postharvest.networks.attention import CA, CBAM, ECA, SE
from postharvest.networks.cadffnet import DECA, MSCFF
from postharvest.training.options.cadffnet import STUDIES, CadffnetOptions


def millions(module):
    return round(sum(parameter.numel() for parameter in module.parameters()) / 1e6, 1)


def test_sizes_are_the_papers():
    with torch.device("meta"):
        network = CADFFNet()
        assert (millions(network), millions(network.fusion.scales)) == (58.5, 35.7)
        assert millions(CADFFNet(50).fusion.scales) == 570.4
    assert [block.mix.kernel_size[0] for block in network.deca.values()] == [3, 5, 5]
    assert network.branches[0].conv1.weight is not network.branches[1].conv1.weight


def test_deca_follows_equations_3_to_6():
    block, (front, back) = DECA(16), torch.randn(2, 3, 16, 5, 5)
    weights = torch.sigmoid(block.mix((front + back).mean((2, 3))[:, None]))[:, 0, :, None, None]
    torch.testing.assert_close(block.link([front, back]), [weights * front, weights * back])


@pytest.mark.parametrize("softmax", ["channels", "branches"])
def test_mscff_on_pooled_vectors_equals_equations_8_to_12_on_maps(softmax):
    block, joined = MSCFF(16, softmax), torch.randn(3, 16, 7, 7)
    small, large = (scale(joined) for scale in block.scales)
    scores = block.select(torch.cat([small, large], 1).mean((2, 3)))[:, :, None, None]
    if softmax == "channels":
        first, second = scores.softmax(1).chunk(2, 1)
    else:
        first, second = torch.stack(scores.chunk(2, 1)).softmax(0)
    torch.testing.assert_close(block(joined), (joined + first * small + second * large).mean((2, 3)))


@pytest.mark.parametrize("block", [SE, CBAM, CA, ECA])
def test_attention_only_dampens(block):
    x = torch.rand(2, 32, 5, 7) + 0.1
    ratio = block(32)(x) / x
    assert ratio.shape == x.shape
    assert 0 < ratio.min() < ratio.max() < 1


def test_every_study_setting_builds_a_network_that_uses_all_its_weights():
    variants = {}
    for study in STUDIES.values():
        for settings in study.settings.values():
            options = CadffnetOptions(**{k: v for k, v in settings.items() if k not in ("method", "views")})
            variants[options.model_dump_json(), 1 if "views" in settings else 2] = options
    assert len(variants) == 22
    for (_, views), options in variants.items():
        with torch.device("meta"):
            network = CADFFNet(
                options.depth,
                views=views,
                deca=options.deca_stages,
                fusion=options.fusion,
                softmax=options.softmax,
                backbone=options.branch_network,
            )
            output = network(*torch.empty(views, 2, 3, 64, 64))
            output.sum().backward()
        assert output.shape == (2, 1)
        assert all(parameter.grad is not None for parameter in network.parameters())


@pytest.mark.parametrize(("typed", "stages"), [("3, 1", (1, 3)), ("1，2", (1, 2)), ("None", ()), ([2], (2,))])
def test_deca_stages_as_typed(typed, stages):
    assert CadffnetOptions(deca=typed).deca_stages == stages


@pytest.mark.parametrize("wrong", [{"deca": "4"}, {"deca": "none,1"}, {"depth": 20}, {"device": "gpu"}])
def test_impossible_variants_are_refused(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        CadffnetOptions(**wrong)
