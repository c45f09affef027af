"""The nine candidate learners of Xing et al. 2025 (doi:10.3389/fpls.2025.1553110), with ranges to tune.

The paper's tuned values are in a supplement that we lack. The defaults assume a standardised target.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from sklearn.ensemble import (
    AdaBoostRegressor,
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.linear_model import LinearRegression
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

Settings = Mapping[str, float]
_MOST_LEAVES = 2000  # bounds the model file, however many rows there are


class Range(NamedTuple):
    """Searched on a log scale. A whole-number default makes it a whole number."""

    default: float
    low: float
    high: float

    def at(self, position: float) -> float:
        value = float(self.low * (self.high / self.low) ** position)
        return round(value) if isinstance(self.default, int) else float(f"{value:.3g}")


@dataclass(frozen=True)
class Candidate:
    family: str
    ranges: dict[str, Range]


_FOREST = {"min_samples_leaf": Range(3, 1, 20), "max_features": Range(0.5, 0.15, 1.0)}
_BOOSTING = {
    "learning_rate": Range(0.04, 0.02, 0.3),
    "n_estimators": Range(150, 50, 300),
    "max_depth": Range(4, 2, 7),
}
CANDIDATES = {
    "LR": Candidate("single", {}),
    "SVR": Candidate(
        "single",
        {"C": Range(1.0, 0.1, 30), "gamma": Range(0.05, 0.003, 0.5), "epsilon": Range(0.1, 0.02, 0.3)},
    ),
    "MLP": Candidate("single", {"width": Range(64, 16, 128), "penalty": Range(0.35, 0.01, 2)}),
    "RF": Candidate("bagging", _FOREST),
    "ET": Candidate("bagging", _FOREST),
    "GBDT": Candidate("boosting", _BOOSTING | {"max_depth": Range(6, 2, 8)}),
    "XGBoost": Candidate("boosting", _BOOSTING),
    "AdaBoost": Candidate(
        "boosting",
        {
            "learning_rate": Range(0.5, 0.05, 1.5),
            "n_estimators": Range(30, 15, 60),
            "max_depth": Range(5, 2, 8),
        },
    ),
    "LightGBM": Candidate("boosting", _BOOSTING | {"min_child_samples": Range(10, 2, 40)}),
}


def make_learner(name: str, settings: Settings, rows: int, seed: int) -> Any:
    """Inputs are standardised for the single models; trees split the same either way."""
    values: dict[str, Any] = {key: span.default for key, span in CANDIDATES[name].ranges.items()} | dict(
        settings
    )
    match name:
        case "LR":
            return make_pipeline(StandardScaler(), LinearRegression())
        case "SVR":
            return make_pipeline(StandardScaler(), SVR(**values))
        case "MLP":
            # A weight penalty, not early stopping: scikit-learn's would hold out random rows, not groups.
            layers, alpha = (values["width"], values["width"] // 2), values["penalty"] * rows**0.5
            network = MLPRegressor(hidden_layer_sizes=layers, solver="lbfgs", alpha=alpha, random_state=seed)
            return make_pipeline(StandardScaler(), network)
        case "RF" | "ET":
            forest = RandomForestRegressor if name == "RF" else ExtraTreesRegressor
            return forest(max_leaf_nodes=_MOST_LEAVES, random_state=seed, **values)
        case "GBDT":
            return GradientBoostingRegressor(subsample=0.7, max_features=0.5, random_state=seed, **values)
        case "AdaBoost":
            tree = DecisionTreeRegressor(max_depth=values.pop("max_depth"), max_features=0.5)
            return AdaBoostRegressor(tree, random_state=seed, **values)
        case "XGBoost":
            from xgboost import XGBRegressor

            return XGBRegressor(subsample=0.7, max_bin=64, n_jobs=1, random_state=seed, **values)
    from lightgbm import LGBMRegressor

    return LGBMRegressor(n_jobs=1, verbose=-1, random_state=seed, **values)
