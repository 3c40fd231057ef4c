"""Look through an ONNX file's bytes without parsing it.

Two bytes of a file can become a message of 200 bytes in memory, so a large file is measured before it is parsed.
"""

from __future__ import annotations

import mmap
from typing import Any

import onnx

from .. import limits
from ..errors import LimitError

FIELDS = 1_000_000  # names, sizes, attributes and the like in one file; a node has 10 to 40

DEEPEST = 3 * limits.NESTING + 3  # a subgraph lies three messages down: node, attribute, graph
_LOCATION = b"\n\x08location\x12"  # the key "location", and the tag of its value
_PACKED_INTEGERS = (3, 4, 5)  # protobuf's int64, uint64 and int32, which grow up to eightfold when parsed


class Damaged(Exception):
    """The bytes are not a protobuf message."""


class CutShort(Damaged):
    """The file ends before its contents do."""


def check_limits(data: bytes, name: str) -> None:
    """Refuse a file that is past a limit."""
    _Walk(data, name, skip=()).run()


def side_locations(data: mmap.mmap, name: str) -> list[bytes]:
    """The locations of the file's external data, as written."""
    if data.find(_LOCATION) < 0:
        return []
    return _Walk(data, name, skip=("input", "output", "value_info", "metadata_props")).run()


def too_many_nodes(name: str) -> LimitError:
    return LimitError(
        f"{name} has more than {limits.NODES:,} nodes with its local functions written out, which is the limit. "
        "Export one decision of the policy, not a whole rollout or the training graph."
    )


def too_deep(name: str) -> LimitError:
    return LimitError(
        f"{name} has subgraphs or local functions nested more than {limits.NESTING} deep, which is the limit. "
        "Export it by tracing, which leaves the control flow out."
    )


class _Walk:
    def __init__(self, data: bytes | mmap.mmap, name: str, skip: tuple[str, ...]) -> None:
        self._data, self._name, self._skip = data, name, skip
        self._fields = self._nodes = self._integer_bytes = 0
        self._layouts: dict[Any, dict[int, Any]] = {}
        self._locations: list[bytes] = []

    def run(self) -> list[bytes]:
        try:
            self._message(onnx.ModelProto.DESCRIPTOR, 0, len(self._data), 0)
        except IndexError:
            raise CutShort from None
        return self._locations

    def _message(self, descriptor: Any, at: int, end: int, depth: int) -> None:
        if depth > DEEPEST:
            raise too_deep(self._name)
        if descriptor not in self._layouts:
            self._layouts[descriptor] = {
                field.number: field for field in descriptor.fields if field.name not in self._skip
            }
        layout, data = self._layouts[descriptor], self._data
        while at < end:
            self._fields += 1
            if self._fields > FIELDS:
                raise self._too_many(f"{FIELDS:,} names, sizes and attributes")
            tag, at = (data[at], at + 1) if data[at] < 0x80 else self._varint(at)
            kind = tag & 7
            if tag < 8 or kind not in (0, 1, 2, 5):
                raise Damaged
            if kind in (1, 5):
                at += 8 if kind == 1 else 4
                continue
            size, at = (data[at], at + 1) if data[at] < 0x80 else self._varint(at)
            if kind == 2:
                if at + size <= end and (field := layout.get(tag >> 3)):
                    self._contents(field, at, at + size, depth)
                at += size
        if at > end:
            raise Damaged if depth else CutShort

    def _contents(self, field: Any, at: int, end: int, depth: int) -> None:
        if (inner := field.message_type) is None:
            if field.type in _PACKED_INTEGERS:
                self._integer_bytes += end - at
                if self._integer_bytes > limits.TENSOR_ELEMENTS:
                    raise self._too_many(f"{limits.TENSOR_ELEMENTS // 1024**2} MiB of numbers stored one by one")
            return
        if field.name == "node":
            self._nodes += 1
            if self._nodes > limits.NODES:
                raise too_many_nodes(self._name)
        elif field.name == "external_data" and self._data[at : at + len(_LOCATION)] == _LOCATION:
            size, start = self._varint(at + len(_LOCATION))
            self._locations.append(self._data[start : min(start + size, end)])
        if at < end:
            self._message(inner, at, end, depth + 1)

    def _varint(self, at: int) -> tuple[int, int]:
        value = 0
        for index in range(10):
            byte = self._data[at + index]
            value |= (byte & 0x7F) << 7 * index
            if byte < 0x80:
                return value, at + index + 1
        raise Damaged

    def _too_many(self, what: str) -> LimitError:
        return LimitError(f"{self._name} holds more than {what}, which is the limit. Export the policy alone.")
