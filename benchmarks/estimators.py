"""ANFIS against anfis-toolbox, and LS-SVM tuning against scikit-learn's grid search."""

import time

import anfis_toolbox
import numpy as np
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold

from benchmarks.common import DATA, show
from postharvest.estimators import ANFISRegressor, LSSVMRegressor
from postharvest.estimators.lssvm import GAMMAS, SIGMA_FACTORS, typical_distance
from postharvest.simulation.barn import Loads
from postharvest.simulation.cures import curer_log


def timed(fit, rounds=1):
    """The fitted model, and the least wall and processor seconds that it took."""
    seconds = []
    for _ in range(rounds):
        start = np.array([time.perf_counter(), time.process_time()])
        model = fit()
        seconds.append([time.perf_counter(), time.process_time()] - start)
    return model, dict(zip(("wall s", "CPU s"), np.min(seconds, axis=0), strict=True))


def anfis():
    train, check = (
        np.loadtxt(DATA / "mackey-glass" / f"jang-example4-data.{part}") for part in ("trn", "chk")
    )
    contenders = {
        "ours, 2 bells, default settings": ANFISRegressor("bell", 2),
        "ours, 2 bells, 3 epochs": ANFISRegressor("bell", 2, epochs=3),
        "ours, 2 bells, Jang's gradient steps, 500 epochs": ANFISRegressor("bell", 2, 500, "gradient", 0.01),
        "ours, every default (3 triangles, 81 rules)": ANFISRegressor(),
    }
    for optimiser, rate, epochs in [
        ("hybrid", None, 100),
        ("hybrid", 1.0, 100),
        ("hybrid_adam", 0.01, 100),
        ("hybrid_adam", 0.01, 500),
    ]:
        name = f"anfis-toolbox, 2 bells, {optimiser}, rate {rate or 'default'}, {epochs} epochs"
        contenders[name] = anfis_toolbox.ANFISRegressor(
            n_mfs=2, mf_type="bell", optimizer=optimiser, learning_rate=rate, epochs=epochs
        )
    rows = []
    for name, learner in contenders.items():
        _, seconds = timed(
            lambda learner=learner: learner.fit(train[:, :4], train[:, 4]), 3 if "ours" in name else 1
        )
        errors = learner.predict(check[:, :4]).ravel() - check[:, 4]
        rows.append({"": name, "check NDEI": np.sqrt(np.mean(errors**2)) / check[:, 4].std(), **seconds})
    show("Mackey-Glass (Jang: 0.007)", rows)


def lssvm(grouped):
    log = curer_log(Loads.draw(20, 0))[0]
    seen = log.cure.isin(log.cure.unique()[:10])
    train = log[seen].sample(452, random_state=0)
    test = log[~seen] if grouped else log[seen].drop(train.index)
    features = [
        name for name in log if name.endswith(("_mean", "_std")) or name.startswith(("odour", "stem"))
    ]
    x, new = (
        ((part[features] - train[features].mean()) / train[features].std()).to_numpy()
        for part in (train, test)
    )
    # Kernel ridge has no bias term, so it is given a centred target.
    y, truth = (part.switch_hour.to_numpy() - train.switch_hour.mean() for part in (train, test))
    groups, sigmas = train.cure.to_numpy() if grouped else None, SIGMA_FACTORS * typical_distance(x)
    ours = LSSVMRegressor(sigmas, GAMMAS, standardise=False)
    folds = GroupKFold(10) if grouped else KFold(10, shuffle=True, random_state=0)
    grid = {"gamma": 1 / sigmas**2, "alpha": 1 / GAMMAS}
    search = GridSearchCV(KernelRidge(kernel="rbf"), grid, cv=folds, scoring="neg_mean_squared_error")
    rows = []
    for name, learner, rounds in [("LSSVMRegressor", ours, 7), ("GridSearchCV(KernelRidge)", search, 1)]:
        _, seconds = timed(lambda learner=learner: learner.fit(x, y, groups=groups), rounds)
        rows.append(
            {"": name, "held-out RMSE": np.sqrt(np.mean((learner.predict(new) - truth) ** 2)), **seconds}
        )
    show(f"452 simulated rows, 130 settings, holding out {'cures' if grouped else 'rows'}", rows)
    out = groups == groups[0] if grouped else np.arange(len(y)) == 0
    refitted = LSSVMRegressor(ours.sigma_, ours.gamma_, standardise=False).fit(x[~out], y[~out])
    print(
        f"closed form against refitting: {np.abs(refitted.predict(x[out]) - ours.held_out_[out]).max():.1e} h"
    )


if __name__ == "__main__":
    anfis()
    lssvm(grouped=False)
    lssvm(grouped=True)
