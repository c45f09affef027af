"""Run the ONNX graphs of a model file, which may come from a stranger."""

from collections.abc import Mapping

import numpy as np

from postharvest.errors import InputError
from postharvest.model.arrays import Array
from postharvest.parallel import cores

_DTYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(uint8)": np.uint8}


def names_other_files(graph: bytes) -> bool:
    """Whether any tensor is stored as ONNX external data.

    Wherever such a tensor is nested, it has an entry whose key is the 8-byte string "location". The byte
    before a string ends its length: 8, or 0 where the length is padded.
    """
    return b"\x08location" in graph or b"\x00location" in graph


class Session:
    """One loaded graph. Threads may share it."""

    def __init__(self, graph: bytes, single_thread: bool) -> None:
        import onnxruntime

        if names_other_files(graph):
            raise InputError("The model file refers to other files (ONNX external data), so it is not run.")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1 if single_thread else cores()
        options.log_severity_level = 4
        options.add_session_config_entry("session.load_model_format", "ONNX")
        # Idle threads that keep spinning would take the cores from photo decoding.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        usable = onnxruntime.get_available_providers()
        providers = [name for name in ("CUDAExecutionProvider", "CPUExecutionProvider") if name in usable]
        try:
            self._session = onnxruntime.InferenceSession(graph, options, providers, enable_fallback=False)
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise InputError(f"The model file is damaged: a graph does not load ({error}).") from error
        self.inputs = {node.name: _DTYPES.get(node.type) for node in self._session.get_inputs()}
        self.outputs = [node.name for node in self._session.get_outputs()]

    def run(self, values: Mapping[str, Array]) -> dict[str, Array]:
        try:
            feed = {name: np.ascontiguousarray(values[name], dtype) for name, dtype in self.inputs.items()}
            return dict(zip(self.outputs, self._session.run(None, feed), strict=True))
        except Exception as error:
            raise InputError(f"The model file is damaged: a graph does not run ({error!r}).") from error
