"""The zip that a checkpoint comes in, read within the limits."""

from __future__ import annotations

import io
import zipfile
from pathlib import Path

from .. import limits
from ..errors import LimitError, ModelError
from ..text import plain, quoted, reason
from .reading import check_size, damaged

_READABLE = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # the other methods unpack without bound
_AS_SAVED = "Give the file as the trainer saved it, or unpack it and pack it again as an ordinary zip."


class Archive:
    """A zip whose members are unpacked only when asked for, and only while their sum is within the limit."""

    def __init__(self, path: Path, inner: bytes | None = None) -> None:
        """`inner` is a member of the zip at `path` that is a zip itself, and is then opened instead."""
        self.path, self._name, self._unpacked = path, plain(path.name), 0
        check_size(path.stat().st_size, self._name)
        try:
            self._zip = zipfile.ZipFile(path if inner is None else io.BytesIO(inner))
        except Exception as error:  # a damaged directory raises many kinds
            raise self.damaged(reason(error)) from None
        self.names = set(self._zip.namelist())
        if len(self.names) > limits.ZIP_MEMBERS:
            self._zip.close()
            problem = f"{self._name} has {len(self.names):,} members, and the limit is {limits.ZIP_MEMBERS:,}."
            raise LimitError(problem, place=self._name, fix="Save the policy alone, without replay buffers or logs.")
        if min((member.header_offset for member in self._zip.infolist()), default=0) != 0:
            self._zip.close()  # zipfile looks for the last list of members, and has found that of a zip inside
            raise self.damaged("the list of its contents is missing")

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
        if member.compress_type not in _READABLE or member.flag_bits & 1:
            how = "with a password" if member.flag_bits & 1 else "by a method that trainers do not use"
            problem = f"{self._name} is damaged, or was packed again {how}."
            raise ModelError(problem, place=self._name, fix=_AS_SAVED)
        try:
            with self._zip.open(member) as file:
                return file.read(member.file_size + 1)  # reading past the end makes zipfile check the CRC
        except Exception as error:
            raise self.damaged(reason(error)) from None

    def check_names(self) -> None:
        """A zip holds each name twice, and opening a member compares the two."""
        for member in self._zip.infolist():
            try:
                self._zip.open(member).close()
            except RuntimeError:  # it has a password, or an unknown method
                continue
            except Exception as error:
                raise self.damaged(reason(error)) from None

    def damaged(self, cause: str) -> ModelError:
        return damaged(self._name, cause)
