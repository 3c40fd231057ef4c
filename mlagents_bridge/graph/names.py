"""Text in a model that is not UTF-8. Protobuf hands it over as bytes, which no later code expects."""

from __future__ import annotations

from typing import Any

import onnx

from ..errors import ModelError
from ..text import quoted
from . import wire

# Fields that only describe. A C++ exporter on Windows may fill them in the local code page.
_REMARKS = {"doc_string", "producer_name", "producer_version", "denotation", "dim_param", "key", "value"}
_REMARKS |= {"onnx.NodeProto.name", "onnx.GraphProto.name", "onnx.ModelProto.domain"}


def check_text(message: Any, name: str, repair: bool, depth: int = 0) -> None:
    """Refuse a name that is not UTF-8, and nesting past the limit. With `repair`, such remarks are escaped in place."""
    if depth > wire.DEEPEST:
        raise wire.too_deep(name)
    for field, value in _fields(message):
        if field.type == field.TYPE_MESSAGE:
            for part in (value,) if hasattr(value, "ListFields") else value:
                check_text(part, name, repair, depth + 1)
        elif field.type == field.TYPE_STRING and not isinstance(value, str):
            for text in (value,) if isinstance(value, bytes) else value:
                if isinstance(text, str):
                    continue
                escaped = text.decode(errors="backslashreplace")
                if not (repair and _REMARKS & {field.name, field.full_name}):
                    raise ModelError(
                        f"{name} holds a name that is not valid UTF-8, {quoted(escaped[:80])}. "
                        "The file is damaged: export or copy it again."
                    )
                setattr(message, field.name, escaped)


def _fields(message: Any) -> list[tuple[Any, Any]]:
    """The fields that are set, without a tensor's data, which listing would copy."""
    if not isinstance(message, onnx.TensorProto):
        return message.ListFields()
    return [(field, getattr(message, field.name)) for field in _TENSOR_TEXT]


_TENSOR_TEXT = [
    field for field in onnx.TensorProto.DESCRIPTOR.fields if field.type in (field.TYPE_STRING, field.TYPE_MESSAGE)
]
