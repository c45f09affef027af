"""`postharvest evaluate`"""

from json import dumps
from pathlib import Path

from postharvest.cli.arguments import Json, OptionalOutput, Scheduler, check_outputs, check_suffix
from postharvest.language import Language, speaking


def evaluate(
    model: Path,
    sheet: Path,
    /,
    *,
    json: Json = False,
    output: OptionalOutput = None,
    language: Language = "en",
    scheduler: Scheduler = None,
) -> int:
    """Score a model on measured samples, beside the clock alone.

    Parameters
    ----------
    model
        A .phm file.
    sheet
        Samples with their measured values, from groups that the model was not trained on.
    output
        An .html report to write.
    language
        The language of the report.
    """
    from postharvest.cli.scores import Scores, print_scores
    from postharvest.jobs.trained import load
    from postharvest.model.verdict import verdict
    from postharvest.parallel import cluster

    check_suffix(output, ".html")
    check_outputs([output], [model, sheet])
    loaded = load(model)
    with speaking(language), cluster(scheduler):
        evaluation = loaded.evaluate(sheet)
        if output:
            from postharvest.reports.evaluation import evaluation_report

            evaluation_report(loaded.file.manifest, evaluation).save(output)
        if json:
            print(dumps(evaluation.summary(), indent=1))
        else:
            print(*verdict(evaluation, loaded.file.manifest), sep="\n")
            print_scores(Scores.model_validate(evaluation.summary()))
    return 1 if evaluation.figures.get("rows_unreadable") else 0
