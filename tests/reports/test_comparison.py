import numpy as np

from postharvest.model.comparison import Comparison, Run, Scored
from postharvest.model.evaluation import Outcome
from postharvest.model.manifest import Target
from postharvest.reports.comparison import comparison_verdict


def run_with(name, notes):
    measured = np.arange(6.0)
    outcomes = [Scored.of(Outcome(Target(name="moisture"), measured, measured + 1, measured // 2))]
    costs = {"megabytes": 1, "training_seconds": 1, "milliseconds_per_row": 1}
    return Run(name=name, fold=None, outcomes=outcomes, notes=notes, simulated=False, **costs)


def test_a_note_names_its_settings_unless_it_holds_for_all():
    runs = [
        run_with(name, ["Two rows are blank.", f"It finds {share}%."])
        for name, share in (("a", 78), ("b", 34), ("c", 34))
    ]
    assert comparison_verdict(Comparison("", runs))[1:] == [
        "Two rows are blank.",
        "a: It finds 78%.",
        "b, c: It finds 34%.",
    ]
