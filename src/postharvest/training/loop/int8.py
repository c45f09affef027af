"""Eight-bit convolutions: a quarter of the size, and faster, for networks made of full convolutions."""

import logging
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx
from numpy.typing import NDArray
from onnxruntime.quantization import QuantFormat, QuantType, quantize_static

Feed = Mapping[str, NDArray[Any]]

_BETWEEN_CONVOLUTIONS = {"Relu", "Add", "Mul", "MaxPool"}
SMALLEST_WORTHWHILE = 5_000_000
"""Bytes. A graph under this is quick already."""


class _Feeds:
    def __init__(self, feeds: Iterable[Feed]) -> None:
        self._feeds = iter(feeds)

    def get_next(self) -> Feed | None:
        return next(self._feeds, None)


def _nodes_to_convert(graph: onnx.GraphProto, narrowest: int) -> list[str]:
    """The wide 2-D convolutions and the steps on maps after them. Attention and the head stay float."""
    shapes = {value.name: value.type.tensor_type.shape.dim for value in graph.value_info}
    on_maps = [node for node in graph.node if len(shapes.get(node.output[0], ())) == 4]
    if any(a.name == "group" and a.i > 1 for node in on_maps for a in node.attribute):
        return []  # depthwise networks get slower, and much less accurate
    eight_bit: set[str] = set()
    names = []
    for node in on_maps:
        wide = node.op_type == "Conv" and shapes[node.output[0]][1].dim_value >= narrowest
        if wide or (node.op_type in _BETWEEN_CONVOLUTIONS and eight_bit & set(node.input)):
            eight_bit.update(node.output)
            names.append(node.name)
    return names


@contextmanager
def _without_advice() -> Iterator[None]:
    """The quantiser logs advice on the root logger, and by doing so would give that logger a handler."""
    quiet = logging.NullHandler()

    def wanted(record: logging.LogRecord) -> bool:
        return record.module != "quantize"

    logging.root.addHandler(quiet)
    logging.root.addFilter(wanted)
    try:
        yield
    finally:
        logging.root.removeHandler(quiet)
        logging.root.removeFilter(wanted)


def to_int8(graph: bytes, feeds: Iterable[Feed], narrowest: int = 0) -> bytes | None:
    """Convert the layers of `narrowest` channels or more, with ranges taken from these batches.

    None where the graph would gain nothing.
    """
    model = onnx.load_from_string(graph)
    nodes = _nodes_to_convert(model.graph, narrowest)
    if not nodes or len(graph) < SMALLEST_WORTHWHILE:
        return None
    with tempfile.TemporaryDirectory() as folder, _without_advice():
        path = Path(folder) / "int8.onnx"
        quantize_static(
            model,
            path,
            _Feeds(feeds),
            quant_format=QuantFormat.QOperator,
            op_types_to_quantize=["Conv", *_BETWEEN_CONVOLUTIONS],
            nodes_to_quantize=nodes,
            per_channel=True,
            # Full 8-bit weights overflow on processors without VNNI, and a model moves between machines.
            reduce_range=True,
            activation_type=QuantType.QUInt8,
            weight_type=QuantType.QInt8,
            calibration_providers=["CPUExecutionProvider"],
        )
        return path.read_bytes()
