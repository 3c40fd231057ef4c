"""Bytes to a ModelProto, or a message that says what the file is instead."""

from __future__ import annotations

import contextlib
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from ..errors import ModelError
from ..text import plain, quoted
from . import wire

_EXPORT = "Export the policy to ONNX, and give that file."
_ORIGINAL = "It cannot be turned back into ONNX. Give the .onnx file or the checkpoint that it was made from."
_BARRACUDA = f"it is a model in Barracuda's own format (.nn), made for an older ML-Agents. {_ORIGINAL}"
_SUFFIXES = {
    ".nn": _BARRACUDA,
    ".sentis": f"it is a model in Sentis' own format (.sentis). {_ORIGINAL}",
    ".ort": f"it is a model in onnxruntime's own format (.ort). {_ORIGINAL}",
    ".meta": "it is Unity's record of an asset. Give the file of the same name without .meta.",
    ".pb": "it may be a TensorFlow graph. Convert it with tf2onnx.",
    ".safetensors": f"it holds weights only, with no network. {_EXPORT}",
}
_SIGNATURES = (  # where, what, and the cause
    (0, b"\x10\0\0\0\0\0\0\0", _BARRACUDA),
    (0, b"PK\x03\x04", f"it is a zip archive or a torch checkpoint. {_EXPORT}"),
    (0, b"\x1f\x8b", "it is compressed with gzip. Unpack it first."),
    (0, b"\x89HDF", "it is an HDF5 (Keras) file. Convert it with tf2onnx."),
    (4, b"TFL3", "it is a TensorFlow Lite model. Convert it with tf2onnx."),
    *((0, bytes((0x80, protocol)), f"it is a Python pickle. {_EXPORT}") for protocol in range(2, 6)),
)


def parse(data: bytes, path: Path) -> onnx.ModelProto:
    name, proto = plain(path.name), onnx.ModelProto()
    try:
        wire.check_limits(data, name)  # this also finds the damage at which protobuf 3 would only warn, and stop
        with contextlib.suppress(DecodeError, UnicodeDecodeError):
            is_whole = proto.ParseFromString(data) == len(data)
            if is_whole and proto.HasField("graph") and (proto.ir_version > 0 or proto.graph.node):
                return proto
        cut_short = len(data) < 100
    except wire.Damaged as error:
        cut_short = isinstance(error, wire.CutShort)
    raise ModelError(f"{name} is not an ONNX model that can be read: {_cause(data, path, cut_short)}")


def _cause(data: bytes, path: Path, cut_short: bool) -> str:
    if path.name.lower().endswith((".data", ".onnx_data")):
        model = path.name[: -len(".data")]
        return f"it is the side file that holds a model's weights. Give {quoted(model)}, and keep both in one folder."
    if cause := _SUFFIXES.get(path.suffix.lower()):
        return cause
    for start, signature, cause in _SIGNATURES:
        if data.startswith(signature, start):
            return cause
    if data[0] == 0x08 and data[1:2] < b"\x20":  # every exporter begins with the IR version
        if cut_short:
            return f"it is cut short (truncated) after {len(data):,} bytes. Copy, download or export it again."
        return "it starts like one, but is damaged. Export it again, or copy it as a binary file, not as text."
    head = data[:512].decode(errors="ignore")
    if len(head) > len(data[:512]) * 0.7 and "".join(head.split()).isprintable():
        return "it is a text file. The model comes first on the command line; a spec goes after --spec."
    return f"it is another kind of file, or damaged. {_EXPORT}"
