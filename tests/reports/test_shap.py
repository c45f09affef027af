import numpy as np
import pytest
import shap

import postharvest
from postharvest.files.sheets import read_sheet
from postharvest.jobs.photo_model import read_rows
from postharvest.reports.shap_values import StackExplainer
from tests.helpers import absolute


def test_values_sum_to_the_reading_in_the_original_features(stack_file, new_leaves, tmp_path):
    model = postharvest.load(stack_file)
    report = postharvest.explain(model, new_leaves)
    values = report.data.filter(like="shap: ")
    assert values.sum(axis=1).to_numpy() == pytest.approx(
        model.predict(new_leaves)["moisture_predicted"], abs=0.01
    )
    assert "shap: position" in values
    report.save(tmp_path / "why.html")
    page = (tmp_path / "why.html").read_text(encoding="utf-8")
    assert "Dependence on period" in page
    assert page.count("data:image/png") == 3


@pytest.mark.parametrize(
    ("learners", "meta"),
    [("XGBoost", "LR"), ("LightGBM,ET", "LR"), ("AdaBoost,SVR", "LR"), ("LR,GBDT", "SVR")],
)
def test_values_agree_with_kernel_shap(leaves, new_leaves, learners, meta):
    options = {"target": "moisture", "group": "batch", "views": "front", "learners": learners, "meta": meta}
    file = postharvest.train("moisture", absolute(leaves).head(60), method="stacking", **options).file
    inputs = read_rows(file, read_sheet(new_leaves).take(np.array([1, 8])), keep=["inputs"]).kept["inputs"]
    explainer = StackExplainer(file)
    values = explainer.values(inputs)
    assert explainer.base + values.sum(axis=1) == pytest.approx(explainer.predict(inputs), abs=1e-3)
    kernel = shap.KernelExplainer(explainer.predict, explainer.background)
    assert values == pytest.approx(
        kernel.shap_values(inputs, l1_reg=0, silent=True), abs=0.05 * np.abs(values).max()
    )
