import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

import postharvest
from postharvest.model.evaluation import Outcome
from postharvest.model.manifest import Target
from postharvest.reports.evaluation import outcome_sections
from postharvest.reports.page import Plot, Report, Section, Table


def test_the_training_report_is_self_contained_and_opens_with_the_verdict(stack, tmp_path):
    stack.save_report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)', page))
    parts = [
        "simulated data",
        "the clock alone",
        "Scores for",
        "Predicted against",
        "Errors by group",
        "Coverage",
    ]
    assert all(part in page for part in [*parts, "Correlations"])
    assert page.index("off by") < page.index("<table")


def test_users_text_stays_text(tmp_path):
    name = r"<b>$\bad{$</b>"
    blocks = [
        name,
        Table(pd.DataFrame({name: [name]}), name),
        Plot(lambda figure: figure.suptitle(name), name),
    ]
    Report(name, [name], [Section(name, blocks)]).save(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "<b>" not in page
    assert page.count("&lt;b&gt;") == 10


def test_groups_that_agree_still_leave_a_range_of_coverage():
    predicted = np.arange(30.0)
    measured = predicted + 5 * (predicted % 10 == 0)
    outcome = Outcome(
        Target(name="moisture"), measured, predicted, predicted // 10, predicted - 1, predicted + 1
    )
    blocks = [block for section in outcome_sections(outcome, "stacking") for block in section.blocks]
    coverage = next(block.frame for block in blocks if isinstance(block, Table) and "from" in block.frame)
    wilson = binomtest(27, 30).proportion_ci(method="wilson")
    assert list(coverage.loc[0, ["Coverage", "from", "to"]]) == pytest.approx([0.9, *wilson], abs=0.001)


@pytest.mark.parametrize("job", ["rot", "schedule"])
def test_an_explanation_says_once_that_the_model_is_simulated(job):
    folder = Path(__file__).parents[1] / "released" / "format-1"
    report = postharvest.explain(postharvest.load(folder / f"{job}.phm"), folder / f"{job}.csv")
    assert sum("simulated data" in line for line in report.verdict) == 1
