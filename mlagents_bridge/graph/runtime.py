"""Run a model in onnxruntime. This is the only module that imports it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read once, as onnxruntime loads

import numpy as np
import onnxruntime

from ..errors import ModelError
from ..text import plain
from .model import Model

onnxruntime.disable_telemetry_events()  # older Windows builds ignore the variable

_WARNING, _FATAL = 2, 4  # onnxruntime's log levels


class RunError(ModelError):
    """onnxruntime cannot load or run a model. The message is only onnxruntime's reason, for the caller to explain."""


class Session:
    """A model that runs on one thread and without graph optimisations, so that what runs is what the file says."""

    name = "onnxruntime"

    def __init__(self, model: Model) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = _FATAL
        # Both keep tensors alive after their last reader. The arena, which stays on, already reuses freed memory.
        options.enable_mem_pattern = options.enable_mem_reuse = False
        self._describe(model)
        data = model.proto.SerializeToString()
        # Resize warns of this old mode through the whole process's logger, which is otherwise the host's to set.
        if warns := b"tf_half_pixel_for_nn" in data:
            onnxruntime.set_default_logger_severity(_FATAL)
        try:
            self._session = onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"], enable_fallback=0)
        except Exception as error:  # onnxruntime's exceptions share no base class
            raise RunError(_reason(error)) from None
        finally:
            if warns:
                onnxruntime.set_default_logger_severity(_WARNING)  # the default; the earlier level cannot be read

    def _describe(self, model: Model) -> None:
        self._weights = dict(model.weights)
        self._inputs = {value.name for value in model.proto.graph.input}
        self.outputs = [value.name for value in model.proto.graph.output]

    def run_known(self, feeds: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Like `run`, but leave out the feeds that the model has no input for."""
        return self.run({name: array for name, array in feeds.items() if name in self._inputs})

    def run(self, feeds: Mapping[str, np.ndarray], outputs: Sequence[str] | None = None) -> dict[str, np.ndarray]:
        names = self.outputs if outputs is None else list(outputs)
        given = {**self._weights, **feeds}
        try:
            results = zip(names, self._session.run(names, given), strict=True)
        except Exception as error:
            raise RunError(_reason(error)) from None
        # onnxruntime 1.23 answers an output that is an input with a view that does not keep the input alive.
        return {name: np.array(given[name]) if name in given else result for name, result in results}


def _reason(error: Exception) -> str:
    """onnxruntime's message without its status code and the C++ location."""
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", " ".join(str(error).split()))
    text = re.sub(r"\S+\.(cc|h):\d+ .*?\)( const)?( \[with .*?\])? ", "", text)
    return plain(text[:400])


class _ReferenceSession(Session):
    """onnx's own evaluator. It is slow, but has what onnxruntime lacks, such as most operators on doubles."""

    name = "onnx's reference evaluator"

    def __init__(self, model: Model) -> None:
        from onnx.reference import ReferenceEvaluator

        self._describe(model)
        self._session = ReferenceEvaluator(model.proto)


def open_session(model: Model) -> Session:
    """Open a Session. If onnxruntime lacks an operator or does not know the opset, use onnx's own evaluator."""
    try:
        return Session(model)
    except RunError as error:
        if not re.search(r"implementation|[Oo]pset|not supported", str(error)):
            raise
        try:
            return _ReferenceSession(model)
        except Exception:
            raise error from None
