"""`postharvest explain`"""

from pathlib import Path

from postharvest.cli.arguments import Given, Output, assignments, check_outputs, check_suffix, expand
from postharvest.language import Language


def explain(
    model: Path, inputs: list[Path], /, *, output: Output, given: Given = None, language: Language = "en"
) -> None:
    """Show what a model bases its readings on.

    Parameters
    ----------
    model
        A .phm file.
    inputs
        A sheet, a folder, or photos or cubes.
    output
        The report, NAME.html. SHAP values go to NAME.values.csv beside it.
    language
        The language of the report.
    """
    from postharvest.files.results import write_table
    from postharvest.jobs.trained import load
    from postharvest.reports.api import explain as make_report

    check_suffix(output, ".html")
    values = output.with_suffix(".values.csv")
    check_outputs([output, values], [model, *inputs])
    loaded = load(model)
    report = make_report(loaded, loaded.sheet_for(expand(inputs), assignments(given)), language)
    report.save(output)
    print(*report.verdict, f"\nReport: {output}", sep="\n")
    if report.data is not None:
        write_table(report.data, values)
        print(f"Values: {values}")
