"""The stacking paper as one would write it with OpenCV, scikit-image and scikit-learn: the reference."""

from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from skimage.color import rgb2lab
from skimage.feature import graycomatrix, graycoprops
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor, StackingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.common import DATA

AVOCADO = DATA / "avocado"


def stock_features(path: Path) -> list[float]:
    bgr = cv2.imread(str(path))
    grey = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
    coloured = cv2.inRange(cv2.cvtColor(bgr, cv2.COLOR_BGR2HSV), (15, 20, 15), (175, 255, 255))
    _, dark = cv2.threshold(cv2.medianBlur(grey, 5), 0, 255, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)
    mask = (coloured | dark) > 0
    rgb = bgr[..., ::-1][mask]
    colours = np.hstack([rgb, rgb2lab(rgb)])
    pairs = graycomatrix(np.where(mask, grey // 8, 32), [1], np.arange(4) * np.pi / 4, 33, symmetric=True)[
        :32, :32
    ]
    texture = [
        graycoprops(pairs, name).mean()
        for name in ("ASM", "contrast", "correlation", "homogeneity", "entropy")
    ]
    return [*colours.mean(axis=0), *colours.std(axis=0), *texture]


def _inputs(rows: pd.DataFrame) -> np.ndarray:
    paths = [AVOCADO / name for pair in zip(rows["front"], rows["back"], strict=True) for name in pair]
    features = np.reshape(Parallel(n_jobs=-1)(map(delayed(stock_features), paths)), (len(rows), -1))
    return np.column_stack([features, pd.factorize(rows["storage"], sort=True)[0]])


def stock_mae() -> float:
    """On the avocado test fruit, from photos and storage."""
    train, test = (
        pd.read_csv(AVOCADO / f"{part}.csv").dropna(subset="days_left") for part in ("train", "test")
    )
    learners = [
        ("mlp", MLPRegressor(max_iter=500, random_state=0)),
        ("rf", RandomForestRegressor(random_state=0)),
        ("gbdt", GradientBoostingRegressor(random_state=0)),
    ]
    stack = make_pipeline(StandardScaler(), StackingRegressor(learners, LinearRegression(), n_jobs=-1))
    predicted = stack.fit(_inputs(train), train["days_left"]).predict(_inputs(test))
    return float(np.abs(predicted - test["days_left"]).mean())


if __name__ == "__main__":
    print(f"Stock stack, MAE on the avocado test fruit: {stock_mae():.3f}")
