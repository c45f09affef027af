import numpy as np
import pytest

from postharvest.training.network_splits import network_splits


@pytest.mark.parametrize("count", [3, 5, 9, 24, 25, 80])
def test_no_group_has_two_roles_and_few_groups_are_all_scored(count):
    groups = np.repeat(np.arange(count), 4)
    splits = network_splits(groups, seed=1)
    for split in splits:
        assert sorted(np.concatenate(split)) == list(range(len(groups)))
        assert sum(len(set(groups[rows])) for rows in split) == count
    scored = np.concatenate([split.scored for split in splits])
    assert (len(splits), len(set(scored))) == ((4, len(groups)) if count < 25 else (1, len(groups) // 5))
    assert (len(splits[-1].stopping) > 0) == (count >= 5)


@pytest.mark.parametrize("rare", range(0, 30, 3))
def test_the_saved_network_trains_on_every_class(rare):
    groups = np.repeat(np.arange(30), 3)
    classes = np.zeros(90, int)
    classes[3 * rare] = 1
    assert 1 in classes[network_splits(groups, 0, classes)[-1].training]
