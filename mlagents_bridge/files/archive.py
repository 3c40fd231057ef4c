"""The zip that a checkpoint comes in, read within the limits."""

from __future__ import annotations

import zipfile
from pathlib import Path

from ..errors import LimitError, ModelError
from ..text import plain, quoted, reason
from .reading import check_size

ZIP_MEMBERS = 100_000  # torch writes one for each tensor


class Archive:
    """A zip whose members are unpacked only when asked for, and only while their sum is within the limit."""

    def __init__(self, path: Path) -> None:
        self.path, self._unpacked = path, 0
        check_size(path.stat().st_size, plain(path.name))
        try:
            self._zip = zipfile.ZipFile(path)
        except Exception as error:  # a damaged directory raises many kinds
            raise self.damaged(reason(error)) from None
        self.names = set(self._zip.namelist())
        if len(self.names) > ZIP_MEMBERS:
            self._zip.close()
            raise LimitError(f"{plain(path.name)} has {len(self.names):,} members, and the limit is {ZIP_MEMBERS:,}.")

    def __enter__(self) -> Archive:
        return self

    def __exit__(self, *exception: object) -> None:
        self._zip.close()

    def read(self, name: str) -> bytes:
        if name not in self.names:
            raise self.damaged(f"{quoted(name)} is missing")
        member = self._zip.getinfo(name)
        self._unpacked += member.file_size
        check_size(self._unpacked, f"{plain(self.path.name)}, unpacked,")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # the others unpack without bound
            raise self.damaged(f"{quoted(name)} is packed by a method that trainers do not use")
        try:
            with self._zip.open(member) as file:
                return file.read(member.file_size + 1)  # reading past the end makes zipfile check the CRC
        except Exception as error:
            raise self.damaged(reason(error)) from None

    def damaged(self, cause: str) -> ModelError:
        return ModelError(
            f"{plain(self.path.name)} is damaged or cut short ({cause}). Copy it again, or use another checkpoint."
        )
