"""Checks on other people's files, which are not in this repository. Set MLA_SHARED to their folder to run them."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    if "MLA_SHARED" not in os.environ:
        pytest.skip("MLA_SHARED is not set")
    return Path(os.environ["MLA_SHARED"]).resolve(strict=True)
