"""Say in plain words what an evaluation shows."""

from postharvest.language import tr
from postharvest.model.evaluation import Evaluation, Outcome
from postharvest.model.intervals import FEW_GROUPS
from postharvest.model.manifest import Manifest


def _amount(outcome: Outcome, loss: float) -> str:
    return f"{1 - loss:.1%}" if outcome.target.classes else f"{loss:.3g}"


def _score(outcome: Outcome) -> str:
    values = {
        "target": outcome.target.name + (f" ({tr(outcome.target.unit)})" if outcome.target.unit else ""),
        "amount": _amount(outcome, outcome.losses().mean()),
        "rows": len(outcome.measured),
        "groups": len(set(outcome.groups)),
    }
    if outcome.target.classes:
        return tr("{target}: right in {amount} of {rows} samples from {groups} groups.", **values)
    return tr("{target}: off by {amount} on average, over {rows} samples from {groups} groups.", **values)


def _against_baseline(outcome: Outcome, baseline: str) -> str:
    values = {"baseline": tr(baseline), "amount": _amount(outcome, outcome.losses(baseline).mean())}
    gain = outcome.gain(baseline)
    if gain.low > 0:
        return tr("That is clearly better than {baseline} ({amount}).", **values)
    if gain.value > 0:
        return tr(
            "That is better than {baseline} ({amount}), but by no more than chance could give.", **values
        )
    return tr("That is no better than {baseline} ({amount}): on this data the model adds nothing.", **values)


def _trust(outcome: Outcome) -> list[str]:
    metrics = outcome.metrics()
    if "coverage" not in metrics:
        return []
    return [
        tr(
            "The 90% interval is {width:.3g} wide on average and holds {share:.0%} of the measured values.",
            width=metrics["interval_width"],
            share=metrics["coverage"],
        )
    ]


def simulation_caution(manifest: Manifest) -> list[str]:
    text = tr("This model was trained on simulated data. Its scores say nothing of a real crop.")
    return [text] if manifest.simulated else []


def verdict(evaluation: Evaluation, manifest: Manifest) -> list[str]:
    """One paragraph per target, then the cautions."""
    lines = simulation_caution(manifest)
    for outcome in evaluation.outcomes:
        comparison = [_against_baseline(outcome, name) for name in list(outcome.baselines)[:1]]
        lines.append(" ".join([_score(outcome), *comparison, *_trust(outcome)]))
    if 0 < len(manifest.groups) < FEW_GROUPS:
        lines.append(
            tr(
                "With only {groups} training groups, scores, intervals and confidences are approximate.",
                groups=len(manifest.groups),
            )
        )
    return lines + evaluation.notes
