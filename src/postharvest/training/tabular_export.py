"""Write fitted scikit-learn, LightGBM and XGBoost estimators, and linear maps, as ONNX graphs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from postharvest.model.arrays import Array

_OPSET, _IR_VERSION = 15, 8  # the newest that onnxmltools writes


def _matrix(name: str, width: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None, width])


def linear_graph(inputs: Mapping[str, int], weights: Array, bias: Array, output: str = "output") -> bytes:
    """`concatenate(inputs) @ weights + bias`, for inputs by name and width; empty ones are left out."""
    names = [name for name, width in inputs.items() if width]
    graph = helper.make_graph(
        [
            helper.make_node("Concat", names, ["joined"], axis=1),
            helper.make_node("Gemm", ["joined", "weights", "bias"], [output]),
        ],
        "linear",
        [_matrix(name, inputs[name]) for name in names],
        [_matrix(output, weights.shape[1])],
        [
            numpy_helper.from_array(np.asarray(weights, np.float32), "weights"),
            numpy_helper.from_array(np.asarray(bias, np.float32), "bias"),
        ],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION)
    return bytes(model.SerializeToString())


def _convert(estimator: Any, width: int, source: str, classifies: bool) -> onnx.ModelProto:
    library = type(estimator).__module__.partition(".")[0]
    model: onnx.ModelProto
    if library in ("lightgbm", "xgboost"):
        import onnxmltools
        from onnxmltools.convert.common.data_types import FloatTensorType

        types = [(source, FloatTensorType([None, width]))]
        if library == "lightgbm":
            model = onnxmltools.convert_lightgbm(
                estimator, initial_types=types, target_opset=_OPSET, zipmap=False
            )
        else:
            model = onnxmltools.convert_xgboost(estimator, initial_types=types, target_opset=_OPSET)
        return model
    from skl2onnx import convert_sklearn
    from skl2onnx.common.data_types import FloatTensorType as Floats

    model = convert_sklearn(
        estimator,
        initial_types=[(source, Floats([None, width]))],
        target_opset={"": _OPSET, "ai.onnx.ml": 3},
        options={"zipmap": False} if classifies else None,
    )
    return model


def estimator_graph(estimator: Any, width: int, source: str = "inputs", output: str = "output") -> bytes:
    """A regressor's [rows, 1] predictions, or a classifier's probabilities in the order of its `classes_`."""
    classifies = hasattr(estimator, "classes_")
    model = _convert(estimator, width, source, classifies)
    model.graph.name = type(estimator).__name__  # the converters draw a random one
    onnx.compose.add_prefix_graph(model.graph, "inner/", rename_inputs=False, inplace=True)
    model.graph.node.append(helper.make_node("Identity", [model.graph.output[-1].name], [output]))
    del model.graph.output[:]
    model.graph.output.append(_matrix(output, len(estimator.classes_) if classifies else 1))
    return bytes(model.SerializeToString())
