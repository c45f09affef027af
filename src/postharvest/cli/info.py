"""`postharvest info`"""

from json import dumps
from pathlib import Path

from postharvest.cli.arguments import Json
from postharvest.errors import InputError


def info(model: Path, /, *, json: Json = False) -> None:
    """Say what a model reads, and how well.

    Parameters
    ----------
    model
        A .phm file.
    """
    from postharvest.model.file import read_model_file

    manifest = read_model_file(model).manifest
    if json:
        print(dumps(manifest.model_dump(mode="json"), indent=1))
        return
    from pydantic import ValidationError

    from postharvest.cli.scores import Scores, print_recalibration, print_scores

    try:
        scores = Scores.model_validate(manifest.scores)
    except ValidationError as error:
        raise InputError(f"{model} is damaged (its scores). Copy it again.") from error

    def described(name: str, detail: str) -> str:
        return f"{name} ({detail})" if detail else name

    held_out = f" in {len(manifest.groups)} groups of '{manifest.group}'" if manifest.group else ""
    facts = {
        "Job": f"{manifest.job}, by {manifest.method}",
        "Predicts": ", ".join(
            described(target.name, ", ".join(target.classes) or target.unit) for target in manifest.targets
        ),
        "Views": ", ".join(manifest.views),
        "Columns": ", ".join(
            described(column.name, ", ".join(column.categories)) for column in manifest.inputs
        ),
        "Trained on": f"{manifest.rows} {'SIMULATED ' if manifest.simulated else ''}rows{held_out}",
        "Made": f"{manifest.created:%Y-%m-%d} by postharvest {manifest.version}, format {manifest.format}",
    }
    print(*(f"{name + ':':<12}{value}" for name, value in facts.items() if value), sep="\n")
    print("\nScores on groups held out in training:")
    print_scores(scores)
    if scores.recalibration:
        print()
        print_recalibration(scores.recalibration)
