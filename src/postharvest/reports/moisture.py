"""The moisture job's pages."""

from postharvest.files.sheets import Sheet
from postharvest.language import tr
from postharvest.model.evaluation import Evaluation
from postharvest.model.file import ModelFile
from postharvest.reports.page import Report, Section


def sections(evaluation: Evaluation) -> list[Section]:
    """A number needs nothing beyond the sections that every report has."""
    return []


def explain(file: ModelFile, sheet: Sheet) -> Report:
    if "stack" in file.manifest.settings:
        from postharvest.reports.shap_report import shap_report

        return shap_report(file, sheet)
    from postharvest.reports.heat import heat_sections

    title = tr("What the model reads {target} from", target=file.manifest.targets[0].name)
    maps = heat_sections(file, sheet)
    none = tr("This model has no network, so no heat maps. Train with --effort quick.")
    return Report(title, [] if maps else [none], maps)
