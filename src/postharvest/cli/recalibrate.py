"""`postharvest recalibrate`"""

from pathlib import Path

from postharvest.cli.arguments import Output, check_outputs, check_suffix


def recalibrate(model: Path, sheet: Path, /, *, output: Output) -> None:
    """Correct a moisture model and its intervals for a new season, variety or camera.

    Parameters
    ----------
    model
        A .phm file.
    sheet
        20-30 new samples with their measured values, spread over the whole range.
    output
        The corrected model, NAME.phm.
    """
    from postharvest.cli.scores import Recalibration, print_recalibration
    from postharvest.jobs.recalibration import recalibrate as correct
    from postharvest.jobs.trained import load

    check_suffix(output, ".phm")
    check_outputs([output], [model, sheet])
    corrected = correct(load(model), sheet)
    corrected.save(output)
    print_recalibration(Recalibration.model_validate(corrected.info()["scores"]["recalibration"]))
    print(f"\nModel: {output}")
