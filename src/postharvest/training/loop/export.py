"""Turn a trained network into an ONNX graph."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnxscript import ir
from torch import nn

from postharvest.training.loop.hardware import seeded

OPSET = 20
LARGEST_GRAPH = 1_900_000_000
"""Bytes of weights. One ONNX file cannot pass 2 GiB."""


def export_onnx(
    network: nn.Module,
    inputs: Mapping[str, NDArray[Any]],
    outputs: Sequence[str],
    free_axes: Mapping[str, Sequence[int]] | None = None,
) -> bytes:
    """Export with a free batch size. `inputs` are example rows, in the order of the network's arguments.

    `free_axes` names further axes of the inputs whose length may change.
    """
    return _serialised(_trace(network, inputs, outputs, free_axes or {}))


def export_chain(
    network: nn.Module,
    inputs: Mapping[str, NDArray[Any]],
    outputs: Sequence[str],
    largest: int = LARGEST_GRAPH,
) -> list[bytes]:
    """Export as graphs to run in order, each fed by the earlier ones. There is one unless it is too large."""
    model = _trace(network, inputs, outputs, {})
    parts: list[list[ir.Node]] = [[]]
    size = 0
    for node in model.graph:
        weights = sum(
            v.const_value.nbytes for v in node.inputs if v is not None and v.const_value is not None
        )
        if size and size + weights > largest:
            parts.append([])
            size = 0
        parts[-1].append(node)
        size += weights
    if len(parts) == 1:
        return [_serialised(model)]
    return [
        _serialised(ir.Model(_subgraph(model.graph, part), ir_version=model.ir_version)) for part in parts
    ]


def _subgraph(graph: ir.Graph, nodes: list[ir.Node]) -> ir.GraphView:
    inside = set(nodes)
    taken = dict.fromkeys(v for n in nodes for v in n.inputs if v is not None and v.producer() not in inside)
    given = [v for n in nodes for v in n.outputs if v.is_graph_output() or set(v.consumers()) - inside]
    return ir.GraphView(
        [value for value in taken if not value.is_initializer()],
        given,
        nodes=nodes,
        initializers=[value for value in taken if value.is_initializer()],
        opset_imports=graph.opset_imports,
        name=graph.name,
    )


def _trace(
    network: nn.Module,
    inputs: Mapping[str, NDArray[Any]],
    outputs: Sequence[str],
    free_axes: Mapping[str, Sequence[int]],
) -> ir.Model:
    # An example of one row would fix the batch size at one.
    examples = tuple(torch.as_tensor(np.stack([array[0], array[0]])) for array in inputs.values())
    examples = tuple(tensor.float() if tensor.is_floating_point() else tensor for tensor in examples)
    shapes = [dict.fromkeys([0, *free_axes.get(name, ())], torch.export.Dim.DYNAMIC) for name in inputs]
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
    return program.model


def _serialised(model: ir.Model) -> bytes:
    proto: onnx.ModelProto = ir.serde.serialize_model(model)
    graph = proto.graph
    # The exporter's notes hold the paths of this machine's source files.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")
    return bytes(proto.SerializeToString())
