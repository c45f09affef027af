"""Pages about a saved model, whatever its job."""

from importlib import import_module

from postharvest.errors import needs_extra
from postharvest.jobs.trained import Model, SheetSource
from postharvest.language import Language, speaking
from postharvest.model.verdict import simulation_caution
from postharvest.reports.page import Report


def explain(model: Model, sheet: SheetSource, language: Language = "en") -> Report:
    """What the model bases its readings of these rows on. `.save(path)` writes the page."""
    with needs_extra("train"), speaking(language):
        job = import_module(f"postharvest.reports.{model.file.manifest.job}")
        report: Report = job.explain(model.file, model.sheet_for(sheet))
        report.verdict = [*simulation_caution(model.file.manifest), *report.verdict]
    return report
