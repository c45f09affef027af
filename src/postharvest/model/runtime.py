"""Run the ONNX graphs of a model file, which may come from a stranger."""

import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from functools import cache
from typing import Any

import numpy as np

from postharvest.errors import InputError
from postharvest.model.arrays import Array
from postharvest.model.memory import release_freed_memory
from postharvest.parallel import cores
from postharvest.progress import log

_DTYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(uint8)": np.uint8}
_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_CUDA_OPTIONS = {
    "use_tf32": "0",  # the default keeps three digits, so readings would differ from machine to machine
    "cudnn_conv_algo_search": "HEURISTIC",  # the default tries every algorithm for each new batch size
}


def names_other_files(graph: bytes) -> bool:
    """Whether any tensor is stored as ONNX external data.

    Wherever such a tensor is nested, it has an entry whose key is the 8-byte string "location". The byte
    before a string ends its length: 8, or 0 where the length is padded.
    """
    return b"\x08location" in graph or b"\x00location" in graph


def _suits_gpu(graph: bytes) -> bool:
    """Only convolutions repay a GPU's start. CUDA has no 8-bit ones, and would copy each back to the CPU."""
    # A node's type is stored as the byte 0x22, its length and its name.
    return b"\x22\x04Conv" in graph and b"\x22\x0bQLinearConv" not in graph


@cache
def _load_cuda_libraries() -> None:
    """Those that pip installs are on no search path."""
    import onnxruntime

    with redirect_stdout(sys.stderr):  # it prints its complaints, and stdout may be the results
        onnxruntime.preload_dlls()


class Session:
    """One loaded graph. Threads may share it. It moves to the CPU if a GPU fails, at the start or later."""

    def __init__(self, graph: bytes, single_thread: bool) -> None:
        import onnxruntime

        if names_other_files(graph):
            raise InputError("The model file refers to other files (ONNX external data), so it is not run.")
        self._graph, self._threads = graph, 1 if single_thread else cores()
        if _CUDA in onnxruntime.get_available_providers() and _suits_gpu(graph):
            self._session = self._on_gpu()
        else:
            self._session = self._on_cpu()
        release_freed_memory()  # loading passes through several copies of the weights
        self.inputs = {node.name: _DTYPES.get(node.type) for node in self._session.get_inputs()}
        self.outputs = [node.name for node in self._session.get_outputs()]

    def _start(self, providers: list[object]) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self._threads
        options.log_severity_level = 4
        # On Linux, malloc reuses freed blocks nearly as quickly as this pool, and holds on to far less.
        options.enable_cpu_mem_arena = sys.platform != "linux"
        # One planned block for a whole run saves a twentieth of its time, but costs each thread 15 MB.
        options.enable_mem_pattern = options.enable_cpu_mem_arena or self._threads > 1
        options.add_session_config_entry("session.load_model_format", "ONNX")
        # Idle threads that keep spinning would take the cores from photo decoding.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # onnxruntime's own fallback prints to stdout.
        return onnxruntime.InferenceSession(self._graph, options, providers, enable_fallback=False)

    def _on_cpu(self) -> Any:
        try:
            return self._start([_CPU])
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise InputError(f"The model file is damaged: a graph does not load ({error}).") from error

    def _on_gpu(self) -> Any:
        """A provider is listed if onnxruntime was built with it, whatever this machine has."""
        _load_cuda_libraries()
        try:
            session = self._start([(_CUDA, _CUDA_OPTIONS), _CPU])
        except Exception as error:  # noqa: BLE001
            return self._instead_of_gpu(error)
        if _CUDA not in session.get_providers():
            log.warning("The GPU is not used: CUDA did not start. The CPU takes over.")
        return session

    def _instead_of_gpu(self, error: Exception) -> Any:
        session = self._on_cpu()
        log.warning(f"The GPU is not used: {error}. The CPU takes over.")
        return session

    def run(self, values: Mapping[str, Array]) -> dict[str, Array]:
        session = self._session
        try:
            feed = {name: np.ascontiguousarray(values[name], dtype) for name, dtype in self.inputs.items()}
            return dict(zip(self.outputs, session.run(None, feed), strict=True))
        except Exception as error:
            if _CUDA not in session.get_providers():
                raise InputError(f"The model file is damaged: a graph does not run ({error!r}).") from error
            if self._session is session:  # another thread may have moved it already
                self._session = self._instead_of_gpu(error)
        return self.run(values)
