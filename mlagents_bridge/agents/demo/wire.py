"""The little of protobuf's wire format that a recording needs. Damaged data raises ValueError."""

from __future__ import annotations

_VARINT, _BYTES = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


def read_varint(data: bytes, start: int) -> tuple[int, int]:
    """The number, and where it ends."""
    value = 0
    for count, byte in enumerate(data[start : start + 10]):
        value |= (byte & 0x7F) << (7 * count)
        if byte < 0x80:
            return (value - 2**64 if value >= 2**63 else value), start + count + 1
    raise ValueError("a number is cut short")


def read_delimited(data: bytes, start: int) -> tuple[bytes, int]:
    """The bytes that follow their length, and where they end."""
    size, start = read_varint(data, start)
    if not 0 <= size <= len(data) - start:
        raise ValueError("a message is cut short")
    return data[start : start + size], start + size


class Message:
    """Fields by number. One that is absent reads as zero or empty, as in proto3."""

    def __init__(self, data: bytes) -> None:
        self._fields: dict[int, list[int | bytes]] = {}
        position = 0
        value: int | bytes
        while position < len(data):
            tag, position = read_varint(data, position)
            if tag < 8:
                raise ValueError("a field has no number")
            if tag & 7 == _VARINT:
                value, position = read_varint(data, position)
            elif tag & 7 == _BYTES:
                value, position = read_delimited(data, position)
            elif (size := _FIXED_SIZES.get(tag & 7, 0)) and position + size <= len(data):
                value, position = data[position : position + size], position + size
            else:
                raise ValueError("a field is of no known type")
            self._fields.setdefault(tag >> 3, []).append(value)

    def number(self, field: int) -> int:
        return (self.numbers(field) or (0,))[-1]

    def numbers(self, field: int) -> tuple[int, ...]:
        numbers = []
        for value in self._fields.get(field, ()):
            if isinstance(value, int):
                numbers.append(value)
                continue
            position = 0
            while position < len(value):
                number, position = read_varint(value, position)
                numbers.append(number)
        return tuple(numbers)

    def data(self, field: int) -> bytes:
        return b"".join(self._chunks(field))

    def text(self, field: int) -> str:
        return self.data(field).decode("utf-8", "replace")

    def message(self, field: int) -> Message:
        return Message(self.data(field))

    def messages(self, field: int) -> list[Message]:
        return [Message(chunk) for chunk in self._chunks(field)]

    def _chunks(self, field: int) -> list[bytes]:
        return [value for value in self._fields.get(field, ()) if isinstance(value, bytes)]
