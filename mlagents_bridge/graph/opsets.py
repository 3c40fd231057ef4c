"""One opset for a model whose local functions each named their own."""

from __future__ import annotations

from collections.abc import Sequence

import onnx
from onnx import defs, helper

from ..errors import ModelError
from ..text import plain

# Opsets at which an operator changed its meaning in a way that its signature does not show.
_NEW_MEANING = {
    "DFT": 20, "GridSample": 20, "GroupNormalization": 21, "Hardmax": 13, "LogSoftmax": 13, "Resize": 11,
    "RoiAlign": 16, "Scan": 9, "Softmax": 13, "Split": 18,
}  # fmt: skip


def settle_opsets(
    proto: onnx.ModelProto, origins: Sequence[tuple[onnx.NodeProto, onnx.FunctionProto | None]], name: str
) -> None:
    """Give `proto` an opset in which every node means what it did in the function that it came from."""
    own = {entry.domain: entry.version for entry in proto.opset_import}
    versions, written = dict(own), []
    for node, function in origins:
        imports = {entry.domain: entry.version for entry in function.opset_import} if function else {}
        if version := imports.get(node.domain, own.get(node.domain)):
            versions.setdefault(node.domain, version)
            written += [(node, version)] if node.domain == "" else []
    if written:
        versions[""] = _common_opset(written, versions[""], name)
    del proto.opset_import[:]
    proto.opset_import.extend(helper.make_opsetid(domain, version) for domain, version in versions.items())


def _common_opset(written: list[tuple[onnx.NodeProto, int]], preferred: int, name: str) -> int:
    obstacles = []
    for opset in dict.fromkeys((preferred, *sorted({version for _, version in written}, reverse=True))):
        obstacle = next((pair for pair in written if pair[1] != opset and not _means_the_same(*pair, opset)), None)
        if obstacle is None:
            return opset
        obstacles.append(obstacle)
    node, version = obstacles[0]
    raise ModelError(
        f"{name} is opset {preferred}, but one of its local functions uses {plain(node.op_type)} from opset {version}, "
        "where it is defined differently. Export the policy again with one opset, or without local functions."
    )


def _means_the_same(node: onnx.NodeProto, written: int, opset: int) -> bool:
    low, high = sorted((written, opset))
    if low < 1 or high > defs.onnx_opset_version() or low < _NEW_MEANING.get(node.op_type, 0) <= high:
        return False
    try:
        before, after = defs.get_schema(node.op_type, written), defs.get_schema(node.op_type, opset)
    except defs.SchemaError:
        return False
    old, new, given = before.attributes, after.attributes, {attribute.name for attribute in node.attribute}
    if not {key for key in new if new[key].required} <= given <= set(new):
        return False
    same_defaults = all(old[key].default_value == new[key].default_value for key in set(old) & set(new) - given)
    fits = after.min_input <= len(node.input) <= after.max_input and len(node.output) <= after.max_output
    return same_defaults and fits
