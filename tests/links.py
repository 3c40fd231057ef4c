"""Symbolic links, which most Windows users have no right to make."""

import contextlib
import os

import pytest


def symlink(target, link):
    """As `os.symlink`, but skips the test where that fails, or does nothing, as under Wine."""
    with contextlib.suppress(OSError):
        os.symlink(target, link, target_is_directory=os.path.isdir(target))
    if not os.path.islink(link):
        pytest.skip("symbolic links cannot be made here")
