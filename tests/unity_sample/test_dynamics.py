"""The sample's C# dynamics against Gymnasium's. Needs the .NET SDK; `.ci/csharp` installs one."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

gymnasium = pytest.importorskip("gymnasium")
HERE = Path(__file__).parent
SOURCES = [HERE / "Replay.cs", HERE.parents[1] / "unity_sample" / "Runtime" / "CartPoleDynamics.cs"]


def dotnet(*words, feed=None):
    quiet = {"DOTNET_CLI_TELEMETRY_OPTOUT": "1", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1"}
    done = subprocess.run(
        ["dotnet", *map(str, words)], input=feed, env=os.environ | quiet, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.splitlines()


def folder_of(line):
    """From a line such as `8.0.100 [/usr/share/dotnet/sdk]`."""
    version, _, parent = line.partition(" [")
    return Path(parent.rstrip("]")) / version.split()[-1]


@pytest.fixture
def replay(tmp_path):
    """Calls the compiler itself, since `dotnet build` would want to reach a package server."""
    if not shutil.which("dotnet") or not (sdks := dotnet("--list-sdks")):
        pytest.skip("the .NET SDK is not installed")
    runtime = folder_of([line for line in dotnet("--list-runtimes") if line.startswith("Microsoft.NETCore.App")][-1])
    references = [f"-r:{runtime / f'System.{name}.dll'}" for name in ("Private.CoreLib", "Runtime", "Console")]
    compiler, program = folder_of(sdks[-1]) / "Roslyn" / "bincore" / "csc.dll", tmp_path / "replay.dll"
    dotnet(compiler, "-langversion:7.3", "-warnaserror", f"-out:{program}", *references, *SOURCES)  # as Unity 2019.4
    options = {"runtimeOptions": {"framework": {"name": "Microsoft.NETCore.App", "version": runtime.name}}}
    program.with_suffix(".runtimeconfig.json").write_text(json.dumps(options))
    return lambda lines: np.loadtxt(dotnet(program, feed="\n".join(lines)))


def episode(seed):
    """Lines for the C# program, and Gymnasium's state after each. Odd seeds lean on purpose, and leave the track."""
    env, random = gymnasium.make("CartPole-v1").unwrapped, np.random.default_rng(seed)
    env.reset(seed=seed)
    lines, states = ["reset " + " ".join(map(str, np.random.default_rng(seed).random(4)))], [[*env.state, False]]
    lean = random.choice([-0.15, 0.15])
    while not states[-1][-1]:
        action = int(env.state[2] + 0.2 * env.state[3] > lean) if seed % 2 else int(random.integers(2))
        failed = env.step(action)[2]
        lines.append(str(action))
        states.append([*env.state, failed])
    return lines, states


def test_the_dynamics_follow_gymnasium_from_reset_to_failure(replay):
    episodes = [episode(seed) for seed in range(20)]
    expected = np.concatenate([states for _, states in episodes])
    last = expected[expected[:, -1] == 1]
    assert last[:, 0].min() < -2.4 < 2.4 < last[:, 0].max() and last[:, 2].min() < -0.2 < 0.2 < last[:, 2].max()
    np.testing.assert_allclose(replay([line for lines, _ in episodes for line in lines]), expected, rtol=0, atol=1e-6)
