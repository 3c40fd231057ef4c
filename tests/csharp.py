"""Compiles and runs C# for the tests of the Unity sample and package. `.ci/csharp` installs the .NET SDK."""

import functools
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

CORE = Path(__file__).parents[1] / "unity_package" / "Runtime" / "Core"
QUIET = {"DOTNET_CLI_TELEMETRY_OPTOUT": "1", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1"}


def dotnet(*words, feed=None):
    """The lines that `dotnet` prints. The first word may be a program from `compiled`."""
    command = ["dotnet", *map(str, words)]
    done = subprocess.run(
        command, input=feed, env=os.environ | QUIET, capture_output=True, encoding="utf-8", timeout=300
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.splitlines()


def folder_of(line):
    """From a line such as `8.0.100 [/usr/share/dotnet/sdk]`."""
    version, _, parent = line.partition(" [")
    return Path(parent.rstrip("]")) / version.split()[-1]


@functools.cache
def compiler_and_runtime():
    if not shutil.which("dotnet") or not (sdks := dotnet("--list-sdks")):
        pytest.skip("the .NET SDK is not installed")
    runtime = folder_of([line for line in dotnet("--list-runtimes") if line.startswith("Microsoft.NETCore.App")][-1])
    return folder_of(sdks[-1]) / "Roslyn" / "bincore" / "csc.dll", runtime


def compiled(folder, *sources):
    """Build a program as C# 7.3, like Unity 2019.4. Calls the compiler, since `dotnet build` wants a package server."""
    compiler, runtime = compiler_and_runtime()
    references = [f"-r:{path}" for path in runtime.glob("System.*.dll") if "Native" not in path.name]
    program = folder / "program.dll"
    dotnet(compiler, "-langversion:7.3", "-warnaserror", f"-out:{program}", *references, *sources)
    options = {"runtimeOptions": {"framework": {"name": "Microsoft.NETCore.App", "version": runtime.name}}}
    program.with_suffix(".runtimeconfig.json").write_text(json.dumps(options))
    return program
