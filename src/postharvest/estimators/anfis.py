"""ANFIS regression (Jang 1993, doi:10.1109/21.256541): a first-order Sugeno system with hybrid learning."""

from collections.abc import Iterator, Sequence
from itertools import islice, product
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cho_factor, cho_solve
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.model_selection import GroupShuffleSplit
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data

from postharvest.estimators.ridge_path import feature_spectrum, group_rows, held_out_residuals, mean_squares
from postharvest.model.anfis import ANFIS, FLOOR
from postharvest.model.arrays import Array
from postharvest.threads import one_blas_thread

RIDGES = 10.0 ** np.arange(-11.0, 1.0)  # per training row
_NARROWEST, _OVERHANG = 0.01, 0.25  # a label's least width and its centre's reach, in ranges of the input
_PATIENCE = 5
_STEP_RULES: dict[tuple[bool, ...], float] = {(True,) * 4: 1.1, (False, True) * 2: 0.9}


class ANFISRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Fuzzy rules of the form "if a is small and b is large, then y = a linear function of a and b".

    Each epoch solves the rules' linear functions by least squares, then moves the membership functions.

    Parameters
    ----------
    membership : "triangle", as in the fusion paper, or "bell", as in Jang's.
    n_labels : membership functions per input. They start evenly spread over its range.
    epochs : the most that are run.
    step : "gauss-newton" (damped) needs tens of epochs where Jang's "gradient" needs hundreds.
    step_size : the first length of a gradient step, in ranges of the inputs. It adapts by Jang's two rules.
    ridge : how hard, per row, each rule is pulled toward the one best plane; "auto" picks it on held-out
        groups (or rows). It keeps rules that few rows fire from going wild.
    early_stopping : choose the number of epochs on a quarter of the groups, then fit all rows for that many.
    max_rules : where the full grid has more, keep those that fit the most training rows.
    random_state : picks that quarter.

    Attributes
    ----------
    ridge_, n_iter_ : the penalty used, and the epochs run.
    loss_curve_ : the training RMSE at the start and after each epoch.
    model_ : the arrays that `predict` needs.
    """

    def __init__(
        self,
        membership: Literal["triangle", "bell"] = "triangle",
        n_labels: int = 3,
        epochs: int = 20,
        step: Literal["gauss-newton", "gradient"] = "gauss-newton",
        step_size: float = 0.05,
        ridge: float | Literal["auto"] = "auto",
        early_stopping: bool = False,
        max_rules: int = 81,
        random_state: Any = 0,
    ) -> None:
        self.membership = membership
        self.n_labels = n_labels
        self.epochs = epochs
        self.step = step
        self.step_size = step_size
        self.ridge = ridge
        self.early_stopping = early_stopping
        self.max_rules = max_rules
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Rows of one group, such as a cure, are held out together. Without groups, each row is."""
        rows, values = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2)
        check_consistent_length(rows, groups)
        self._check_settings()
        values, names = (
            values.astype(np.float64),
            np.arange(len(rows)) if groups is None else np.asarray(groups),
        )
        start = self._start(rows)
        scaled = start.scaled(rows)
        with one_blas_thread():
            self.ridge_ = _best_ridge(start, scaled, values, names) if self.ridge == "auto" else self.ridge
            epochs = self._best_epochs(start, rows, values, names) if self.early_stopping else self.epochs
            best, self.loss_curve_ = None, []
            for state in islice(self._learn(start, scaled, values), epochs + 1):
                best = state if best is None or state.loss < best.loss else best
                self.loss_curve_.append(float(np.sqrt(np.mean(state.residuals**2))))
        assert best is not None
        self.model_, self.n_iter_ = best.model, len(self.loss_curve_) - 1
        return self

    def predict(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        return self.model_.predict(validate_data(self, X, dtype=np.float64, reset=False))

    def rules(self, inputs: Sequence[str] | None = None, output: str = "y") -> list[str]:
        """The rules in words. The inputs' names default to those of the training table's columns."""
        check_is_fitted(self)
        known = getattr(self, "feature_names_in_", [f"x{index}" for index in range(self.n_features_in_)])
        return self.model_.in_words(list(known if inputs is None else inputs), output)

    def _check_settings(self) -> None:
        rules = {
            "membership": (self.membership in ("triangle", "bell"), '"triangle" or "bell"'),
            "step": (self.step in ("gauss-newton", "gradient"), '"gauss-newton" or "gradient"'),
            "n_labels": (self.n_labels >= 2, "2 or more"),
            "epochs": (self.epochs >= 0, "0 or more"),
            "step_size": (self.step_size > 0, "positive"),
            "max_rules": (self.max_rules >= 1, "1 or more"),
            "ridge": (
                self.ridge == "auto" if isinstance(self.ridge, str) else self.ridge >= 0,
                '"auto" or 0 or more',
            ),
        }
        for name, (holds, wanted) in rules.items():
            if not holds:
                raise ValueError(f"{name} is {getattr(self, name)!r}, but must be {wanted}.")

    def _start(self, rows: Array) -> ANFIS:
        inputs, bells = rows.shape[1], self.membership == "bell"
        low, span = rows.min(axis=0), np.where(np.ptp(rows, axis=0) > 0, np.ptp(rows, axis=0), 1.0)
        centres, gap = np.linspace(0, 1, self.n_labels), 1 / (self.n_labels - 1)
        shape = (gap / 2, centres, 2.0) if bells else (centres - gap, centres, centres + gap)
        premises = np.tile(np.stack(np.broadcast_arrays(*shape), axis=1), (inputs, 1, 1))
        if self.n_labels**inputs <= self.max_rules:
            rules = np.array(list(product(range(self.n_labels), repeat=inputs)))
        else:
            cells, counts = np.unique(
                np.rint((rows - low) / span / gap).astype(int), axis=0, return_counts=True
            )
            rules = cells[np.argsort(-counts, kind="stable")[: self.max_rules]]
        return ANFIS(low, span, np.array(bells), premises, rules, np.zeros((len(rules), inputs + 1)))

    def _best_epochs(self, start: ANFIS, rows: Array, y: Array, groups: Array) -> int:
        splitter = GroupShuffleSplit(1, test_size=0.25, random_state=self.random_state)
        train, test = next(splitter.split(rows, groups=groups))
        errors: list[float] = []
        for state in islice(self._learn(start, start.scaled(rows[train]), y[train]), self.epochs + 1):
            errors.append(float(np.mean((state.model.predict(rows[test]) - y[test]) ** 2)))
            if len(errors) - np.argmin(errors) > max(_PATIENCE, self.epochs // 10):
                break
        # A gain of under a per cent is luck, and not worth rules that are harder to read.
        return int(np.argmax(np.array(errors) <= 1.01 * min(errors)))

    def _learn(self, start: ANFIS, scaled: Array, y: Array) -> Iterator["_State"]:
        problem = _Problem(scaled, y, float(self.ridge_))
        first = problem.solve(start)
        return (
            problem.descend(first, self.step_size) if self.step == "gradient" else problem.gauss_newton(first)
        )


class _State(NamedTuple):
    model: ANFIS
    memberships: Array
    strengths: Array
    design: Array
    factor: Any
    residuals: Array
    loss: float


def _design(strengths: Array, scaled: Array) -> Array:
    """Each rule's strength times each input and 1. Centred inputs keep a slope from shifting a level."""
    terms = np.column_stack([scaled - 0.5, np.ones(len(scaled))])
    return np.asarray(strengths[:, :, None] * terms[:, None, :]).reshape(len(scaled), -1)


def _plane(scaled: Array, y: Array) -> tuple[Array, Array]:
    """The one best plane's coefficients, and what it leaves of y."""
    terms = np.column_stack([scaled, np.ones(len(scaled))])
    plane = np.linalg.lstsq(terms, y, rcond=1e-7)[0]
    return plane, y - terms @ plane


def _best_ridge(start: ANFIS, scaled: Array, y: Array, groups: Array) -> float:
    spectrum, _ = feature_spectrum(_design(start.strengths(start.memberships(scaled)), scaled))
    residuals = held_out_residuals(
        spectrum, _plane(scaled, y)[1][:, None], RIDGES * len(y), group_rows(groups)
    )
    return float(RIDGES[mean_squares(residuals).argmin()])


class _Problem:
    """The two halves of hybrid learning, on one set of rows."""

    def __init__(self, scaled: Array, y: Array, ridge: float) -> None:
        self.scaled, self.y, self.penalty = scaled, y, max(ridge, 1e-13) * len(y)
        self.plane, self.rest = _plane(scaled, y)

    def solve(self, model: ANFIS) -> _State:
        """The forward pass: the best consequents for these premises."""
        memberships = model.memberships(self.scaled)
        strengths = model.strengths(memberships)
        design = _design(strengths, self.scaled)
        gram = design.T @ design
        gram.flat[:: len(gram) + 1] += self.penalty
        factor = cho_factor(gram, overwrite_a=True, check_finite=False)
        change = cho_solve(factor, design.T @ self.rest, check_finite=False)
        residuals = self.rest - design @ change
        loss = float(residuals @ residuals + self.penalty * change @ change)
        consequents = change.reshape(len(model.rules), -1)
        consequents[:, -1] -= 0.5 * consequents[:, :-1].sum(axis=1)
        model = model._replace(consequents=consequents + self.plane)
        return _State(model, memberships, strengths, design, factor, residuals, loss)

    def jacobian(self, state: _State) -> Array:
        """The backward pass: [rows, premises], how each output moves with each premise parameter."""
        model, degree = state.model, state.memberships
        pull = state.strengths * (model.rule_outputs(self.scaled) - (self.y - state.residuals)[:, None])
        by_degree = (pull @ model.rule_labels()).reshape(degree.shape) / (degree + FLOOR)
        first, centre, last = np.moveaxis(model.premises, -1, 0)
        if model.bells:
            gap = self.scaled[:, :, None] - centre
            gap = np.where(np.abs(gap) < 1e-12, 1e-12, gap)
            bend = 2 * degree * (1 - degree)
            slopes = [bend * last / first, bend * last / gap, -bend * np.log(np.abs(gap / first))]
        else:
            rising = self.scaled[:, :, None] < centre
            up, down = (degree > 0) * rising / (centre - first), (degree > 0) * ~rising / (last - centre)
            slopes = [(degree - 1) * up, degree * (down - up), (1 - degree) * down]
        return np.asarray((by_degree[..., None] * np.stack(slopes, axis=-1)).reshape(len(degree), -1))

    def moved(self, state: _State, change: Array) -> _State:
        premises = state.model.premises + change.reshape(state.model.premises.shape)
        first, centre, last = np.moveaxis(premises, -1, 0)
        centre = centre.clip(-_OVERHANG, 1 + _OVERHANG)
        if state.model.bells:
            first, last = np.maximum(first, _NARROWEST), last.clip(0.6, 20)
        else:
            first, last = np.minimum(first, centre - _NARROWEST), np.maximum(last, centre + _NARROWEST)
        return self.solve(state.model._replace(premises=np.stack([first, centre, last], axis=-1)))

    def descend(self, state: _State, length: float) -> Iterator[_State]:
        """Jang's steps: a tenth longer after four falls in a row, a tenth shorter after two zigzags."""
        falls: list[bool] = []
        while True:
            yield state
            downhill = self.jacobian(state).T @ state.residuals
            if not (size := np.linalg.norm(downhill)):
                return
            before, state = state, self.moved(state, length * downhill / size)
            falls = [*falls[-3:], state.loss < before.loss]
            if factor := _STEP_RULES.get(tuple(falls)):
                length, falls = length * factor, []

    def gauss_newton(self, state: _State) -> Iterator[_State]:
        """Levenberg-Marquardt steps that allow for the consequents following them (variable projection)."""
        damping = 0.1
        while True:
            yield state
            jacobian = self.jacobian(state)
            shared = state.design.T @ jacobian
            curvature = jacobian.T @ jacobian - shared.T @ cho_solve(state.factor, shared, check_finite=False)
            downhill, unit = (
                jacobian.T @ state.residuals,
                np.eye(len(curvature)) * np.trace(curvature) / len(curvature),
            )
            if not unit[0, 0] > 1e-300:
                return
            for _ in range(8):
                trial = self.moved(state, np.linalg.solve(curvature + damping * unit, downhill))
                if trial.loss < state.loss:
                    break
                damping *= 5
            else:
                return
            state, damping = trial, max(damping / 3, 1e-9)
