import re

import pandas as pd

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
