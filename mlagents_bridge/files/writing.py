"""Write a file whole, or not at all."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..errors import OutputError
from ..text import plain, quoted, reason

_NOT_ALLOWED = ("its folder is read-only, or you lack permission to write there", "Choose another folder.")
_CAUSES = {
    errno.ENOSPC: ("the disk is full", "Free some space, or choose another disk."),
    errno.EDQUOT: ("your share of the disk is full", "Free some space, or choose another disk."),
    errno.EFBIG: ("the file is too large for this disk, or for your file size limit", "Choose another disk."),
    errno.EROFS: ("the disk is read-only", "Choose another folder."),
    errno.EACCES: _NOT_ALLOWED,
    errno.EPERM: _NOT_ALLOWED,
    errno.ENOENT: ("its folder does not exist", "Create the folder, or check the path."),
    errno.ENOTDIR: ("a part of its path is a file, not a folder", "Check the path."),
    errno.ENAMETOOLONG: ("its name is too long", "Choose a shorter name."),
    errno.EINVAL: ("the disk does not accept its name", 'Choose a name without any of * ? " < > | or a colon.'),
    errno.ELOOP: ("it is a link that leads back to itself", "Remove the link."),
}


def require_file_name(typed: str | os.PathLike[str]) -> None:
    """Refuse a path such as "Models/". This needs the path as it was typed, because Path drops the slash."""
    if os.path.basename(typed) in ("", ".", ".."):
        raise _is_folder(Path(typed))


def check_destination(typed: str | os.PathLike[str], inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, a path that cannot be written or that is one of `inputs`."""
    require_file_name(typed)
    path = Path(typed)
    for source in inputs:
        with contextlib.suppress(OSError, ValueError):  # a file that does not exist is not the same as another
            if os.path.samefile(path, source):  # sees through links, and through case where the disk ignores it
                raise cannot_write(
                    path, f"it is the same file as the input {quoted(source)}", "Give the output another name."
                )
    with _explained(path):
        target = Path(os.path.realpath(path))
        _existing_mode(path)
        with _temporary(target) as probe:  # only trying tells whether a folder can be written, on every system
            probe.open("xb").close()


def write_atomically(path: Path, data: bytes) -> None:
    """After any failure, even Ctrl-C, `path` is as it was. If it is a link, the file that it leads to is written."""
    with _explained(path):
        target, mode = Path(os.path.realpath(path)), _existing_mode(path)
        with _temporary(target) as temporary:
            with temporary.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())  # some disks admit only now that they are full
            if mode is not None:
                with contextlib.suppress(OSError):  # FAT and some shares have no permissions
                    temporary.chmod(mode)
            try:
                os.replace(temporary, target)
            except PermissionError:
                cause = "it is open in another program, or is not yours"
                raise cannot_write(path, cause, "Close the file there.") from None


def _existing_mode(path: Path) -> int | None:
    """Get the permissions of the file that will be replaced, if there is one. Refuse what must not be replaced."""
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(mode):
        raise _is_folder(path)
    if not stat.S_ISREG(mode):
        raise cannot_write(path, "it is a device or a pipe", "Give the name of a file.")
    if not mode & 0o222 or not os.access(path, os.W_OK):  # a rename would replace it all the same
        raise cannot_write(
            path, "the file is read-only", "Make the file writable or check it out, or choose another name."
        )
    return mode & 0o777


@contextlib.contextmanager
def _temporary(target: Path) -> Iterator[Path]:
    """A free name beside `target`. Unity ignores names that start with a dot, so it makes no .meta for it."""
    path = target.parent / f".mla-adapt-{os.urandom(6).hex()}.tmp"
    try:
        yield path
    finally:
        with contextlib.suppress(OSError):
            path.unlink()


@contextlib.contextmanager
def _explained(path: Path) -> Iterator[None]:
    if "\0" in str(path):
        raise cannot_write(path, "its name holds a null character", "Choose another name.")
    try:
        yield
    except OSError as error:
        raise cannot_write(path, *_CAUSES.get(error.errno or 0, (reason(error), "Choose another path."))) from None


def _is_folder(path: Path) -> OutputError:
    return cannot_write(path, "it is a folder", f"Add a file name, as in {quoted(path / 'policy.onnx')}.")


def cannot_write(path: Path, cause: str, fix: str) -> OutputError:
    return OutputError(f"{plain(path)} cannot be written: {cause}. Nothing was changed.", place=plain(path), fix=fix)
