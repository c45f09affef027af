"""Turn a trained network into an ONNX graph."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from postharvest.training.loop.hardware import seeded

OPSET = 20


def export_onnx(
    network: nn.Module,
    inputs: Mapping[str, NDArray[Any]],
    outputs: Sequence[str],
    free_axes: Mapping[str, Sequence[int]] | None = None,
) -> bytes:
    """Export with a free batch size. `inputs` are example rows, in the order of the network's arguments.

    `free_axes` names further axes of the inputs whose length may change.
    """
    # An example of one row would fix the batch size at one.
    examples = tuple(torch.as_tensor(np.stack([array[0], array[0]])) for array in inputs.values())
    examples = tuple(tensor.float() if tensor.is_floating_point() else tensor for tensor in examples)
    shapes = [
        dict.fromkeys([0, *(free_axes or {}).get(name, ())], torch.export.Dim.DYNAMIC) for name in inputs
    ]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with seeded(0), warnings.catch_warnings(action="ignore"):  # the exporter is not thread-safe
        program = torch.onnx.export(
            network.eval(),
            examples,
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_shapes=tuple(shapes),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # The exporter's notes hold the paths of this machine's source files.
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")
    return bytes(model.SerializeToString())
