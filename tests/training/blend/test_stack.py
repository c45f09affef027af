import numpy as np
import pytest
import torch

from postharvest.jobs.photos import PhotoRecipe
from postharvest.model.manifest import InputColumn, Target
from postharvest.training.blend import kernels
from postharvest.training.blend.kernels import Kernel, KernelRidges, Space
from postharvest.training.blend.members import Inputs
from postharvest.training.blend.stack import fit_stack
from postharvest.training.clock import fit_clock
from postharvest.training.mixing import fit_weights
from postharvest.training.samples import PhotoSamples

NUMBER = Target(name="moisture")
STAGES = Target(name="stage", classes=list("12345"), ordered=True)


def stack_of(target, y, groups, features, hours=None):
    columns = np.empty((len(y), 0), np.float32) if hours is None else hours[:, None].astype(np.float32)
    inputs = [] if hours is None else [InputColumn(name="hour", usual=[0])]
    features = features.astype(np.float32)
    samples = PhotoSamples(
        target, y, groups, None, features, None, features, columns, inputs, ["a", "b"], PhotoRecipe()
    )
    return fit_stack(samples, Inputs(features, columns, None), 0)


def cures(count, target, noise):
    """Twenty rows a cure, whose photos show the value through this much noise."""
    rng = np.random.default_rng(0)
    hours, groups = np.tile(np.arange(20.0), count), np.repeat(np.arange(count), 20)
    progress = hours / 4 + rng.normal(0, 0.03, len(hours))
    y = progress.clip(0, 4.9).astype(int) if target.classes else 80 - 15 * progress
    features = progress[:, None, None] * rng.normal(size=12) + rng.normal(0, noise, (len(y), 2, 12))
    return y, groups, features, hours


def error(target, held_out, y):
    return np.mean(held_out.argmax(1) != y if target.classes else np.abs(held_out[:, 0] - y))


@pytest.mark.parametrize(("target", "most"), [(NUMBER, 2.5), (STAGES, 0.25)])
def test_three_groups_of_twenty_rows_are_enough(target, most):
    y, groups, features, _ = cures(3, target, 0.3)
    assert error(target, stack_of(target, y, groups, features).held_out, y) < most


@pytest.mark.parametrize("target", [NUMBER, STAGES])
@pytest.mark.parametrize("count", [3, 8])
def test_useless_photos_do_not_make_it_lose_to_the_clock(target, count):
    y, groups, features, hours = cures(count, target, 1000)
    clock = fit_clock(hours[:, None], y, groups, target).held_out
    clock_error = np.mean(clock != y if target.classes else np.abs(clock - y))
    assert error(target, stack_of(target, y, groups, features, hours).held_out, y) <= clock_error + 1e-4


@pytest.mark.parametrize("target", [NUMBER, STAGES])
def test_a_groups_own_values_never_reach_its_held_out_outputs(target):
    y, groups, features, hours = cures(4, target, 1)
    spoilt = y.copy()
    spoilt[groups == 2] = y[groups == 2][::-1]
    before, after = (stack_of(target, values, groups, features, hours).held_out for values in (y, spoilt))
    np.testing.assert_array_equal(before[groups == 2], after[groups == 2])
    assert not np.allclose(before[groups != 2], after[groups != 2])


def test_a_class_that_a_fold_never_saw_still_gets_a_score():
    y, groups, features, _ = cures(3, STAGES, 0.3)
    y[(y == 4) & (groups > 0)] = 3
    held_out = stack_of(STAGES, y, groups, features).held_out
    assert held_out.shape == (60, 5) and np.isfinite(held_out).all()
    assert (held_out[groups == 0].argmax(1) != 4).all()


def test_weights_go_to_the_member_that_is_right_and_shrug_off_a_typing_error():
    rng = np.random.default_rng(0)
    y = rng.normal(size=400)
    opinions = np.stack([y + rng.normal(0, 0.05, 400), y + rng.normal(0, 1, 400)], 1)[:, :, None]
    y[0], opinions[0, 1] = 50, 20
    weights = fit_weights(opinions, y, np.arange(400))
    assert weights[0] > 0.97 and weights.sum() == pytest.approx(1)


def ridge(rows, targets):
    return KernelRidges([Kernel({"x": 0.5}, 0.1)], {"x": Space(rows)}, {"x": rows}, targets)


def test_kernel_ridge_agrees_with_scikit_learn():
    from sklearn.kernel_ridge import KernelRidge

    rows = np.random.default_rng(0).normal(size=(50, 3))
    y = np.sin(rows[:, :1])
    scaled = (rows - rows[:40].mean(0)) / rows[:40].std(0)
    reference = KernelRidge(alpha=0.1, kernel="rbf", gamma=0.5 / 6).fit(scaled[:40], y[:40] - y[:40].mean())
    tensor = torch.tensor(rows[:, None], dtype=torch.float32)
    ours = ridge(tensor[:40], torch.tensor(y[:40], dtype=torch.float32))({"x": tensor[40:]})
    np.testing.assert_allclose(ours[:, 0], reference.predict(scaled[40:]) + y[:40].mean(), atol=1e-4)


def test_a_long_sheet_keeps_only_some_rows_and_fits_nearly_alike(monkeypatch):
    rows = torch.randn(500, 1, 2, generator=torch.Generator().manual_seed(0))
    y = rows[:, 0, :1].sin()
    exact = ridge(rows, y)({"x": rows})
    monkeypatch.setattr(kernels, "MOST_CENTRES", 100)
    small = ridge(rows, y)
    assert small.weights.shape == (1, 100, 1)
    assert (small({"x": rows}) - exact).abs().mean() < 0.03 * y.std()


def test_what_differs_between_the_views_counts_for_less():
    generator = torch.Generator().manual_seed(0)
    shared, own = torch.randn(300, 1, 1, generator=generator), torch.randn(300, 2, 1, generator=generator)
    space = Space(torch.cat([shared.expand(-1, 2, -1), own], 2), agreed=True)
    moved = (space(torch.eye(2)[:, None].expand(-1, 2, -1)) - space(torch.zeros(1, 2, 2))).norm(dim=1)
    assert moved[0] > 2 * moved[1]
