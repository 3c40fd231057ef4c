"""How constants are stored. The engines hold only float32 and int32, and read few other encodings."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import onnx
from onnx import TensorProto

from ...graph.nodes import OnnxNode
from ...graph.sizes import array_of
from ...text import quoted
from ..faults import (
    ALL,
    BARRACUDA,
    INFERENCE_2_4,
    MAY_BE_WRONG,
    MAY_NOT_IMPORT,
    NO_IMPORT,
    SENTIS,
    SENTIS_1_2,
    SENTIS_TO_2_2,
    WRONG,
    Effect,
    Engines,
    Fault,
    NodeRules,
    will,
)
from ..model_view.graph import Graph

rules = NodeRules()

_Outcomes = tuple[tuple[Engines, Effect], ...]
_UNREAD: _Outcomes = ((SENTIS, NO_IMPORT), (BARRACUDA, MAY_NOT_IMPORT))
_NARROW: _Outcomes = ((INFERENCE_2_4, NO_IMPORT),)

# By element type: what comes of raw_data, and what comes of a list of numbers.
_ENCODINGS: dict[int, tuple[_Outcomes, _Outcomes]] = {
    TensorProto.FLOAT: ((), ()),
    TensorProto.INT32: ((), ()),
    TensorProto.INT64: ((), ()),
    TensorProto.DOUBLE: ((), ((BARRACUDA | SENTIS_TO_2_2, NO_IMPORT),)),
    TensorProto.FLOAT16: ((), ((BARRACUDA | SENTIS_TO_2_2, WRONG), *_NARROW)),
    TensorProto.BFLOAT16: (_UNREAD, ((BARRACUDA | SENTIS_TO_2_2, WRONG), *_NARROW)),
    TensorProto.BOOL: ((), _NARROW),
    TensorProto.INT8: (((BARRACUDA, MAY_NOT_IMPORT),), _NARROW),
    TensorProto.UINT8: (((BARRACUDA, MAY_NOT_IMPORT),), _NARROW),
    TensorProto.INT16: (_UNREAD, _NARROW),
    TensorProto.UINT16: (((ALL, MAY_NOT_IMPORT),), ((ALL, MAY_NOT_IMPORT),)),
    TensorProto.UINT32: (_UNREAD, _UNREAD),
}
_UNTRIED: tuple[_Outcomes, _Outcomes] = (((ALL, MAY_NOT_IMPORT),),) * 2
_INT32 = 2**31 - 1
_TAKE_BOUNDS = ("Slice", "Clip", "Min", "Max")  # a bound that is cut to 32 bits still does its job


def _at(name: str) -> str:
    return f"Constant {quoted(name)}"


def _is_used(graph: Graph, name: str) -> bool:
    return bool(graph.readers[name]) or name in graph.outputs


def encodings(graph: Graph) -> Iterator[Fault]:
    for name, tensor in graph.stored.items():
        if not _is_used(graph, name) or tensor.external_data or 0 in tensor.dims:
            continue
        known = tensor.data_type in TensorProto.DataType.values()
        kind = TensorProto.DataType.Name(tensor.data_type).lower() if known else "an unknown type"  # type: ignore[arg-type]
        raw, listed = _ENCODINGS.get(tensor.data_type, _UNTRIED)
        is_raw = tensor.HasField("raw_data")
        for engines, effect in raw if is_raw else listed:
            what = f"it is stored as {kind}{'' if is_raw else ', outside raw_data'}, which the engine cannot read."
            yield Fault("weights-encoding", engines, effect, what, _at(name))


def values(graph: Graph) -> Iterator[Fault]:
    for name, tensor in graph.stored.items():
        plain_type = tensor.data_type in (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.INT32, TensorProto.INT64)
        if not plain_type or not _is_used(graph, name) or tensor.external_data:
            continue
        array = array_of(tensor)
        if array is None:
            what = "its data does not fit its shape."
            yield Fault("graph-invalid", ALL, NO_IMPORT, what, _at(name), "Copy or export the file again.")
        elif array.ndim and array.dtype.kind == "f" and np.isnan(array).any():
            fix = "The training run has probably diverged. Export an earlier checkpoint."
            effect = MAY_BE_WRONG._replace(text="the actions may be NaN.")
            yield Fault("weights-nan", ALL, effect, "it holds NaN.", _at(name), fix)
        elif _is_past_int32(array) and any(node.op not in _TAKE_BOUNDS for node in graph.readers[name]):
            what = "it holds 64-bit values beyond 2**31, which the engine does not keep."
            yield Fault("weights-range", BARRACUDA if array.dtype.kind == "f" else ALL, MAY_BE_WRONG, what, _at(name))


def _is_past_int32(array: np.ndarray) -> bool:
    return array.dtype.itemsize == 8 and bool(((array > _INT32) | (array < -_INT32 - 1)).any())


def sparse(graph: Graph) -> Iterator[Fault]:
    for tensor in graph.proto.graph.sparse_initializer:
        yield Fault("weights-encoding", ALL, NO_IMPORT, "no engine reads a sparse tensor.", _at(tensor.values.name))


def side_files(saved: onnx.ModelProto, unreadable: str) -> Iterator[Fault]:
    """`saved` is the file before its side files were loaded, and `unreadable` why they could not be."""
    ends: dict[str, int] = {}
    for tensor in saved.graph.initializer:
        if tensor.data_location != TensorProto.EXTERNAL:
            continue
        entries = {entry.key: entry.value for entry in tensor.external_data}
        file, place = entries.get("location", ""), _at(tensor.name)
        if unreadable:
            fix = "Put the second file beside the model. {repair}"
            what = f"it is kept in a second file. {unreadable}"
            yield Fault("weights-external", ALL, NO_IMPORT, what, place, fix)
            continue
        what = f"it is kept in a second file, {quoted(file)}"
        yield Fault("weights-external", BARRACUDA, NO_IMPORT, f"{what}, which Barracuda never opens.", place)
        if int(entries.get("offset") or 0) != ends.get(file, 0):
            what += ". The weights there are out of order or have gaps, and the engine ignores their offsets."
            yield Fault("weights-external", SENTIS, will(WRONG.text), what, place)
        else:
            travels = Effect("note", "the import fails if that file is not in the same folder.")
            yield Fault("weights-external", SENTIS, travels, f"{what}.", place)
        ends[file] = ends.get(file, 0) + int(entries.get("length") or 0)


@rules.on("Constant")
def constant_attribute(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    if "value" not in node.attributes:
        what = 'the engine reads only the attribute "value", and not value_float, value_ints and the like.'
        yield Fault("node-form", BARRACUDA | SENTIS_TO_2_2, NO_IMPORT, what)


@rules.on("Add", "Max")
def denormal_floor(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    """A denormal weight is harmless, unless it is there to keep a logarithm or a divisor away from zero."""
    if any(reader.op in ("Log", "Div", "Reciprocal") for reader in graph.readers[node.output]):
        sizes = [abs(number) for name in node.inputs for number in graph.numbers(name) or ()]
        if any(0 < size < np.finfo(np.float32).tiny for size in sizes):
            yield Fault("weights-range", SENTIS_1_2, MAY_BE_WRONG, "its constant is below 1e-38, and becomes 0.")


RULES = (encodings, values, sparse)
