"""Read what torch.save wrote, with numpy arrays for tensors. This needs no torch, and runs no code from the file."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...files.archive import Archive
from ...files.pickles import PERSISTENT_ID, StandIn, pickle_end, read_pickle
from ...files.reading import check_size, damaged
from ...text import plain, reason

LEGACY_MAGIC = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")
_TYPES = {"Float": "f4", "Double": "f8", "Half": "f2", "BFloat16": "u2", "Long": "i8", "Int": "i4", "Bool": "?"}
_TYPES |= {"Short": "i2", "Char": "i1", "Byte": "u1"}


@dataclass(frozen=True)
class _Storage:
    key: str
    kind: str


def pickle_member(archive: Archive) -> str | None:
    """None unless torch.save wrote the zip. A TorchScript file has such a pickle too, beside its constants."""
    inner = {name.partition("/")[2]: name for name in sorted(archive.names, reverse=True)}
    return None if "constants.pkl" in inner else inner.get("data.pkl")


def load_torch_file(archive: Archive, member: str, names: list[str] | None = None) -> Any:
    """`names` is as in `read_pickle`."""
    folder, name = member.removesuffix("data.pkl"), archive.path.name
    is_big = f"{folder}byteorder" in archive.names and archive.read(f"{folder}byteorder") == b"big"
    tensors = _Tensors(lambda key: archive.read(f"{folder}data/{key}"), ">" if is_big else "<", name)
    return read_pickle(archive.read(member), name, tensors.known(), names)


def load_legacy_file(data: bytes, name: str, names: list[str] | None = None) -> Any:
    """The format before torch 1.6: three short pickles, the object, a list of storages, and then their values."""
    ends = [0]
    try:
        for _ in range(5):
            ends.append(pickle_end(data, ends[-1], name))
    except ValueError as error:
        raise damaged(name, reason(error)) from None
    content, kinds = data[ends[3] : ends[4]], {}

    def record(identity: Any) -> None:
        storage = _storage(identity)
        kinds[storage.key] = storage.kind

    read_pickle(content, name, {PERSISTENT_ID: record})  # a storage's length counts values, whose size only this shows
    keys, start, values = read_pickle(data[ends[4] : ends[5]], name), ends[5], {}
    for key in keys if isinstance(keys, list) else ():
        if not isinstance(key, str) or kinds.get(key) not in _TYPES:
            raise damaged(name, "a tensor is of an unknown type")
        end = start + 8 + int.from_bytes(data[start : start + 8], "little") * np.dtype(_TYPES[kinds[key]]).itemsize
        if end > len(data):
            raise damaged(name, "it ends in the middle of its weights")
        values[key], start = memoryview(data)[start + 8 : end], end
    return read_pickle(content, name, _Tensors(values.__getitem__, "<", name).known(), names)


def _storage(identity: Any) -> _Storage:
    _, kind, key, *rest = identity
    if not isinstance(kind, StandIn) or not isinstance(key, str):
        raise ValueError("a tensor has no storage")
    if rest[2:] and rest[2] is not None:  # torch stopped writing these in 0.4
        raise ValueError("a tensor is stored as a view of a storage")
    return _Storage(key, kind.name.rpartition(".")[2].removesuffix("Storage"))


class _Tensors:
    """Rebuilds tensors from the file's arguments. `read_pickle` reports any exception here as a damaged file."""

    def __init__(self, fetch: Callable[[str], bytes | memoryview], order: str, name: str) -> None:
        self._fetch, self._order, self._name = fetch, order, plain(name)
        self._read: dict[_Storage, np.ndarray] = {}
        self._total = 0

    def known(self) -> dict[str, Callable[..., Any]]:
        return {
            "torch._utils._rebuild_tensor": self.rebuild,
            "torch._utils._rebuild_tensor_v2": self.rebuild,
            "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
            "torch._utils._rebuild_parameter_with_state": lambda tensor, *_: tensor,
            PERSISTENT_ID: _storage,
        }

    def rebuild(self, storage: _Storage, offset: Any, shape: Any, strides: Any, *_: Any) -> np.ndarray | StandIn:
        if storage.kind not in _TYPES:
            return StandIn(f"torch.{storage.kind}Tensor")
        sound = isinstance(shape, tuple) and isinstance(strides, tuple) and len(shape) == len(strides) <= 8
        if not sound or not all(isinstance(n, int) and 0 <= n < 2**48 for n in (offset, *shape, *strides)):
            raise ValueError("a tensor has no proper shape")
        values = self._values(storage)
        self._total += math.prod(shape) * values.itemsize  # a stride of 0 lets a few bytes stand for any number
        check_size(self._total, f"{self._name}, unpacked,")
        steps = [stride * values.itemsize for stride in strides]
        return np.ndarray(shape, values.dtype, values, offset * values.itemsize, steps)  # numpy checks the bounds

    def _values(self, storage: _Storage) -> np.ndarray:
        if storage not in self._read:
            values = np.frombuffer(self._fetch(storage.key), self._order + _TYPES[storage.kind])
            if storage.kind == "BFloat16":  # the upper half of a float32
                values = (values.astype(np.uint32) << 16).view(np.float32)
            self._read[storage] = values
        return self._read[storage]
