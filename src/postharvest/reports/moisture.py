"""The moisture job's pages."""

from postharvest.files.sheets import Sheet
from postharvest.model.evaluation import Evaluation
from postharvest.model.file import ModelFile
from postharvest.reports.heat import heat_report
from postharvest.reports.page import Report, Section


def sections(evaluation: Evaluation) -> list[Section]:
    """A number needs nothing beyond the sections that every report has."""
    return []


def explain(file: ModelFile, sheet: Sheet) -> Report:
    if "stack" in file.manifest.settings:
        from postharvest.reports.shap_report import shap_report

        return shap_report(file, sheet)
    return heat_report(file, sheet)
