"""Read what torch.save wrote, with numpy arrays for tensors. This needs no torch, and runs no code from the file."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...files.archive import Archive
from ...files.pickles import PERSISTENT_ID, StandIn, read_pickle
from ...files.reading import check_size
from ...text import plain

LEGACY_MAGIC = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")
_TYPES = {"Float": "f4", "Double": "f8", "Half": "f2", "BFloat16": "u2", "Long": "i8", "Int": "i4", "Bool": "?"}


@dataclass(frozen=True)
class _Storage:
    member: str
    kind: str


def pickle_member(archive: Archive) -> str | None:
    """None unless torch.save wrote the zip. A TorchScript file has such a pickle too, beside its constants."""
    inner = {name.partition("/")[2]: name for name in sorted(archive.names, reverse=True)}
    return None if "constants.pkl" in inner else inner.get("data.pkl")


def load_torch_file(archive: Archive, member: str, names: list[str] | None = None) -> Any:
    """`names` is as in `read_pickle`."""
    folder = member.removesuffix("data.pkl")
    tensors = _Tensors(archive, folder)
    known: dict[str, Callable[..., Any]] = {
        "torch._utils._rebuild_tensor_v2": tensors.rebuild,
        "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
        PERSISTENT_ID: tensors.storage,
    }
    return read_pickle(archive.read(member), archive.path.name, known, names)


class _Tensors:
    """Rebuilds tensors from the file's arguments. `read_pickle` reports any exception here as a damaged file."""

    def __init__(self, archive: Archive, folder: str) -> None:
        self._archive, self._folder = archive, folder
        self._read: dict[_Storage, np.ndarray] = {}
        self._total = 0
        order = archive.read(f"{folder}byteorder") if f"{folder}byteorder" in archive.names else b"little"
        self._order = ">" if order == b"big" else "<"

    def storage(self, identity: Any) -> _Storage:
        _, kind, key, *_ = identity
        if not isinstance(kind, StandIn) or not isinstance(key, str):
            raise ValueError("a tensor has no storage")
        return _Storage(f"{self._folder}data/{key}", kind.name.removeprefix("torch.").removesuffix("Storage"))

    def rebuild(self, storage: _Storage, offset: Any, shape: Any, strides: Any, *_: Any) -> np.ndarray | StandIn:
        if storage.kind not in _TYPES:
            return StandIn(f"torch.{storage.kind}Tensor")
        sound = isinstance(shape, tuple) and isinstance(strides, tuple) and len(shape) == len(strides) <= 8
        if not sound or not all(isinstance(n, int) and 0 <= n < 2**48 for n in (offset, *shape, *strides)):
            raise ValueError("a tensor has no proper shape")
        values = self._values(storage)
        self._total += math.prod(shape) * values.itemsize  # a stride of 0 lets a few bytes stand for any number
        check_size(self._total, f"{plain(self._archive.path.name)}, unpacked,")
        steps = [stride * values.itemsize for stride in strides]
        return np.ndarray(shape, values.dtype, values, offset * values.itemsize, steps)  # numpy checks the bounds

    def _values(self, storage: _Storage) -> np.ndarray:
        if storage not in self._read:
            values = np.frombuffer(self._archive.read(storage.member), self._order + _TYPES[storage.kind])
            if storage.kind == "BFloat16":  # the upper half of a float32
                values = (values.astype(np.uint32) << 16).view(np.float32)
            self._read[storage] = values
        return self._read[storage]
