"""The zip that a checkpoint comes in, read within the limits."""

from __future__ import annotations

import zipfile
from pathlib import Path

from .. import limits
from ..errors import LimitError, ModelError
from ..text import plain, quoted, reason
from .reading import check_size


class Archive:
    """A zip whose members are unpacked only when asked for, and only while their sum is within the limit."""

    def __init__(self, path: Path) -> None:
        self.path, self._name, self._unpacked = path, plain(path.name), 0
        check_size(path.stat().st_size, self._name)
        try:
            self._zip = zipfile.ZipFile(path)
        except Exception as error:  # a damaged directory raises many kinds
            raise self.damaged(reason(error)) from None
        self.names = set(self._zip.namelist())
        if len(self.names) > limits.ZIP_MEMBERS:
            self._zip.close()
            problem = f"{self._name} has {len(self.names):,} members, and the limit is {limits.ZIP_MEMBERS:,}."
            raise LimitError(problem, place=self._name, fix="Save the policy alone, without replay buffers or logs.")

    def __enter__(self) -> Archive:
        return self

    def __exit__(self, *exception: object) -> None:
        self._zip.close()

    def read(self, name: str) -> bytes:
        if name not in self.names:
            raise self.damaged(f"{quoted(name)} is missing")
        member = self._zip.getinfo(name)
        self._unpacked += member.file_size
        check_size(self._unpacked, f"{self._name}, unpacked,")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # the others unpack without bound
            raise self.damaged(f"{quoted(name)} is packed by a method that trainers do not use")
        try:
            with self._zip.open(member) as file:
                return file.read(member.file_size + 1)  # reading past the end makes zipfile check the CRC
        except Exception as error:
            raise self.damaged(reason(error)) from None

    def damaged(self, cause: str) -> ModelError:
        problem = f"{self._name} is damaged or cut short ({cause})."
        return ModelError(problem, place=self._name, fix="Copy it again, or use another checkpoint.")
