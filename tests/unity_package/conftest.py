import functools
import json
from pathlib import Path

import pytest

from tests.csharp import CORE, compiled, dotnet


@pytest.fixture(scope="session")
def with_core(tmp_path_factory):
    """`with_core(path, ...)` compiles a test program with all of Runtime/Core, once. Run it with `csharp.dotnet`."""
    return functools.cache(lambda *sources: compiled(tmp_path_factory.mktemp("cs"), *sources, *CORE.glob("*.cs")))


@pytest.fixture
def ask(with_core):
    """Sends a request to ToolDriver.cs, and gives its answers."""
    program = with_core(Path(__file__).with_name("ToolDriver.cs"))
    return lambda **request: [json.loads(line) for line in dotnet(program, feed=json.dumps(request, default=str))]
