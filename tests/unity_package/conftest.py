import functools

import pytest

from tests.csharp import CORE, compiled


@pytest.fixture(scope="session")
def with_core(tmp_path_factory):
    """`with_core(path, ...)` compiles a test program with all of Runtime/Core, once. Run it with `csharp.dotnet`."""
    return functools.cache(lambda *sources: compiled(tmp_path_factory.mktemp("cs"), *sources, *CORE.glob("*.cs")))
