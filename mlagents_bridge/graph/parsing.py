"""Turn a file's bytes into a ModelProto, or say what the file is instead.

Two bytes of a file can become a message of 200 bytes in memory, so the bytes are measured before they are parsed.
"""

from __future__ import annotations

import contextlib
import mmap
from pathlib import Path
from typing import Any, NamedTuple

import onnx
from google.protobuf.message import DecodeError

from .. import limits
from ..errors import LimitError, ModelError
from ..text import plain, quoted

_DEEPEST = 3 * limits.NESTING + 3  # a subgraph lies three messages down: node, attribute, graph
_LOCATION = b"\n\x08location\x12"  # the key "location", and the tag of its value
_PACKED_INTEGERS = (3, 4, 5)  # protobuf's int64, uint64 and int32, which grow up to eightfold when parsed
_PRODUCER = onnx.ModelProto.DESCRIPTOR.fields_by_name["producer_name"]
_VALUE_NAME = onnx.ValueInfoProto.DESCRIPTOR.fields_by_name["name"]
_LONGEST_TEXT = 2**15  # bytes; no path is longer

# Fields that only describe. A C++ exporter on Windows may fill them in the local code page.
_REMARKS = {"doc_string", "producer_name", "producer_version", "denotation", "dim_param", "key", "value"}
_REMARKS |= {"onnx.NodeProto.name", "onnx.GraphProto.name", "onnx.ModelProto.domain"}
_TENSOR_TEXT = [f for f in onnx.TensorProto.DESCRIPTOR.fields if f.type in (f.TYPE_STRING, f.TYPE_MESSAGE)]

_EXPORT = "Export the policy to ONNX, and give that file."
_ADAPT_FIRST = "If it is a checkpoint, adapt it first with `mla-adapt IN OUT`, and give the result."
_ORIGINAL = "That format cannot be turned back into ONNX. Give the .onnx file or the checkpoint that it was made from."
_TF2ONNX = "Convert it with tf2onnx."
_BARRACUDA = "a model in Barracuda's own format (.nn), made for an older ML-Agents", _ORIGINAL
_SUFFIXES = {  # what the file is, and the way out
    ".nn": _BARRACUDA,
    ".sentis": ("a model in Sentis' own format (.sentis)", _ORIGINAL),
    ".ort": ("a model in onnxruntime's own format (.ort)", _ORIGINAL),
    ".meta": ("Unity's record of an asset", "Give the file of the same name without .meta."),
    ".pb": ("probably a TensorFlow graph", _TF2ONNX),
    ".safetensors": ("a file of weights only, with no network", _EXPORT),
}
_SIGNATURES = (  # an offset and the bytes there, what the file is, and the way out
    (0, b"\x10\0\0\0\0\0\0\0", *_BARRACUDA),
    (0, b"PK\x03\x04", "a zip archive or a torch checkpoint", _ADAPT_FIRST),
    (0, b"\x1f\x8b", "compressed with gzip", "Unpack it first."),
    (0, b"\x89HDF", "an HDF5 (Keras) file", _TF2ONNX),
    (4, b"TFL3", "a TensorFlow Lite model", _TF2ONNX),
    *((0, bytes((0x80, protocol)), "a Python pickle", _EXPORT) for protocol in range(2, 6)),
)


class Outline(NamedTuple):
    """The texts that a scan of the bytes came across."""

    producers: list[str]
    values: list[str]  # the names of declared tensors; for `outline`, of the outputs
    locations: list[str]  # of the side files


def parse(data: bytes, path: Path) -> onnx.ModelProto:
    """The model in `data`, which was read from `path`. It is within the limits, and all its text is valid."""
    name, proto = plain(path.name), onnx.ModelProto()
    cut_short = len(data) < 100
    try:
        _ByteScan(data, name).run()  # this also finds the damage at which protobuf 3 would only warn, and stop
        is_whole = proto.ParseFromString(data) == len(data)
        if is_whole and proto.HasField("graph") and (proto.ir_version > 0 or proto.graph.node):
            check_text(proto, name, repair=True)
            return proto
    except (DecodeError, UnicodeDecodeError):
        pass
    except (ValueError, IndexError) as error:
        cut_short = isinstance(error, IndexError)
    kind, fix = _what_it_is(data, path, cut_short)
    raise ModelError(f"{name} is not an ONNX model that can be read: it is {kind}.", place=name, fix=fix)


def side_locations(path: Path) -> list[str]:
    """The side files that a model names, as they are written in it. No weights are read."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if data.find(_LOCATION) >= 0:
            with contextlib.suppress(ValueError, IndexError):
                skip = ("input", "output", "value_info", "metadata_props")
                return _ByteScan(data, path.name, skip).run().locations
    return []


def outline(path: Path) -> Outline:
    """What a model says of itself. No weights are read.

    Raises IndexError if the file is cut short, and ValueError if it is no model.
    """
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return _ByteScan(data, path.name, skip=("node", "initializer", "input", "value_info", "functions")).run()


def check_text(message: Any, name: str, repair: bool, depth: int = 0) -> None:
    """Refuse deep nesting, and names that are not UTF-8. With `repair`, such text in a remark is escaped in place."""
    if depth > _DEEPEST:
        raise too_deep(name)
    is_tensor = isinstance(message, onnx.TensorProto)  # listing a tensor's fields would copy its data
    for field, value in [(f, getattr(message, f.name)) for f in _TENSOR_TEXT] if is_tensor else message.ListFields():
        if field.type == field.TYPE_MESSAGE:
            for part in (value,) if hasattr(value, "ListFields") else value:
                check_text(part, name, repair, depth + 1)
        elif field.type == field.TYPE_STRING and not isinstance(value, str):
            for text in (value,) if isinstance(value, bytes) else value:
                if isinstance(text, bytes):  # which is how protobuf hands over text that is not UTF-8
                    escaped = text.decode(errors="backslashreplace")
                    if not (repair and _REMARKS & {field.name, field.full_name}):
                        raise damaged(name, f"the name {quoted(escaped[:80])} is not valid UTF-8")
                    setattr(message, field.name, escaped)


def damaged(name: str, problem: str) -> ModelError:
    return ModelError(f"{problem}, so the file is damaged.", place=name, fix="Export or copy it again.")


def over_limit(name: str, excess: str, fix: str = "Export the policy alone.") -> LimitError:
    return LimitError(f"{name} has {excess}, which is the limit.", place=name, fix=fix)


def too_many_nodes(name: str) -> LimitError:
    fix = "Export one decision of the policy, not a whole rollout or the training graph."
    return over_limit(name, f"more than {limits.NODES:,} nodes with its local functions written out", fix)


def too_deep(name: str) -> LimitError:
    fix = "Export the policy by tracing, which leaves the control flow out."
    return over_limit(name, f"subgraphs or local functions nested more than {limits.NESTING} deep", fix)


def _what_it_is(data: bytes, path: Path, cut_short: bool) -> tuple[str, str]:
    if path.name.lower().endswith((".data", ".onnx_data")):
        model = quoted(path.name[: -len(".data")])
        return "the side file that holds a model's weights", f"Give {model}, and keep both files in one folder."
    if found := _SUFFIXES.get(path.suffix.lower()):
        return found
    for start, signature, kind, fix in _SIGNATURES:
        if data.startswith(signature, start):
            return kind, fix
    if data[0] == 0x08 and data[1:2] < b"\x20":  # every exporter begins with the IR version
        if cut_short:
            return f"cut short (truncated) after {len(data):,} bytes", "Copy, download or export it again."
        return "damaged", "Export it again, or copy it as a binary file and not as text."
    head = data[:512].decode(errors="ignore")
    if len(head) > len(data[:512]) * 0.7 and "".join(head.split()).isprintable():
        return "a text file", "The model comes first on the command line, and a spec goes after --spec."
    return "another kind of file, or damaged", _EXPORT


class _ByteScan:
    """Refuses bytes that are past a limit. Raises IndexError if they are cut short, and ValueError if damaged."""

    def __init__(self, data: bytes | mmap.mmap, name: str, skip: tuple[str, ...] = ()) -> None:
        self._data, self._name, self._skip = data, name, skip
        self._fields = self._nodes = self._integer_bytes = 0
        self._layouts: dict[Any, dict[int, Any]] = {}
        self._found = Outline([], [], [])

    def run(self) -> Outline:
        self._message(onnx.ModelProto.DESCRIPTOR, 0, len(self._data), 0)
        return self._found

    def _message(self, descriptor: Any, at: int, end: int, depth: int) -> None:
        if depth > _DEEPEST:
            raise too_deep(self._name)
        if descriptor not in self._layouts:
            self._layouts[descriptor] = {
                field.number: field for field in descriptor.fields if field.name not in self._skip
            }
        layout, data = self._layouts[descriptor], self._data
        while at < end:
            self._fields += 1
            if self._fields > limits.MODEL_FIELDS:
                raise over_limit(self._name, f"more than {limits.MODEL_FIELDS:,} names, sizes and attributes")
            tag, at = (data[at], at + 1) if data[at] < 0x80 else self._varint(at)
            kind = tag & 7
            if tag < 8 or kind not in (0, 1, 2, 5):
                raise ValueError
            if kind in (1, 5):
                at += 8 if kind == 1 else 4
                continue
            size, at = (data[at], at + 1) if data[at] < 0x80 else self._varint(at)
            if kind == 2:
                if at + size <= end and (field := layout.get(tag >> 3)):
                    self._contents(field, at, at + size, depth)
                at += size
        if at > end:
            raise ValueError if depth else IndexError

    def _contents(self, field: Any, at: int, end: int, depth: int) -> None:
        if (inner := field.message_type) is None:
            if field.type in _PACKED_INTEGERS:
                self._integer_bytes += end - at
                if self._integer_bytes > limits.TENSOR_ELEMENTS:
                    most = limits.TENSOR_ELEMENTS // 1024**2
                    raise over_limit(self._name, f"more than {most} MiB of numbers stored one by one")
            elif field in (_PRODUCER, _VALUE_NAME):
                (self._found.producers if field == _PRODUCER else self._found.values).append(self._text(at, end))
            return
        if field.name == "node":
            self._nodes += 1
            if self._nodes > limits.NODES:
                raise too_many_nodes(self._name)
        elif field.name == "external_data" and self._data[at : at + len(_LOCATION)] == _LOCATION:
            size, start = self._varint(at + len(_LOCATION))
            self._found.locations.append(self._text(start, min(start + size, end)))
        if at < end:
            self._message(inner, at, end, depth + 1)

    def _text(self, at: int, end: int) -> str:
        return self._data[at : min(end, at + _LONGEST_TEXT)].decode(errors="backslashreplace")

    def _varint(self, at: int) -> tuple[int, int]:
        value = 0
        for index in range(10):
            byte = self._data[at + index]
            value |= (byte & 0x7F) << 7 * index
            if byte < 0x80:
                return value, at + index + 1
        raise ValueError
