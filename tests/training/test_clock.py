import numpy as np

from postharvest.model.manifest import Target
from postharvest.training.clock import fit_clock


def test_a_constant_guess_between_two_even_classes_is_right_half_of_the_time():
    y = np.array([0, 1, 0, 1])
    clock = fit_clock(np.zeros((4, 1), np.float32), y, np.arange(4), Target(name="t", classes=["a", "b"]))
    assert np.mean(clock.held_out == y) == 0.5
