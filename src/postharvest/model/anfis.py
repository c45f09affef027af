"""A trained first-order Sugeno ANFIS (Jang 1993, doi:10.1109/21.256541)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from postharvest.language import phrase, tr
from postharvest.model.arrays import Array

# Every label holds to this degree at least, so that there is an answer where no triangle fires.
FLOOR = 1e-9

_SMALL, _MEDIUM, _LARGE = phrase("small"), phrase("medium"), phrase("large")
_WORDS = {2: (_SMALL, _LARGE), 3: (_SMALL, _MEDIUM, _LARGE)}


class ANFIS(NamedTuple):
    """All parameters are for inputs scaled to run from 0 to 1 over the training rows."""

    low: Array
    span: Array
    bells: Array
    """True for generalised bells, false for triangles."""
    premises: Array
    """[inputs, labels, 3]: a bell's width, centre and steepness, or a triangle's left, peak and right."""
    rules: Array
    """[rules, inputs]: the label that each rule asks of each input."""
    consequents: Array
    """[rules, inputs + 1]: each rule's slopes, then its constant."""

    def scaled(self, rows: Array) -> Array:
        return np.asarray((rows - self.low) / self.span)

    def memberships(self, scaled: Array) -> Array:
        """[rows, inputs, labels]."""
        first, centre, last = np.moveaxis(self.premises, -1, 0)
        if self.bells:
            with np.errstate(over="ignore"):
                return np.asarray(1 / (1 + np.abs((scaled[:, :, None] - centre) / first) ** (2 * last)))
        # Beyond the training range the outermost rules go on applying.
        value = scaled.clip(0, 1)[:, :, None]
        return np.asarray(
            np.minimum((value - first) / (centre - first), (last - value) / (last - centre)).clip(0)
        )

    def rule_labels(self) -> Array:
        """[rules, inputs * labels]: 1 where a rule uses a label."""
        return np.asarray(np.eye(self.premises.shape[1])[self.rules].reshape(len(self.rules), -1))

    def strengths(self, memberships: Array) -> Array:
        """[rows, rules]: the product of each rule's memberships, as a share of the row's total."""
        logs = np.log(memberships + FLOOR).reshape(len(memberships), -1) @ self.rule_labels().T
        fired = np.exp(logs - logs.max(axis=1, keepdims=True))
        return np.asarray(fired / fired.sum(axis=1, keepdims=True))

    def rule_outputs(self, scaled: Array) -> Array:
        return np.asarray(scaled @ self.consequents[:, :-1].T + self.consequents[:, -1])

    def predict(self, rows: Array) -> Array:
        scaled = self.scaled(rows)
        return np.asarray((self.strengths(self.memberships(scaled)) * self.rule_outputs(scaled)).sum(axis=1))

    def in_words(self, inputs: Sequence[str], output: str) -> list[str]:
        """Each rule as a sentence, in the inputs' own units."""
        labels = self.premises.shape[1]
        words = [tr(word) for word in _WORDS.get(labels, ())] or [
            f"{rank + 1}/{labels}" for rank in range(labels)
        ]
        centres = self.premises[:, :, 1] * self.span[:, None] + self.low[:, None]
        ranks = centres.argsort(axis=1).argsort(axis=1)
        slopes = self.consequents[:, :-1] / self.span
        constants = self.consequents[:, -1] - slopes @ self.low
        sentences = []
        for rule, rule_slopes, constant in zip(self.rules, slopes, constants, strict=True):
            conditions = [
                tr(
                    "{name} is {word} (near {centre:.3g})",
                    name=name,
                    word=words[rank[label]],
                    centre=near[label],
                )
                for name, label, rank, near in zip(inputs, rule, ranks, centres, strict=True)
            ]
            terms = "".join(
                f" {'-' if slope < 0 else '+'} {abs(slope):.4g} × {name}"
                for slope, name in zip(rule_slopes, inputs, strict=True)
            )
            formula = f"{output} = {constant:.4g}{terms}"
            sentences.append(
                tr(
                    "If {conditions}, then {formula}",
                    conditions=tr(" and ").join(conditions),
                    formula=formula,
                )
            )
        return sentences
