"""A stand-in for onnxruntime's CUDA build, which computes on the CPU and fails in the ways that CUDA does."""

import numpy as np
import onnxruntime
import pytest
from onnx import parser

from postharvest.errors import InputError
from postharvest.model import runtime
from postharvest.model.runtime import Session

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
ONES = {"x": np.ones((1, 1, 2, 2))}


def graph(nodes):
    return parser.parse_model(f"""
        <ir_version: 9, opset_import: ["" : 20]>
        doubling (float[n,1,2,2] x) => (float[n,1,2,2] y)
        <float[1,1,1,1] w = {{2}}, uint8[1,1,1,1] w8 = {{2}}, float one = {{1}}, uint8 zero = {{0}}>
        {{ {nodes} }}""").SerializeToString()


NETWORK = graph("y = Conv(x, w)")
NO_NETWORK = graph("y = Mul(x, w)")
EIGHT_BIT = graph("""
    half = Conv(x, w)
    q = QuantizeLinear(x, one, zero)
    c = QLinearConv(q, one, zero, w8, one, zero, one, zero)
    y = DequantizeLinear(c, one, zero)""")


@pytest.fixture
def gpu(monkeypatch):
    class Gpu(onnxruntime.InferenceSession):
        fault, options, runs, preloaded = None, None, 0, False

        def __init__(self, graph, options, providers, **more):
            self.on_gpu = providers[0] != CPU and Gpu.preloaded and Gpu.fault != "no libraries"
            if self.on_gpu and Gpu.fault == "no driver":
                raise RuntimeError("CUDA failure 35")
            if self.on_gpu:
                Gpu.options = providers[0][1]
            super().__init__(graph, options, [CPU], **more)

        def get_providers(self):
            return [CUDA, CPU] if self.on_gpu else [CPU]

        def run(self, names, feed):
            if self.on_gpu and Gpu.fault == "out of memory":
                raise RuntimeError("Failed to allocate memory")
            Gpu.runs += self.on_gpu
            return super().run(names, feed)

    def preload_dlls():
        Gpu.preloaded = True
        print("Skip loading CUDA and cuDNN DLLs since torch is imported.")

    monkeypatch.setattr(onnxruntime, "InferenceSession", Gpu)
    monkeypatch.setattr(onnxruntime, "preload_dlls", preload_dlls)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA, CPU])
    runtime._load_cuda_libraries.cache_clear()
    return Gpu


def test_a_network_runs_on_the_gpu_in_full_precision_and_prints_nothing(gpu, capsys, caplog):
    assert (Session(NETWORK, True).run(ONES)["y"] == 2).all()
    assert (gpu.runs, gpu.options["use_tf32"]) == (1, "0")
    assert not capsys.readouterr().out and not caplog.text


@pytest.mark.parametrize("content", [NO_NETWORK, EIGHT_BIT], ids=["no network", "8 bits"])
def test_other_graphs_stay_on_the_cpu(gpu, content):
    assert (Session(content, True).run(ONES)["y"] == 2).all()
    assert (gpu.runs, gpu.preloaded) == (0, False)


@pytest.mark.parametrize("fault", ["no libraries", "no driver", "out of memory"])
def test_the_cpu_takes_over_from_a_failing_gpu_and_says_so_once(gpu, fault, caplog):
    gpu.fault = fault
    session = Session(NETWORK, True)
    assert all((session.run(ONES)["y"] == 2).all() for _ in range(2))
    assert caplog.text.count("The GPU is not used") == 1


def test_a_damaged_graph_is_still_refused(gpu):
    with pytest.raises(InputError, match="does not load"):
        Session(NETWORK[:-9], True)
    with pytest.raises(InputError, match="does not run"):
        Session(NETWORK, True).run({"x": np.ones((1, 3))})
