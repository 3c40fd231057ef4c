"""Load a TorchScript file. torch is given a new zip, which holds only the members that were checked."""

from __future__ import annotations

import io
import math
import re
import zipfile
from collections.abc import Mapping
from typing import Any

import torch

from ... import limits
from ...errors import BridgeError, ModelError
from ...files.archive import Archive
from ...files.pickles import PERSISTENT_ID, read_pickle
from ...files.reading import FileKind, check_size
from ...text import plain, reason
from .allowed import check_classes
from .script_code import check_code
from .script_program import ScriptProgram

_NEEDED = re.compile(r"(data|constants)(\.pkl|/\d+)|code/[\w/]+\.py|(\.data/)?version|byteorder")
_ITEM_BYTES = {"Double": 8, "Long": 8, "Float": 4, "Int": 4, "Half": 2, "BFloat16": 2, "Short": 2}
_ITEM_BYTES |= {"Byte": 1, "Char": 1, "Bool": 1}
_CODE = FileKind("TorchScript code", limit=limits.SPEC_BYTES, if_too_large="Save the policy alone.")


def load_script(archive: Archive, folder: str) -> ScriptProgram:
    name = plain(archive.path.name)
    inner = (member.removeprefix(folder) for member in sorted(archive.names) if member.startswith(folder))
    members = {member: archive.read(folder + member) for member in inner if _NEEDED.fullmatch(member)}
    code = [data for member, data in members.items() if member.endswith(".py")]
    check_size(sum(map(len, code)), f"{name}'s code", _CODE)
    try:
        for data in code:
            check_code(data.decode("ascii"), name)
    except (SyntaxError, ValueError, RecursionError) as error:
        raise archive.damaged(reason(error)) from None
    for part in ("constants", "data"):
        if f"{part}.pkl" not in members:
            raise archive.damaged(f'"{part}.pkl" is missing')
        _check_pickle(members, part, name)
    checked = io.BytesIO()
    with zipfile.ZipFile(checked, "w") as packed:
        for member, data in members.items():
            packed.writestr(f"policy/{member}", data)
    try:
        return ScriptProgram(torch.jit.load(io.BytesIO(checked.getvalue()), map_location="cpu"), name)
    except (BridgeError, MemoryError):
        raise
    except Exception as error:
        problem = f"{name} cannot be loaded by torch {torch.__version__}: {reason(error)}."
        fix = "If a newer torch saved it, upgrade torch. If not, the file is damaged, so copy or save it again."
        raise ModelError(problem, place=name, fix=fix) from None


def _check_pickle(members: Mapping[str, bytes], part: str, name: str) -> None:
    """torch's loader trusts a tensor's shape, and would read past the end of its data."""
    total = 0

    def storage(identity: Any) -> tuple[int, int]:
        _, kind, key, _, count = identity
        size = _ITEM_BYTES.get(kind.name.removeprefix("torch.").removesuffix("Storage"))
        if size is None or not 0 <= count * size <= len(members.get(f"{part}/{key}", b"")):
            raise ValueError("a tensor's data is missing")
        return count, size

    def tensor(stored: tuple[int, int], offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *_: Any) -> None:
        nonlocal total
        last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        if min((offset, *shape, *strides)) < 0 or (all(shape) and last >= stored[0]):
            raise ValueError("a tensor is larger than its data")
        total += math.prod(shape) * stored[1]
        check_size(total, f"{name}, unpacked,")

    classes: list[str] = []
    read_pickle(members[f"{part}.pkl"], name, names=classes)
    check_classes(classes, name)
    read_pickle(members[f"{part}.pkl"], name, {PERSISTENT_ID: storage, "torch._utils._rebuild_tensor_v2": tensor})
