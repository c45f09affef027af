import numpy as np
import onnx
import torch
from torch import nn

from postharvest.model.runtime import Session
from postharvest.training.loop import export_onnx, int8, seeded
from postharvest.training.loop.export import export_chain

X = np.random.default_rng(0).random((5, 3, 8, 8), np.float32)


class Skipping(nn.Module):
    def __init__(self, groups=1):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 32, 3), nn.Conv2d(32, 32, 3, padding=1, groups=groups)

    def forward(self, x):
        early = self.first(x).relu()
        return (early + self.second(early)).mean((2, 3)), early.mean((2, 3))


def run(graphs, x=X):
    values = {"x": x}
    for graph in graphs:
        values |= Session(graph, single_thread=True).run(values)
    return values


def test_a_network_too_large_for_one_graph_runs_as_a_chain():
    network = Skipping()
    graphs = export_chain(network, {"x": X}, ["output", "early"], largest=38_000)
    assert len(graphs) > 1
    for rows in (X, X[:1]):
        values = run(graphs, rows)
        for name, expected in zip(("output", "early"), network(torch.as_tensor(rows)), strict=True):
            np.testing.assert_allclose(values[name], expected.detach(), atol=1e-5)
    assert not any(b"test_export" in graph for graph in graphs)


def test_int8_is_small_and_close_and_spares_depthwise_networks(monkeypatch):
    monkeypatch.setattr(int8, "SMALLEST_WORTHWHILE", 0)
    with seeded(0):
        full, depthwise = (export_onnx(Skipping(groups), {"x": X}, ["output", "early"]) for groups in (1, 32))
    small = int8.to_int8(full, [{"x": X}])
    assert len(small) < len(full) / 2
    assert "Conv" not in {node.op_type for node in onnx.load_from_string(small).graph.node}
    np.testing.assert_allclose(run([small])["output"], run([full])["output"], atol=0.02)
    assert int8.to_int8(depthwise, [{"x": X}]) is None
