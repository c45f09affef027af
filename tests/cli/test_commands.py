import json
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from tests.helpers import absolute

TRAINING_LIBRARIES = [
    "torch",
    "timm",
    "sklearn",
    "lightgbm",
    "xgboost",
    "onnx",
    "matplotlib",
    "shap",
    "jinja2",
]
QUICK = ["--target", "moisture", "--group", "batch", "--method", "stacking", "--learners", "LR"]


def without_training_libraries(*words):
    code = f"import sys; sys.modules.update(dict.fromkeys({TRAINING_LIBRARIES})); "
    code += "import postharvest.cli as c; sys.exit(c.main())"
    return subprocess.run(
        [sys.executable, "-c", code, *map(str, words)], capture_output=True, encoding="utf-8"
    )


def test_train_writes_the_model_report_and_held_out_rows_and_nothing_else(cli, leaves, tmp_path):
    status, out, _ = cli(
        "train",
        "moisture",
        leaves,
        *QUICK,
        "--use",
        "position,day",
        "--language",
        "zh",
        "-o",
        tmp_path / "m.phm",
    )
    assert status == 0
    assert "模拟" in out
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.held-out.csv", "m.html", "m.phm"]
    assert pd.read_csv(tmp_path / "m.held-out.csv")["moisture_predicted"].notna().sum() == 100
    info = json.loads(cli("info", tmp_path / "m.phm", "--json")[1])
    assert [column["name"] for column in info["inputs"]] == ["position", "day"]
    assert "100 SIMULATED rows in 5 groups" in cli("info", tmp_path / "m.phm")[1]


def test_predict_and_evaluate_need_no_training_library(stack, stack_file, new_leaves, tmp_path):
    assert (
        without_training_libraries("predict", stack_file, new_leaves, "-o", tmp_path / "out.csv").returncode
        == 0
    )
    expected = stack.predict(new_leaves)["moisture_predicted"]
    assert list(pd.read_csv(tmp_path / "out.csv")["moisture_predicted"]) == list(expected)
    scores = json.loads(without_training_libraries("evaluate", stack_file, new_leaves, "--json").stdout)
    assert scores["targets"]["moisture"]["rows"] == 30


def test_a_missing_extra_names_the_install_command(leaves, tmp_path):
    result = without_training_libraries("train", "moisture", leaves, *QUICK, "-o", tmp_path / "m.phm")
    assert result.returncode == 2
    assert 'pip install ".[train]"' in result.stderr


def test_one_damaged_photo_costs_one_row(cli, stack_file, new_leaves, tmp_path):
    rows = absolute(new_leaves)
    (tmp_path / "cut.jpg").write_bytes(b"\xff\xd8\xff\xe0")
    rows.loc[7, "front"] = "cut.jpg"
    rows.to_csv(tmp_path / "rows.csv", index=False)
    assert cli("predict", stack_file, tmp_path / "rows.csv", "-o", tmp_path / "out.csv")[0] == 1
    table = pd.read_csv(tmp_path / "out.csv")
    assert list(table.index[table["moisture_predicted"].isna()]) == [7]
    assert "cut.jpg" in table["flag"][7]


def test_loose_photos_are_paired_by_name(cli, stack, stack_file, new_leaves, tmp_path):
    row = absolute(new_leaves).iloc[[4]]
    for view, name in (("front", "叶1_正面.jpg"), ("back", "叶1_背面.jpg")):
        shutil.copy(row[view].item(), tmp_path / name)
    given = f"position={row['position'].item()}"
    assert cli("predict", stack_file, tmp_path, "--given", given, "-o", tmp_path / "out.json")[0] == 0
    (result,) = json.loads((tmp_path / "out.json").read_text(encoding="utf-8"))
    assert result["moisture_predicted"] == stack.predict(row)["moisture_predicted"].item()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("predict {sheet} {sheet} -o {out}", "not a postharvest model"),
        ("predict {model} {out}.gone.csv -o {out}", "gone.csv"),
        ("predict {model} {folder}/*.jpg -o {out}", "There is no file"),
        ("predict {model} {sheet} -o {sheet}", "also an input"),
        ("predict {model} {sheet} --recall 7", "--recall"),
        ("train moisture {sheet} --target moisture -o m.phm", "--group"),
        ("train moisture {sheet} --target moisture --group batch -o {out}", "must end in .phm"),
        ("train moisture {sheet} --target moisture --group batch --method best -o m.phm", "--method"),
        ("simulate leaves -o {folder}", "already holds other files"),
        ("trian", "train"),
    ],
)
def test_a_refusal_is_one_message_and_harms_nothing(cli, stack_file, new_leaves, tmp_path, words, message):
    out = tmp_path / "out.csv"
    out.write_text("earlier")
    names = {"model": stack_file, "sheet": new_leaves, "out": out, "folder": tmp_path}
    status, printed, error = cli(*(word.format(**names) for word in words.split()))
    assert (status, printed, out.read_text()) == (2, "", "earlier")
    assert message in error
    assert error.count("\n") == 1


def test_help_loads_no_heavy_library():
    code = "import sys, postharvest.cli as c; c.main(['--help']); "
    code += "print({'numpy', 'pydantic'} & set(sys.modules))"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, encoding="utf-8").stdout
    assert "recalibrate" in printed
    assert printed.endswith("set()\n")
