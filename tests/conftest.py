import functools
import inspect
import os
import shutil
import traceback
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from mlagents_bridge.codes import CODES
from mlagents_bridge.errors import BridgeError
from mlagents_bridge.report import Finding

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# `pytest --hypothesis-profile long` draws fresh examples, and many more of them.
common = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=60, derandomize=True, **common)
settings.register_profile("long", max_examples=5000, **common)
settings.load_profile("quick")

known_codes = {code for group in CODES.values() for code in group}
unlisted_codes = []


def watching_codes(construct):
    """Record each code that the package makes up. A code that a test makes up is its own, as a user's would be."""

    @functools.wraps(construct)
    def watched(self, *args, **kwargs):
        construct(self, *args, **kwargs)
        if self.code not in known_codes:
            passing_on = (__name__, "dataclasses", BridgeError.__module__, Finding.__module__)
            callers = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(inspect.currentframe()))
            maker = next(module for module in callers if module not in passing_on)
            if maker.startswith("mlagents_bridge"):
                unlisted_codes.append(f"{maker} gave the code {self.code!r}, which codes.py lacks")
            else:
                known_codes.add(self.code)

    return watched


Finding.__init__ = watching_codes(Finding.__init__)
BridgeError.__init__ = watching_codes(BridgeError.__init__)


@pytest.fixture(autouse=True)
def only_listed_codes():
    """Fail after the test, since the package would catch an exception that was raised in the middle of it."""
    yield
    found = set(unlisted_codes)
    unlisted_codes.clear()
    assert found == set()


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """Work in a folder that has `examples/`, as a fresh clone does."""
    shutil.copytree(Path(__file__).parents[1] / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
