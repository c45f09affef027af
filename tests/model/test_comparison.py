import numpy as np

from postharvest.model.comparison import Comparison, Run, Scored
from postharvest.model.evaluation import Outcome
from postharvest.model.manifest import Target


def test_the_range_of_a_share_of_two_groups_stays_between_none_and_all():
    target, groups = Target(name="stage", classes=["a", "b"]), np.array(["x", "x", "y", "y"])
    outcome = Outcome(target, np.array([0.0, 1, 0, 1]), np.array([0.0, 1, 1, 1]), groups)
    costs = {"megabytes": 1, "training_seconds": 1, "milliseconds_per_row": 1}
    run = Run(name="one", fold=1, outcomes=[Scored.of(outcome)], notes=[], simulated=True, **costs)
    row = Comparison("", [run]).scores.iloc[0]
    assert (row["loss_low"], row["loss"], row["loss_high"]) == (0, 0.25, 1)
