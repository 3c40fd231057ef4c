import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# `pytest --hypothesis-profile long` draws fresh examples, and many more of them.
common = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=60, derandomize=True, **common)
settings.register_profile("long", max_examples=5000, **common)
settings.load_profile("quick")


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """Work in a folder that has `examples/`, as a fresh clone does."""
    shutil.copytree(Path(__file__).parents[1] / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
